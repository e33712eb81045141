"""Turn a list of launches into a back end's kernel."""

from collections.abc import Sequence
from itertools import accumulate, product
from threading import Lock
from typing import NamedTuple, cast

import numpy as np
import pyopencl as cl

from tilebook.backends import Kernel
from tilebook.backends.opencl.buffer import DeviceBuffer
from tilebook.backends.opencl.device import queue
from tilebook.backends.opencl.program import compiled
from tilebook.core.storage import HostBuffer
from tilebook.lowering.epilogue import Epilogue

GROUP_SIZE = 64  # fixed, because PoCL compiles a kernel again for each size
MAX_ITEMS = 2**30  # in one enqueue: a device may number work-items in 32 bits

# A cl.Kernel holds its arguments, so only one thread may set them and enqueue it.
_enqueuing = Lock()


class Launch(NamedTuple):
    kernel: str  # the name of the function, and of its file
    epilogue: Epilogue
    source: int  # which input it reads
    numbers: list[int]  # the kernel's structs; the first is the count of work-items


def launcher(launches: Sequence[Launch]) -> Kernel:
    """Compile now, and send the loops to the device once; a call only enqueues."""
    kernels = [compiled(launch.kernel, launch.epilogue) for launch in launches]
    numbers = np.array([n for launch in launches for n in launch.numbers], np.int64)
    table = DeviceBuffer.upload(HostBuffer.of(numbers))
    entries = [0, *accumulate(len(launch.numbers) for launch in launches)][:-1]

    def run(buffers: Sequence[DeviceBuffer]) -> None:
        with _enqueuing:
            for launch, kernel, entry in zip(launches, kernels, entries, strict=True):
                dst, src = buffers[0], buffers[1 + launch.source]
                _enqueue(launch, kernel, dst, src, table, entry)

    return run


def _enqueue(
    launch: Launch,
    kernel: cl.Kernel,
    dst: DeviceBuffer,
    src: DeviceBuffer,
    table: DeviceBuffer,
    entry: int,
) -> None:
    commands, items, epilogue = queue(), launch.numbers[0], launch.epilogue
    limit = cl.kernel_work_group_info.WORK_GROUP_SIZE
    group = min(
        GROUP_SIZE, cast(int, kernel.get_work_group_info(limit, commands.device))
    )
    nibbles = range(2 if epilogue.dst_bits == 4 else 1)
    for nibble, first in product(nibbles, range(0, items, MAX_ITEMS)):
        kernel.set_args(  # ARGUMENTS in elements.cl
            *(dst.space, np.int64(dst.address * 8 // epilogue.dst_bits)),
            *(src.space, np.int64(src.address * 8 // epilogue.src_bits)),
            *(table.space, np.int64(entry), np.int64(first), np.int64(nibble)),
        )
        groups = -(-min(items - first, MAX_ITEMS) // group)
        cl.enqueue_nd_range_kernel(commands, kernel, (groups * group,), (group,))
