"""Bundles: the neighbouring blocks whose ranges are found together."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from tilebook.core.layout import Digit
from tilebook.problems.scales import FindScales

MAX_BLOCKS = 4096  # of a bundle, which is then a whole row of most matrices
BUNDLE_ELEMENTS = 1 << 15  # small enough to share out among threads
MAX_SLICES = 64
MAX_PARTIAL_RANGES = 1 << 12


class GroupedAxis(NamedTuple):
    """An axis of the source, cut into groups. Group k has the scale at `k * step`."""

    size: int
    group: int
    step: int
    digits: tuple[Digit, ...]

    @property
    def groups(self) -> int:
        return max(1, -(-self.size // self.group))


def plain(size: int, group: int, step: int, stride: int) -> GroupedAxis:
    return GroupedAxis(size, group, step, (Digit(1, size, stride),))


def grouped_axes(problem: FindScales) -> list[GroupedAxis]:
    """Two or more axes, in the source's order. The first and innermost is the row."""
    src, table = problem.srcs[0].layout, problem.dst.layout
    if not src.span:
        return [plain(table.span, 1, 1, 0), plain(0, 1, 0, 0)]
    axes = zip(src.shape, problem.block, table.strides, src._digits, strict=True)
    whole = (
        GroupedAxis(n, min(group or n, n), step, digits)
        for n, group, step, digits in axes
    )
    parts = [part for axis in whole for part in _unblocked(axis) if part.size > 1]
    found: list[GroupedAxis] = []
    for axis in sorted(parts, key=lambda axis: abs(axis.digits[0].stride) or src.span):
        if found and (both := _merged(found[-1], axis)):
            found[-1] = both
        else:
            found.append(axis)
    return found + [plain(1, 1, 0, 0)] * (2 - len(found))


def _unblocked(axis: GroupedAxis) -> Iterator[GroupedAxis]:
    """An axis for each digit, unless padding or a group ends within a block."""
    size, group, step, digits = axis
    if any(size % d.place or (d.place % group and group % d.place) for d in digits):
        yield axis
        return
    for place, extent, stride in digits:
        share = min(max(group // place, 1), extent)
        yield plain(extent, share, step * max(place // group, 1), stride)


def _merged(inner: GroupedAxis, outer: GroupedAxis) -> GroupedAxis | None:
    """One axis for both, if the elements and the groups carry on evenly."""
    size, stride = inner.size * outer.size, inner.digits[0].stride
    if len(inner.digits + outer.digits) > 2:
        return None
    if outer.digits[0].stride != inner.size * stride:
        return None
    if inner.groups == 1:
        return plain(size, inner.size * outer.group, outer.step, stride)
    even = outer.group == 1 and inner.size % inner.group == 0
    if even and outer.step == inner.groups * inner.step:
        return plain(size, inner.group, inner.step, stride)
    return None


def bundle_width(axes: list[GroupedAxis]) -> int:
    """How many blocks along the row. Blocks that lie across it need a wide bundle,
    since each adds only an element to every stretch of memory that is read."""
    row, block = axes[0], prod(axis.group for axis in axes)
    wanted = max(BUNDLE_ELEMENTS // block, MAX_BLOCKS // row.group, 1)
    return min(wanted, MAX_BLOCKS, row.groups)


def sliced(axes: list[GroupedAxis], blocks: int) -> tuple[list[GroupedAxis], int]:
    """A few huge blocks would leave threads idle, so cut a whole axis into slices.
    Gives the new axes, and the number of slices; each has `blocks` ranges."""
    most = prod(axis.size for axis in axes) // blocks // BUNDLE_ELEMENTS
    most = min(most, MAX_SLICES, MAX_PARTIAL_RANGES // blocks)
    whole = [k for k, axis in enumerate(axes) if axis.groups == 1]
    if most < 2 or not whole:
        return axes, 1
    k = max(whole, key=lambda k: (min(axes[k].size, most), k))
    finer = axes[k]._replace(group=-(-axes[k].size // most) or 1, step=blocks)
    return [*axes[:k], finer, *axes[k + 1 :]], finer.groups
