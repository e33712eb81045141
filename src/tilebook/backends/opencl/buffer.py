"""Bytes on the device."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyopencl as cl

from tilebook.backends.opencl.device import queue
from tilebook.core.storage import HostBuffer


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
        # OpenCL has no empty buffers.
        space = cl.Buffer(queue().context, cl.mem_flags.READ_WRITE, max(size, 1))
        return cls(space, 0, size)

    @classmethod
    def upload(cls, host: HostBuffer) -> "DeviceBuffer":
        buffer = cls.allocate(host.size)
        if host.size:
            cl.enqueue_copy(queue(), buffer.space, np.asarray(host))
        return buffer

    def part(self, start: int, size: int) -> "DeviceBuffer":
        return replace(self, address=self.address + start, size=size)

    def clear(self) -> None:
        zero = np.zeros(1, np.uint8)
        cl.enqueue_fill_buffer(queue(), self.space, zero, self.address, self.size)

    def to_host(self) -> HostBuffer:
        host = HostBuffer.allocate(self.size)
        if self.size:
            bytes_ = np.asarray(host)
            cl.enqueue_copy(queue(), bytes_, self.space, src_offset=self.address)
        return host
