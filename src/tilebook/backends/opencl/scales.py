"""Finding scales on an OpenCL device: each block's range, and from that its scale."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from math import prod

import numpy as np

from tilebook.backends import Implementation, Kernel
from tilebook.backends.opencl import launch, program
from tilebook.backends.opencl.buffer import DeviceBuffer
from tilebook.backends.opencl.device import kernel_shape
from tilebook.backends.opencl.launch import Job, Launch
from tilebook.backends.opencl.nest.moves import walk_job
from tilebook.backends.opencl.nest.vectors import LANES
from tilebook.core import dtypes
from tilebook.core.layout import Digit
from tilebook.lowering.epilogue import Assembly
from tilebook.lowering.nest.loops import Loop, Nest, nests, simplify
from tilebook.lowering.nest.moves import Axis, Move
from tilebook.lowering.operand import Operand
from tilebook.problems.scales import FindScales

# By the shape of the kernel: about how many elements a work-item reads, and how many
# columns' vectors it keeps ranges for.
SHARE = {"cpu": 2**17, "gpu": 32}
HELD = {"cpu": 32, "gpu": 1}
MIN_TEAM = 8  # work-items on one row, so that a GPU's reads fill its 32-byte sectors
FINISH_GROUP = 64


def _moves(problem: FindScales) -> list[Move]:
    """From the source, as f32, to the ranges: a table like that of the scales."""
    shape, source = problem.srcs[0].layout.shape, Operand.of(problem, 1)
    if 0 in shape:
        return []
    table = replace(problem.dst, dtype=dtypes.BY_NAME["f32"])
    operands = Operand(0, table, 0, problem.block), source
    axes = tuple(
        Axis(tuple(x.digits(a, size) for x in operands), (0, 0), size)
        for a, size in enumerate(shape, -len(shape))
    )
    scalar = Axis(((Digit(1, 1, 0),),) * 2, (0, 0), 1)
    to_f32 = Assembly(problem, *operands).finish()
    return [Move((0, 1), (0, source.origin), axes or (scalar,), to_f32)]


def _by_nests(problem: FindScales, move: Move) -> list[Job]:
    return [_patch_job(problem, move, _in_source_order(nest)) for nest in nests(move)]


def _by_walk(problem: FindScales, move: Move) -> list[Job]:
    return [walk_job(move, _range_definitions(problem))]


def _in_source_order(nest: Nest) -> Nest:
    def swapped(nest: Nest) -> Nest:
        loops = (Loop(x.extent, x.strides[::-1]) for x in nest.loops if any(x.strides))
        return Nest(nest.origins[::-1], tuple(loops))

    return swapped(simplify(swapped(nest)))


def _patch_job(problem: FindScales, move: Move, nest: Nest) -> Job:
    loops, shape, one_step = list(nest.loops), kernel_shape(), Loop(1, (0, 0))
    across = loops.pop() if loops else one_step
    along_rows = across.strides[0] == 0
    # Across blocks, go down the nearest loop that stays within them.
    ways = [k for k, loop in enumerate(loops) if along_rows or loop.strides[0] == 0]
    down = loops.pop(ways[-1]) if ways else one_step
    dense = across.strides[1] == 1 and move.epilogue.bits[1] > 4
    lanes = LANES if shape == "cpu" and dense and across.extent >= LANES else 1
    definitions = (
        f"{_range_definitions(problem)}\n"
        f"#define LANES {lanes}\n"
        f"#define ALONG_ROWS {along_rows:d}\n"
        f"#define HELD {HELD[shape]}\n"
        f"#define MAX_GROUP {launch.GROUP_SIZE}"
    )
    kernel = program.compiled("ranges", move.epilogue, definitions, lanes)
    size = 1 << launch.group_size(kernel).bit_length() - 1
    each = SHARE[shape] if along_rows else HELD[shape] * lanes  # of a row
    team = max(-(-across.extent // each), min(across.extent, MIN_TEAM))
    team = min(size, 1 << (team - 1).bit_length())
    width = min(across.extent, team * each)
    height = max(size // team, size * SHARE[shape] // width)
    sizes = zip(problem.block, problem.srcs[0].layout.shape, strict=True)
    owned = width == prod(min(block or whole, whole) for block, whole in sizes)
    numbers = [across.extent, *across.strides, down.extent, *down.strides]
    return Job(
        Launch(kernel, move.epilogue, move.buffers, size),
        Nest(nest.origins, tuple(loops)),
        -(-across.extent // width) * -(-down.extent // height),
        [*numbers, width, height, team, owned],
        nest.size,
        f"a work-group reduces {height} rows of {width}, in vectors of {lanes}",
    )


def _sides(problem: FindScales) -> int:
    return 1 if problem.symmetric else 2


def _range_definitions(problem: FindScales) -> str:
    return f"#define SIDES {_sides(problem)}\n{program.read('range')}"


@cache
def _finisher(scale: str, sides: int) -> program.Compiled:
    lines = [
        program.types("float", uses_f64=False),
        f"#define SIDES {sides}",
        f"#define IS_F16 {scale == 'f16':d}",
        f"#define IS_E8M0 {scale == 'e8m0':d}",
        f"#define load_scale load_{scale}",
        f"#define store_scale store_{scale}",
        f"typedef {scale}_bits scale_bits;",
        program.read("scales"),
    ]
    return program.kernel_in("\n".join(lines), "scales")


def _build(
    jobs: Callable[[FindScales, Move], Iterable[Job]], problem: FindScales
) -> Kernel:
    reduce = launch.launcher(job for m in _moves(problem) for job in jobs(problem, m))
    finish = _finisher(dtypes.name(problem.dst.dtype), _sides(problem))
    count, size = problem.dst.layout.span, min(FINISH_GROUP, finish.max_group)
    bottom, _ = dtypes.integer_range(problem.stored) or (0, 0)
    limits = launch.as_f32([bottom, dtypes.largest(problem.stored)])

    def run(buffers: Sequence[DeviceBuffer], parameters: Sequence[float]) -> None:
        if not count:
            return
        scales, source, points = *buffers[:2], buffers[0 if problem.symmetric else 2]
        ranges = DeviceBuffer.allocate(4 * _sides(problem) * count)
        ranges.clear()
        reduce([ranges, source], ())
        results = [scales.space, np.int64(scales.address // problem.dst.dtype.itemsize)]
        results += points.space, np.int64(points.address)
        most = launch.MAX_ITEMS // size * size
        for first in range(0, count, most):
            arguments = [ranges.space, np.int64(first), np.int64(count), *limits]
            groups = -(-min(most, count - first) // size)
            launch.enqueue(finish, [*arguments, *results], groups, size)

    return replace(reduce, run=run)


IMPLEMENTATIONS = (
    Implementation("nest", partial(_build, _by_nests)),
    Implementation("general", partial(_build, _by_walk)),
)
