"""Kernels in OpenCL C 1.2, which need no extension but for conversions of f64.

    types.cl               one load and one store for each type
    binary.cl, eltwise.cl  the steps of an epilogue
    elementary.cl          exp and pow, more closely than a device need compute them
    elements.cl            a work-group's place in the loops; one element's bits
    nest.cl, gather.cl     moves in the shape for a GPU, and small ones on any device
    tiles.cl               moves in the shape for a CPU
    walk.cl                the general path
    reduction/             reduce, pooling, softmax, the norms and scales: one kernel
    products.py            matmul, brgemm and conv; it lists their .cl files

TILEBOOK_OPENCL_SHAPE=cpu or gpu forces a shape, whatever the device's type.
Everything goes through one in-order queue, so a kernel sees what earlier ones wrote.
"""

from tilebook.core.extras import UnavailableError, require
from tilebook.core.storage import Buffer, HostBuffer

DEVICE = "opencl"
SETTING = "TILEBOOK_OPENCL_SHAPE"


def describe() -> list[str]:
    require("pyopencl", "opencl")
    from tilebook.backends.opencl import buffer, device  # noqa: F401  Not in a call.

    shape = f"kernels in the shape for a {device.kernel_shape().upper()}"
    return [*device.describe(device.queue().device), shape]


def inventory() -> list[str]:
    """Lines on every device, whether or not any works; none without PyOpenCL."""
    try:
        require("pyopencl", "opencl")
    except UnavailableError:
        return []
    from tilebook.backends.opencl import device

    return device.inventory()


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
