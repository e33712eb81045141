"""Moves as launches: the numbers that nest.cl and walk.cl read."""

from collections.abc import Iterable
from itertools import chain
from math import prod

from tilebook.backends import Kernel
from tilebook.backends.opencl.device import is_cpu, queue
from tilebook.backends.opencl.launch import Launch, launcher
from tilebook.lowering.epilogue import Epilogue
from tilebook.lowering.moves import Move
from tilebook.lowering.nest import Loop, Nest, nests
from tilebook.lowering.walk import walk

# Finding its place costs a work-item two divisions a loop. On a CPU it then stays for a
# while; on a GPU, neighbouring work-items should take neighbouring elements.
CPU_BATCH = 1024


def by_nests(moves: Iterable[Move]) -> Kernel:
    return launcher(
        [nest_launch(n, m.epilogue, m.buffers) for m in moves for n in nests(m)]
    )


def by_walks(moves: Iterable[Move]) -> Kernel:
    return launcher([_walk_launch(move) for move in moves])


def nest_launch(nest: Nest, epilogue: Epilogue, buffers: tuple[int, ...]) -> Launch:
    *outer, row = nest.loops or (Loop(1, (1,) * len(nest.origins)),)
    unread = (0,) * (len(buffers) - len(nest.origins))  # by a nest of padding
    copies, zeros = (0, row.extent) if unread else (row.extent, nest.zeros)
    batch = CPU_BATCH if is_cpu(queue().device) else 1
    items = prod(loop.extent for loop in outer) * -(-(copies + zeros) // batch)
    numbers = [items, batch, copies, zeros, *nest.origins, *unread]
    numbers += *row.strides, *unread, len(outer)
    for loop in reversed(outer):
        numbers += loop.extent, *loop.strides, *unread
    return Launch("nest", epilogue, buffers, numbers)


def _walk_launch(move: Move) -> Launch:
    path = walk(move)
    numbers = [
        path.steps,
        path.dst,
        *move.origins[1:],
        len(path.wheels),
        len(move.axes),
    ]
    numbers += chain(*reversed(path.wheels))
    for first, axis in zip(path.first, move.axes, strict=True):
        numbers += first, axis.start, axis.size, axis.padding, axis.groups
        numbers += map(len, axis.digits[1:])
    for axis in move.axes:
        numbers += chain.from_iterable(chain(*axis.digits[1:]))
    return Launch("walk", move.epilogue, move.buffers, numbers)
