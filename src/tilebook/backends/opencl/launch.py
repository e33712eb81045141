"""Turn a list of launches into a back end's kernel."""

from collections.abc import Sequence
from itertools import accumulate, product
from threading import Lock
from typing import Any, NamedTuple, cast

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
    buffers: tuple[int, ...]  # which of the call's buffers each operand lies in
    numbers: list[int]  # the kernel's structs; the first is the count of work-items


def launcher(launches: Sequence[Launch]) -> Kernel:
    """Compile now, and send the loops to the device once; a call only enqueues."""
    kernels = [compiled(launch.kernel, launch.epilogue) for launch in launches]
    numbers = np.array([n for launch in launches for n in launch.numbers], np.int64)
    table = DeviceBuffer.upload(HostBuffer.of(numbers))
    entries = [0, *accumulate(len(launch.numbers) for launch in launches)][:-1]

    def run(buffers: Sequence[DeviceBuffer], parameters: Sequence[float]) -> None:
        with np.errstate(over="ignore"):
            values = np.array(parameters, np.float32)
        with _enqueuing:
            for launch, kernel, entry in zip(launches, kernels, entries, strict=True):
                operands: list[Any] = []
                for k, bits in zip(launch.buffers, launch.epilogue.bits, strict=True):
                    operands += (
                        buffers[k].space,
                        np.int64(buffers[k].address * 8 // bits),
                    )
                _enqueue(launch, kernel, table, entry, [*operands, *values])

    return run


def _enqueue(
    launch: Launch,
    kernel: cl.Kernel,
    table: DeviceBuffer,
    entry: int,
    inputs: list[Any],
) -> None:
    commands, items = queue(), launch.numbers[0]
    limit = cl.kernel_work_group_info.WORK_GROUP_SIZE
    group = min(
        GROUP_SIZE, cast(int, kernel.get_work_group_info(limit, commands.device))
    )
    nibbles = range(2 if launch.epilogue.bits[0] == 4 else 1)
    for nibble, first in product(nibbles, range(0, items, MAX_ITEMS)):
        place = map(np.int64, (entry, first, nibble))
        kernel.set_args(table.space, *place, *inputs)  # ARGUMENTS in elements.cl
        groups = -(-min(items - first, MAX_ITEMS) // group)
        cl.enqueue_nd_range_kernel(commands, kernel, (groups * group,), (group,))
