"""Buffers: stretches of bytes, on the host or on a device."""

from ctypes import POINTER, c_size_t, cast, sizeof
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

CACHE_LINE = 64
# Indexed by an object's address in words, it gives the first field after its header.
_FIRST_FIELDS, _WORD = cast(object.__basicsize__, POINTER(c_size_t)), sizeof(c_size_t)


def address_of(array: NDArray[Any]) -> int:
    """`array.ctypes.data`, but quick: it is the first field of NumPy's C struct."""
    address: int = _FIRST_FIELDS[id(array) // _WORD]
    return address


class Buffer(Protocol):
    """Two buffers share bytes if their spaces are one and their addresses meet."""

    device: str  # "cpu" or "opencl"
    space: object  # None for the host's memory; else the device's allocation
    address: int  # in bytes, within the space
    size: int
    writable: bool

    def part(self, start: int, size: int) -> "Buffer":
        """A view of `size` bytes, from byte `start`."""

    def to_host(self) -> "HostBuffer":
        """The bytes on the host; a device waits for its work, then copies them."""


class HostBuffer:
    """Bytes that `owner` keeps alive. `np.asarray` views them as uint8."""

    __slots__ = ("address", "owner", "size", "writable")
    device: str = "cpu"
    space: object = None

    def __init__(self, owner: object, address: int, size: int, writable: bool) -> None:
        self.owner = owner
        self.address = address
        self.size = size
        self.writable = writable

    @classmethod
    def of(cls, array: NDArray[Any]) -> "HostBuffer":
        """The memory of a contiguous array."""
        return cls(array, address_of(array), array.nbytes, array.flags.writeable)

    @classmethod
    def allocate(cls, size: int) -> "HostBuffer":
        """New bytes on a cache-line boundary; NumPy promises only 16 bytes."""
        raw = cls.of(np.empty(size + CACHE_LINE, np.uint8))
        return raw.part(-raw.address % CACHE_LINE, size)

    def part(self, start: int, size: int) -> "HostBuffer":
        return HostBuffer(self.owner, self.address + start, size, self.writable)

    def to_host(self) -> "HostBuffer":
        return self

    @property
    def __array_interface__(self) -> dict[str, Any]:
        data = (self.address, not self.writable)
        return {"version": 3, "typestr": "|u1", "shape": (self.size,), "data": data}
