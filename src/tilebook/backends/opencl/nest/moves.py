"""Moves as jobs: which kernel takes each nest."""

from collections.abc import Iterable, Iterator
from itertools import chain
from math import prod

from tilebook.backends import Facts, Kernel
from tilebook.backends.opencl.device import kernel_shape
from tilebook.backends.opencl.launch import Job, Launch, launcher
from tilebook.backends.opencl.nest.patches import gather_job, patch_job
from tilebook.backends.opencl.nest.vectors import on_whole_bytes, tile_job
from tilebook.backends.opencl.program import compiled
from tilebook.backends.words import loops_in_words
from tilebook.lowering.epilogue import Epilogue
from tilebook.lowering.nest.gather import gathered_panels
from tilebook.lowering.nest.loops import Nest, nests
from tilebook.lowering.nest.moves import Move
from tilebook.lowering.nest.panels import panels
from tilebook.lowering.nest.walk import walk
from tilebook.problems import Problem

# Each shape of tile is a program to compile. A smaller result is not worth that, nor is
# a sliver of a larger one: in any kernel it takes about as long as its launch.
MIN_TILED = 2**14
SLIVER = 1 / 16  # of MIN_TILED
LARGE_BYTES = 2**23  # of a result that does not stay in a CPU's cache
WALK_GROUP = 64


def by_nests(problem: Problem, moves: Iterable[Move]) -> Kernel:
    found = [(nest, move) for move in moves for nest in nests(move)]
    return launcher(
        job
        for nest, m in found
        for job in nest_jobs(problem, nest, m.epilogue, m.buffers)
    )


def nest_jobs(
    problem: Problem, nest: Nest, epilogue: Epilogue, buffers: tuple[int, ...]
) -> Iterator[Job]:
    def facts(problem: Problem) -> Facts:
        return {"loops": loops_in_words(problem, nest, buffers)}

    if _is_tiled(problem) and nest.size >= SLIVER * MIN_TILED:
        steps = epilogue if len(nest.origins) > 1 else Epilogue(epilogue.dst)  # padding
        cut = list(
            panels(nest, steps, once=problem.reads_dst, large=_is_large(problem))
        )
        if all(on_whole_bytes(each, epilogue) for each in cut):
            far = _is_large(problem) and not problem.reads_dst
            for each in cut:
                yield tile_job(each, epilogue, buffers, far)._replace(facts=facts)
            return
    yield patch_job(nest, epilogue, buffers)._replace(facts=facts)


def by_gathers(problem: Problem, moves: Iterable[Move]) -> Kernel:
    tiled = _is_tiled(problem)
    jobs = []
    for move in moves:
        cut = list(gathered_panels(move, _is_large(problem)))
        whole = tiled and all(on_whole_bytes(each, move.epilogue) for each in cut)
        job = tile_job if whole else gather_job
        jobs += [job(each, move.epilogue, move.buffers) for each in cut]
    return launcher(jobs)


def by_walks(moves: Iterable[Move]) -> Kernel:
    return launcher(map(walk_job, moves))


def _is_tiled(problem: Problem) -> bool:
    return kernel_shape() == "cpu" and prod(problem.dst.layout.shape) >= MIN_TILED


def _is_large(problem: Problem) -> bool:
    return problem.dst.bytes_touched >= LARGE_BYTES


def walk_job(move: Move) -> Job:
    path = walk(move)
    numbers = [path.steps, len(path.wheels), len(move.axes)]
    numbers += chain(*reversed(path.wheels))
    for first, axis in zip(path.first, move.axes, strict=True):
        numbers += first, axis.start, axis.size, axis.padding, axis.groups
        for k in range(1, len(axis.digits)):
            numbers += axis.starts[k], k not in axis.unshuffled, len(axis.digits[k])
    for axis in move.axes:
        numbers += chain.from_iterable(chain(*axis.digits[1:]))
    program = compiled("walk", move.epilogue)
    size = min(WALK_GROUP, program.max_group)
    return Job(
        Launch(program, move.epilogue, move.buffers, size),
        Nest((path.dst, *move.origins[1:]), ()),
        -(-path.steps // size),
        numbers,
        path.steps,
        "a work-item finds the index of one element, and then its sources",
    )
