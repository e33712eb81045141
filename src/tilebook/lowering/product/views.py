"""Views: an operand, or its copy in scratch memory, under a contraction's indices."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tilebook.core import dtypes
from tilebook.core.layout import Digit, offset_along
from tilebook.lowering.epilogue import Epilogue
from tilebook.lowering.nest.moves import Axis, Move
from tilebook.lowering.nest.tiles import Offsets
from tilebook.lowering.operand import Operand

# A view's axes are those of the rows (for b, of their taps), then these two.
COLUMN, DEPTH = -2, -1
# An address is a slot's, plus bytes. The call's buffers follow these two slots.
ABSOLUTE, SCRATCH, BUFFERS = range(3)

Box: TypeAlias = tuple[range, ...]  # some indices along each axis


class View(NamedTuple):
    slot: int
    type: str
    origin: int  # in elements
    digits: tuple[tuple[Digit, ...], ...]
    first: tuple[int, ...]  # the index that lies at the origin

    @property
    def bits(self) -> int:
        return dtypes.bits(dtypes.BY_NAME[self.type])

    def along(self, axis: int, indices: Any) -> Any:
        """What an index along one axis, or an array of them, adds to the offset."""
        return offset_along(self.digits[axis], indices - self.first[axis])

    def moves(self, axis: int) -> bool:
        return any(digit.stride and digit.extent > 1 for digit in self.digits[axis])


def view(operand: Operand, axes: Sequence[tuple[int | None, int]]) -> View:
    """`axes` has, for each of the view's, the tensor's axis and its size."""
    digits = tuple(operand.digits(axis, max(size, 1)) for axis, size in axes)
    slot = BUFFERS + operand.buffer
    return View(slot, operand.type, operand.origin, digits, (0,) * len(axes))


def constant(slot: int, address: int, type: str, rank: int) -> View:
    """One value, whatever the index."""
    origin = address * 8 // dtypes.bits(dtypes.BY_NAME[type])
    return View(slot, type, origin, ((Digit(1, 1, 0),),) * rank, (0,) * rank)


def in_scratch(
    at: int, type: str, box: Box, order: Sequence[tuple[int, int | None]]
) -> View:
    """A dense copy of a box, from byte `at` on. `order` lists (axis, extent) from the
    innermost digit outwards; an extent of None takes the rest of its axis."""
    digits: list[list[Digit]] = [[] for _ in box]
    stride = 1
    for axis, extent in order:
        place = prod(digit.extent for digit in digits[axis])
        extent = extent or max(-(-len(box[axis]) // place), 1)
        digits[axis].append(Digit(place, extent, stride))
        stride *= extent
    whole = [[d for d in ds[:-1] if d.extent > 1] + ds[-1:] for ds in digits]
    base = constant(SCRATCH, at, type, len(box))
    return base._replace(
        digits=tuple(tuple(ds) or (Digit(1, 1, 0),) for ds in whole),
        first=tuple(indices.start for indices in box),
    )


def bytes_of(copy: View) -> int:
    """The size of a copy in scratch memory, in whole cache lines."""
    count = max(d.extent * d.stride for digits in copy.digits for d in digits)
    return -(-count * copy.bits // 512) * 64


def window(
    views: Sequence[View], box: Box, epilogue: Epilogue, padding: int = 0
) -> tuple[Move, Offsets]:
    """The move of one box, with `padding` along the depth, and its operands' addresses.
    Whole periods go into the addresses, so that boxes of one size share their move."""
    bases, axes = [0] * len(views), []
    for axis, indices in enumerate(box):
        starts, digits = [], []
        for k, x in enumerate(views):
            *inner, (period, extent, stride) = x.digits[axis]
            skipped, start = divmod(indices.start - x.first[axis], period)
            if stride < 0:  # offsets must not fall below the address
                skipped, start = 0, start + skipped * period
            bases[k] += skipped * stride
            starts.append(start)
            extent = max(extent, -(-(start + len(indices)) // period))
            digits.append((*inner, Digit(period, extent, stride)))
        zeros = padding * (axis == len(box) - 1)
        axes.append(Axis(tuple(digits), tuple(starts), len(indices), zeros))
    addresses, origins = [], []
    for x, base in zip(views, bases, strict=True):
        backwards = any(digits[-1].stride < 0 for digits in x.digits)
        kept = x.origin * backwards
        whole, bits = divmod((base + x.origin - kept) * x.bits, 8)
        addresses.append((x.slot, whole))
        origins.append(kept + bits // 4)
    move = Move(tuple(range(len(views))), tuple(origins), tuple(axes), epilogue)
    return move, np.array(addresses, np.int64)


def across(x: View, columns: range, width: int, group: int = 1) -> str | None:
    """How strips of `width` columns find a view whose neighbours lie `group` apart:
    "dense", "broadcast", or None if neither."""
    if not x.moves(COLUMN):
        return "broadcast" if len(columns) > 1 else "dense"
    offsets = x.along(COLUMN, np.arange(columns.start, columns.stop))
    steps = np.delete(np.diff(offsets), slice(width - 1, None, width))
    return "dense" if (steps == group).all() else None if steps.any() else "broadcast"
