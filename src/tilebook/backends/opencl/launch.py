"""Turn a list of jobs into launches, and those into a back end's kernel."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from tilebook.backends import Account, Explainer, Facts
from tilebook.backends.opencl.backlog import backlog
from tilebook.backends.opencl.buffer import DeviceBuffer
from tilebook.backends.opencl.device import is_cpu, kernel_shape, queue
from tilebook.backends.opencl.program import Compiled, options
from tilebook.backends.words import epilogue_in_words
from tilebook.core.text import counted
from tilebook.lowering.epilogue import Epilogue
from tilebook.lowering.nest.loops import Nest
from tilebook.problems import Problem

GROUP_SIZE = 256  # on a GPU. One size for all: PoCL compiles a kernel again for each
MAX_ITEMS = 2**30  # in one enqueue: a device may number work-items in 32 bits
# A GPU that drives a screen is reset if a launch takes about 2 s. So each compute unit
# gets this many products in one: a quarter of a second at a billion a second.
MAX_PRODUCTS = 2**28
BOTH = 2  # as in elements.cl

# A cl.Kernel holds its arguments, so only one thread may set them and enqueue it.
_enqueuing = Lock()


@dataclass(frozen=True)
class DeviceKernel:
    """A back end's Kernel, with what a plan shows of its busiest launch."""

    run: Callable[[Sequence[DeviceBuffer], Sequence[float]], None]
    inner_loop: str = ""
    source: str = ""
    options: str = field(default_factory=options)
    explainer: Explainer | None = None

    def __call__(self, buffers: Sequence[Any], parameters: Sequence[float]) -> None:
        self.run(buffers, parameters)


class Launch(NamedTuple):
    """What jobs must have in common to share one enqueue."""

    program: Compiled
    epilogue: Epilogue
    buffers: tuple[int, ...]  # which of the call's buffers each operand lies in
    group_size: int
    whole_bytes: bool = False  # no work-item writes just half of a byte


class Job(NamedTuple):
    launch: Launch
    nest: Nest  # where each step's work-groups start
    groups: int  # at each step of the nest
    numbers: Sequence[int]  # the kernel's own structs
    elements: int
    inner_loop: str
    facts: Callable[[Problem], Facts] = lambda problem: {}  # what else a plan shows
    products: int = 0  # that one work-group sums, or as long as that many take


def group_size(program: Compiled) -> int:
    """For a kernel whose work-items share out a loop. A CPU's one is all the faster."""
    return min(GROUP_SIZE, program.max_group) if kernel_shape() == "gpu" else 1


def enqueue(
    program: Compiled, arguments: Sequence[Any], groups: int, size: int
) -> None:
    commands = queue()  # in a forked child this raises, and the lock may be held
    with _enqueuing:
        program.kernel.set_args(*arguments)
        backlog.launches[id(program.kernel)] = cl.enqueue_nd_range_kernel(
            commands, program.kernel, (groups * size,), (size,)
        )


def launcher(jobs: Iterable[Job]) -> DeviceKernel:
    """Send the loops to the device once; a call only enqueues."""
    by_launch: dict[Launch, list[Job]] = {}
    for job in jobs:
        by_launch.setdefault(job.launch, []).append(job)
    if not by_launch:
        return DeviceKernel(lambda buffers, parameters: None)
    numbers: list[int] = []
    steps = []
    for launch, shared in by_launch.items():
        entry, groups = len(numbers), sum(x.nest.size * x.groups for x in shared)
        for job in shared:
            numbers += _numbers(job)
        halves = launch.epilogue.bits[0] == 4 and not launch.whole_bytes
        most = _groups_at_once(launch.group_size, max(x.products for x in shared))
        steps += [
            (
                launch,
                [*map(np.int64, (entry, first, nibble))],
                min(most, groups - first),
            )
            for nibble in ((0, 1) if halves else (BOTH,))
            for first in range(0, groups, most)
        ]
    table = DeviceBuffer.constant(np.array(numbers, np.int64))
    work = sum(job.elements for shared in by_launch.values() for job in shared)
    is_cut = any(first for _, (_, first, _), _ in steps)
    widths = {launch.epilogue: launch.epilogue.bits for launch in by_launch}

    def run(buffers: Sequence[DeviceBuffer], parameters: Sequence[float]) -> None:
        backlog.work += work
        values = as_f32(parameters)
        for launch, place, groups in steps:
            arguments = [table.space, *place]  # ARGUMENTS in elements.cl
            for k, bits in zip(launch.buffers, widths[launch.epilogue], strict=True):
                arguments += buffers[k].space, np.int64(buffers[k].address * 8 // bits)
            arguments += values[: launch.epilogue.parameters]
            enqueue(launch.program, arguments, groups, launch.group_size)
            if is_cut:  # or the driver may send the parts to the device as one
                queue().flush()

    busiest = max(
        (job for shared in by_launch.values() for job in shared),
        key=lambda job: job.elements,
    )
    explainer = partial(_account, busiest._replace(numbers=()), len(steps))
    source = busiest.launch.program.source
    return DeviceKernel(run, busiest.inner_loop, source, explainer=explainer)


def _account(job: Job, launches: int, problem: Problem) -> Account:
    program, epilogue, buffers, size, _ = job.launch
    groups = counted(job.nest.size * job.groups, "work-group")
    facts = job.facts(problem) | {
        "kernel": f"{program.kernel.function_name}.cl: {job.inner_loop}.",
        "epilogue": epilogue_in_words(problem, epilogue, buffers),
        "threads": f"{groups} of {counted(size, 'work-item')}, which the driver shares "
        "out among the device's compute units.",
    }
    if launches > 1:
        facts["launches"] = f"There are {launches:,}, and this is about the busiest."
    return Account(facts, lambda: program.source)


def _groups_at_once(size: int, products: int) -> int:
    device, most = queue().device, MAX_ITEMS // size
    if is_cpu(device) or not products:
        return most
    return min(most, device.max_compute_units * max(MAX_PRODUCTS // products, 1))


def as_f32(parameters: Sequence[float]) -> list[np.float32]:
    if not parameters:
        return []
    with np.errstate(over="ignore"):
        return list(np.array(parameters, np.float32))


def _numbers(job: Job) -> list[int]:
    """A Job of elements.cl, with its Loops and its kernel's structs."""
    rest = [*job.nest.origins, len(job.nest.loops)]
    for loop in reversed(job.nest.loops):
        rest += loop.extent, *loop.strides
    rest += job.numbers
    return [job.nest.size * job.groups, 2 + len(rest), *rest]
