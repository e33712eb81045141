"""Finding scales on an OpenCL device: each block's range, and from that its scale."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from tilebook.backends import Implementation, Kernel
from tilebook.backends.opencl import launch, program
from tilebook.backends.opencl.buffer import DeviceBuffer
from tilebook.backends.opencl.reduction.driver import by_rows
from tilebook.backends.opencl.reduction.formula import Fold, Formula, Statistic
from tilebook.backends.opencl.reduction.matrix import Axes
from tilebook.core import dtypes
from tilebook.lowering.operand import Operand
from tilebook.lowering.rows.matrix import digits_of, split
from tilebook.problems.pooling import Window
from tilebook.problems.scales import FindScales

FINISH_GROUP = 64

# The bits of magnitudes sort as their values do, with NaN on top.
_FURTHEST = Fold("0", "AS(float, max(AS(uint, a), AS(uint, b)))")
_EITHER_WAY = [Statistic("largest magnitude", _FURTHEST, "AS(float, magnitude_of(v))")]
_UP_AND_DOWN = [
    Statistic(name, _FURTHEST, f"AS(float, sign_of(v) == {sign} ? magnitude_of(v) : 0)")
    for sign, name in enumerate(("reach above 0", "reach below 0"))
]


def _blocks_as_rows(problem: FindScales) -> tuple[Axes, Operand]:
    """The axes, and the table of ranges, which is like that of the scales."""
    shape, source = problem.srcs[0].layout.shape, Operand.of(problem, 1)
    table = replace(problem.dst, dtype=dtypes.BY_NAME["f32"])
    ranges = Operand(0, table, 0, problem.block)
    same = {axis: axis for axis in range(len(shape))}
    sizes = {a: min(problem.block[a] or size, size) for a, size in enumerate(shape)}
    whole = tuple(a for a in same if table.layout.shape[a] == 1)
    groups = {a: size for a, size in sizes.items() if size > 1 and a not in whole}
    if all(
        len(split(a, shape[a], digits_of([ranges, source], a, shape))) > 1
        for a in groups
    ):
        return Axes(whole, same, groups=groups), ranges
    # Some blocks end early, or cut across the layout's. They are a pooling's windows.
    windows = {
        a: Window(shape[a], table.layout.shape[a], sizes[a], sizes[a], 1, 0, 0)
        for a in (*whole, *groups)
    }
    return Axes((), same, windows), Operand(0, table, 0)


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


def _build(problem: FindScales) -> Kernel:
    sides = _EITHER_WAY if problem.symmetric else _UP_AND_DOWN
    how = _blocks_as_rows(problem)
    reductions = [by_rows(problem, Formula((side,)), *how) for side in sides]
    finish = _finisher(dtypes.name(problem.dst.dtype), len(sides))
    count, size = problem.dst.layout.span, min(FINISH_GROUP, finish.max_group)
    bottom, _ = dtypes.integer_range(problem.stored) or (0, 0)
    limits = launch.as_f32([bottom, dtypes.largest(problem.stored)])

    def run(buffers: Sequence[DeviceBuffer], parameters: Sequence[float]) -> None:
        if not count:
            return
        scales, source, points = *buffers[:2], buffers[0 if problem.symmetric else 2]
        ranges = DeviceBuffer.allocate(4 * count * len(sides))
        for side, reduce in enumerate(reductions):
            reduce([ranges.part(4 * count * side, 4 * count), source], ())
        results = [scales.space, np.int64(scales.address // problem.dst.dtype.itemsize)]
        results += points.space, np.int64(points.address)
        most = launch.MAX_ITEMS // size * size
        for first in range(0, count, most):
            arguments = [ranges.space, np.int64(first), np.int64(count), *limits]
            groups = -(-min(most, count - first) // size)
            launch.enqueue(finish, [*arguments, *results], groups, size)

    return replace(reductions[0], run=run)


IMPLEMENTATIONS = (Implementation("rows", _build),)
