"""Kernels in OpenCL C 1.2, which need no extension but for conversions of f64.

    types.cl     one load and one store for each type
    elements.cl  reading and writing an element, with the epilogue in between
    nest.cl      the loop nest, which also copies the runs of concat's `simple`
    walk.cl      the general path

Everything goes through one in-order queue, so a kernel sees what earlier ones wrote.
"""

from tilebook.core.extras import require
from tilebook.core.storage import Buffer, HostBuffer

DEVICE = "opencl"


def describe() -> list[str]:
    require("pyopencl", "opencl")
    from tilebook.backends.opencl import device

    return device.describe(device.queue().device)


def allocate(size: int) -> Buffer:
    """New bytes. The last is zero, since half of it may belong to no element."""
    from tilebook.backends.opencl.buffer import DeviceBuffer

    buffer = DeviceBuffer.allocate(size)
    if size:
        buffer.part(size - 1, 1).clear()
    return buffer


def upload(host: HostBuffer) -> Buffer:
    from tilebook.backends.opencl.buffer import DeviceBuffer

    return DeviceBuffer.upload(host)
