"""Bytes on the device."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray
from pyopencl.tools import ImmediateAllocator, MemoryPool

from tilebook.backends import kept
from tilebook.backends.opencl.backlog import backlog
from tilebook.backends.opencl.device import queue
from tilebook.core.storage import HostBuffer

HELD_SHARE = 1 / 8  # of the device's memory, that the pool may keep for later
SMALL_UPLOAD = 2**16  # bytes
MAX_FILL = 2**30  # bytes in one command: NVIDIA's driver hangs on 2**31


@dataclass(slots=True)
class DeviceBuffer:
    """A stretch of an allocation. OpenCL's own sub-buffers can't start at any byte."""

    space: Any  # a cl.Buffer
    address: int
    size: int
    writable: bool = True
    device: str = "opencl"

    @classmethod
    def allocate(cls, size: int) -> "DeviceBuffer":
        device = queue().device
        if size > device.max_mem_alloc_size:
            raise MemoryError(
                f"a buffer of {size} bytes is more than the {device.max_mem_alloc_size}"
                f" that {device.name.strip()} allows. Split the tensor, or use the CPU."
            )
        try:
            return cls(_space(max(size, 1)), 0, size)  # OpenCL has no empty buffers
        except cl.MemoryError as error:
            raise MemoryError(
                f"{device.name.strip()} has no room left for a buffer of {size} bytes. "
                "Delete some of its tensors, or use the CPU."
            ) from error

    @classmethod
    def upload(cls, host: HostBuffer) -> "DeviceBuffer":
        """A write waits its turn in the queue, and the host must wait with it. So a
        small buffer, such as a Quant's, is created with its contents instead."""
        if host.size <= SMALL_UPLOAD:
            return cls._holding(np.asarray(host), cl.mem_flags.READ_WRITE)
        buffer = cls.allocate(host.size)
        with backlog.waiting():
            cl.enqueue_copy(queue(), buffer.space, np.asarray(host))
        return buffer

    @classmethod
    def constant(cls, array: NDArray[Any]) -> "DeviceBuffer":
        """A small table that kernels only read. It does not wait for the queue."""
        kept.bytes += array.nbytes
        return cls._holding(array, cl.mem_flags.READ_ONLY)

    @classmethod
    def _holding(cls, array: NDArray[Any], access: Any) -> "DeviceBuffer":
        flags, data = access | cl.mem_flags.COPY_HOST_PTR, array.tobytes() or bytes(1)
        return cls(cl.Buffer(queue().context, flags, hostbuf=data), 0, array.nbytes)

    def part(self, start: int, size: int) -> "DeviceBuffer":
        return replace(self, address=self.address + start, size=size)

    def clear(self) -> None:
        zero = np.zeros(1, np.uint8)
        for start in range(0, self.size, MAX_FILL):
            size = min(MAX_FILL, self.size - start)
            cl.enqueue_fill_buffer(
                queue(), self.space, zero, self.address + start, size
            )

    def to_host(self) -> HostBuffer:
        host = HostBuffer.allocate(self.size)
        if self.size:
            bytes_ = np.asarray(host)
            with backlog.waiting():
                cl.enqueue_copy(queue(), bytes_, self.space, src_offset=self.address)
        return host


@cache
def pool() -> MemoryPool:
    """Allocating is slow, and freeing may wait for the device. A buffer can be handed
    out again while kernels still use it, because the one queue runs them in order."""
    return MemoryPool(ImmediateAllocator(queue()))


def _space(size: int) -> Any:
    blocks, device = pool(), queue().device
    if blocks.managed_bytes - blocks.active_bytes > HELD_SHARE * device.global_mem_size:
        blocks.free_held()
    if blocks.alloc_size(blocks.bin_number(size)) > device.max_mem_alloc_size:
        # The pool would round the size up past the limit.
        return cl.Buffer(queue().context, cl.mem_flags.READ_WRITE, size)
    return blocks.allocate(size)
