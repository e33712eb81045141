"""A tensor to quantize, as runs of groups that lie end to end in memory."""

from math import prod
from typing import NamedTuple

from tilebook.core import dtypes
from tilebook.lowering import Declined
from tilebook.problems.quantize import Quantize

GROUP_MULTIPLE = 16  # so that no vector has two scales
LONGEST_GROUP = 1 << 14  # a group is read twice, and threads cannot share one
FLOATS = "f32", "bf16", "f16"


class Loop(NamedTuple):
    """Strides count elements."""

    extent: int
    codes: int
    values: int
    scales: int


class Groups(NamedTuple):
    size: int  # of a group
    run: Loop  # from one group to the next
    outer: list[Loop]  # from one run to the next; the innermost is first

    @property
    def runs(self) -> int:
        return prod(loop.extent for loop in self.outer)


def groups_of(problem: Quantize) -> Groups:
    size = _group_size(problem)
    specs = problem.dst, problem.srcs[0], problem.dst.tables[0].spec
    *sizes, length = problem.dst.layout.shape
    loops = [Loop(length // size, size, size, specs[2].layout.strides[-1])]
    for axis in reversed(range(len(sizes))):
        loop, inner = (
            Loop(sizes[axis], *(x.layout.strides[axis] for x in specs)),
            loops[-1],
        )
        if inner.extent == 1 and loop[1:3] == inner[1:3]:
            loops[-1] = loop
        elif loop[1:] == tuple(inner.extent * stride for stride in inner[1:]):
            loops[-1] = inner._replace(extent=inner.extent * loop.extent)
        elif loop.extent > 1:
            loops.append(loop)
    return Groups(size, loops[0], loops[1:])


def _group_size(problem: Quantize) -> int:
    (src,), dst, shape = problem.srcs, problem.dst, problem.dst.layout.shape
    table = dst.tables[0]
    if src.scaling or dtypes.name(src.dtype) not in FLOATS:
        raise Declined("x is not plain f32, bf16 or f16")
    if dtypes.name(dst.dtype) != "s8" or len(dst.tables) > 1:
        raise Declined("the result is not s8 without zero points")
    if any(x.layout.inner_blocks for x in (src, dst, table.spec)):
        raise Declined("a layout has blocks")
    if not shape or 0 in shape or table.spec.layout.shape[:-1] != shape[:-1]:
        raise Declined("a scale is not for a part of one row")
    if src.layout.strides[-1] != 1 or dst.layout.strides[-1] != 1:
        raise Declined("the elements of a row are not neighbours in memory")
    size = min(table.block[-1] or shape[-1], shape[-1])
    if size % GROUP_MULTIPLE or shape[-1] % size or size > LONGEST_GROUP:
        raise Declined(
            f"the groups are not all one multiple of {GROUP_MULTIPLE} elements, up to "
            f"{LONGEST_GROUP:,}"
        )
    return size
