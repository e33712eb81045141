"""Everything about a tensor except its bytes."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from tilebook.core import dtypes
from tilebook.core.building import cached_property
from tilebook.core.dtypes import DType
from tilebook.core.granularity import Block
from tilebook.core.layout import Layout

MAX_INTERLEAVED = 2**22
_LARGE = 2**30  # bytes

Role: TypeAlias = Literal["scale", "zero_point", "offset"]


class TableSpec(NamedTuple):
    """Scales, zero points or offsets: a small tensor with an element for each block."""

    spec: "Spec"
    block: Block

    def varies(self, axis: int | None) -> bool:
        return axis is not None and self.spec.layout.shape[axis] > 1


class Scaling(NamedTuple):
    """What a problem knows of a Quant: everything but its numbers."""

    # The scales; the zero points, unless all are 0; and the offsets, if there are any.
    # Offsets always have the grid and the block of the scales.
    tables: tuple[TableSpec, ...]
    convention: str
    saturate: bool

    @property
    def per_tensor(self) -> bool:
        """Whether one entry of each table serves all elements."""
        return all(prod(table.spec.layout.shape) == 1 for table in self.tables)


def roles_of(tables: Sequence[TableSpec]) -> tuple[Role, ...]:
    """What each of a tensor's tables holds. Only zero points are integers."""

    def role(table: TableSpec) -> Role:
        is_integer = dtypes.integer_range(dtypes.name(table.spec.dtype))
        return "zero_point" if is_integer else "offset"

    return ("scale", *map(role, tables[1:])) if tables else ()


@dataclass(frozen=True)
class Spec:
    """What a problem knows of an operand."""

    layout: Layout
    dtype: DType
    skip: int = 0  # 1 if a four-bit view starts in the high half of its first byte
    scaling: Scaling | None = None

    @property
    def tables(self) -> tuple[TableSpec, ...]:
        return self.scaling.tables if self.scaling else ()

    @cached_property
    def roles(self) -> tuple[Role, ...]:
        """Of its tables."""
        return roles_of(self.tables)

    @property
    def has_offset(self) -> bool:
        return "offset" in self.roles

    @cached_property
    def nbytes(self) -> int:
        """The size of the buffer."""
        return -(-(self.skip + self.layout.span) * dtypes.bits(self.dtype) // 8)

    @property
    def bytes_touched(self) -> int:
        """Those of the elements and the padding: without gaps, and without repeats."""
        return min(self.nbytes, prod(self.layout.padded_shape) * self.dtype.itemsize)


def check_room(spec: Spec, subject: str) -> None:
    """Ask for a large buffer and give it back, untouched, which costs nothing. Planning
    a call can take minutes, so it should not start if the result cannot exist."""
    if spec.nbytes >= _LARGE:
        try:
            np.empty(spec.nbytes, np.uint8)
        except (MemoryError, ValueError):
            raise MemoryError(
                f"{subject}, {spec.layout!r} of {dtypes.name(spec.dtype)}, needs "
                f"{spec.nbytes:,} bytes, which this machine cannot give. Check the "
                "shapes, blocks and padding, or work on a part at a time."
            ) from None


def check_destination(layout: Layout, argument: str) -> None:
    """A result needs a place of its own for each element."""
    if layout._nested or not layout.span:
        return
    digits = [digit for _, digit in layout._by_stride]
    count = prod(digit.extent for digit in digits)
    way_out = "Pass one with a place for each element, such as tb.empty makes."
    if count <= layout.span and all(digit.stride for digit in digits):
        # Interleaved strides may still miss each other: only a count can tell.
        if count > MAX_INTERLEAVED:
            raise ValueError(
                f"{argument} has the interleaved strides {layout.strides}, which are "
                f"checked for overlap only up to 2**22 elements, not {count}. {way_out}"
            )
        offsets = sum(np.ix_(*(np.arange(d.extent) * d.stride for d in digits)))
        if len(np.unique(offsets)) == count:
            return
    raise ValueError(
        f"{argument} overlaps itself: shape {layout.shape} with strides "
        f"{layout.strides} puts several elements in one place. {way_out}"
    )
