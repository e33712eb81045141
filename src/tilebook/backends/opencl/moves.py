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
        [
            nest_launch(n, move.epilogue, move.source)
            for move in moves
            for n in nests(move)
        ]
    )


def by_walks(moves: Iterable[Move]) -> Kernel:
    return launcher([_walk_launch(move) for move in moves])


def nest_launch(nest: Nest, epilogue: Epilogue, source: int) -> Launch:
    *outer, row = nest.loops or (Loop(1, 1, 1),)
    copies, zeros = (0, row.extent) if nest.fill else (row.extent, nest.zeros)
    batch = CPU_BATCH if is_cpu(queue().device) else 1
    items = prod(loop.extent for loop in outer) * -(-(copies + zeros) // batch)
    numbers = [items, batch, nest.src, nest.dst, copies, zeros, row.src, row.dst]
    numbers += [len(outer), *chain(*reversed(outer))]
    return Launch("nest", epilogue, source, numbers)


def _walk_launch(move: Move) -> Launch:
    path = walk(move)
    numbers = [path.steps, move.src_origin, path.dst, len(path.wheels), len(move.axes)]
    numbers += chain(*reversed(path.wheels))
    for first, axis in zip(path.first, move.axes, strict=True):
        numbers += (
            first,
            axis.start,
            axis.size,
            axis.padding,
            axis.groups,
            len(axis.src),
        )
    for axis in move.axes:
        numbers += chain(*axis.src)
    return Launch("walk", move.epilogue, move.source, numbers)
