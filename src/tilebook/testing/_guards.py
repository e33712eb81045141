"""Copies of arrays between poison and pages that no program may touch."""

import ctypes
import mmap
import sys
from typing import Any, Literal

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

Side = Literal["before", "after"]

POISON = 0x03  # a number other than 0 in every type, whichever byte it is
_MARGIN = 4096  # bytes of poison, at least, on a side that has no fence
_FENCE = 2**24  # bytes. They take addresses, and no memory.


class Guarded:
    """A copy of an array, with the same strides, that shows accesses outside it.

    Memory is protected by whole pages, so only one end of an array can touch a fence.
    Poison lies between the other end and its fence: a write there is seen afterwards,
    and a read is not. So run a kernel twice, with the fence on each side.

    Args:
        values: What to copy.
        fence: The side on which the first stray byte ends the process. So pass one
            only in a child process. With None, no page is protected.
        align: The lowest address is a multiple of this. Above the size of an element,
            that leaves some poison between the array and a fence after it.
        poison: The byte that lies around the array, and in any gaps between its rows.

    >>> guarded = Guarded(np.arange(3), fence=None)
    >>> guarded.array, guarded.strayed()
    (array([0, 1, 2]), None)
    >>> np.lib.stride_tricks.as_strided(guarded.array, (4,))[3] = 7
    >>> guarded.strayed()
    'after'
    """

    def __init__(
        self,
        values: NDArray[Any],
        fence: Side | None,
        *,
        align: int = 1,
        poison: int = POISON,
    ) -> None:
        low, high = byte_bounds(values)
        size = high - low if values.size else 0
        align = max(align, values.dtype.alignment)
        room = _round_up(size + 2 * _round_up(_MARGIN, align), mmap.PAGESIZE)
        memory = _between_fences(room) if fence else _pages(room)
        memory[:] = poison
        start = {
            "before": 0,
            "after": (room - size) // align * align,
            None: _round_up(_MARGIN, align),
        }[fence]
        first = start + (values.ctypes.data - low if values.size else 0)
        self.array: NDArray[Any] = np.ndarray(
            values.shape, values.dtype, memory, first, values.strides
        )
        self.array[...] = values
        self._poison = poison
        self._margins: dict[Side, NDArray[np.uint8]] = {
            "after": memory[start + size :],
            "before": memory[:start],
        }

    def strayed(self) -> Side | None:
        """The side on which something has been written outside the array."""
        for side, margin in self._margins.items():
            if (margin != self._poison).any():
                return side
        return None


def _round_up(size: int, step: int) -> int:
    return -(-size // step) * step


def _pages(size: int) -> NDArray[np.uint8]:
    """Whole pages, which go back to the system with the last view of them."""
    return np.frombuffer(mmap.mmap(-1, size), np.uint8)


def _between_fences(size: int) -> NDArray[np.uint8]:
    memory = _pages(_FENCE + size + _FENCE)
    for fence in (memory[:_FENCE], memory[-_FENCE:]):
        _forbid(ctypes.c_void_p(fence.ctypes.data), ctypes.c_size_t(_FENCE))
    return memory[_FENCE:-_FENCE]


if sys.platform == "win32":

    def _forbid(address: ctypes.c_void_p, size: ctypes.c_size_t) -> None:
        no_access, before = 1, ctypes.byref(ctypes.c_ulong())
        if not ctypes.windll.kernel32.VirtualProtect(address, size, no_access, before):
            raise ctypes.WinError()

else:
    _libc = ctypes.CDLL(None, use_errno=True)

    def _forbid(address: ctypes.c_void_p, size: ctypes.c_size_t) -> None:
        no_access = 0
        if _libc.mprotect(address, size, no_access):
            raise OSError(ctypes.get_errno(), "a guard page could not be protected")
