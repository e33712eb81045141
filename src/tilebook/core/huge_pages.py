"""Memory for weights, on pages of 2 MiB where the system has them.

One row times a matrix reads each weight once. So it soon runs through a page of 4 KiB,
and must wait while the CPU looks up the next one's address. NumPy asks for huge pages
only from 4 MiB on. Smaller matrices get them here, by sharing a mapping.
"""

import mmap
import weakref
from contextlib import suppress

import numpy as np

from tilebook.core import building
from tilebook.core.storage import HostBuffer

SMALLEST, LARGEST = 4 * mmap.PAGESIZE, 4 << 20
_HUGE_PAGE, _MAPPING = 2 << 20, 64 << 20  # a page takes memory only once it is used
_ASK = getattr(mmap, "MADV_HUGEPAGE", None)


class _Shelf:
    """A mapping that is handed out from front to back, and never again."""

    def __init__(self) -> None:
        self.memory = mmap.mmap(-1, _MAPPING, access=mmap.ACCESS_COPY)
        self.memory.madvise(_ASK or 0)
        start = HostBuffer.of(np.frombuffer(self.memory, np.uint8)).address
        self.used = -start % _HUGE_PAGE

    def take(self, size: int) -> HostBuffer:
        start, length = self.used, size + -size % mmap.PAGESIZE
        self.used += length
        array = np.frombuffer(self.memory, np.uint8, size, start)
        # A tensor that lives on must not keep its dead neighbours' memory.
        weakref.finalize(array, _give_back, self.memory, start, length).atexit = False
        return HostBuffer.of(array)


def _give_back(memory: mmap.mmap, start: int, length: int) -> None:
    with suppress(OSError):  # as when the process has locked its pages
        memory.madvise(mmap.MADV_DONTNEED, start, length)


_shelves: list[_Shelf] = []  # the newest; the others live as long as their tensors


def allocate(size: int) -> HostBuffer | None:
    """Zeroed bytes; None if ordinary memory is as good, or is all that there is."""
    if _ASK is None or not SMALLEST <= size < LARGEST:
        return None
    with building.lock, suppress(OSError):
        if not _shelves or _shelves[0].used + size > _MAPPING:
            _shelves[:] = [_Shelf()]
        return _shelves[0].take(size)
    return None
