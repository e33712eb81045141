"""Which elements share a scale."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any, TypeAlias

from tilebook import _pickle
from tilebook.core.arguments import axis_of, entries, integer, integers
from tilebook.core.layout import Shape, checked_shape

MAX_SIZE = 2**63 - 1  # of a block or a group

# For each axis, how many neighbours share a value. None is the whole axis, which a
# concat tells from one index even where the axis has size 1.
Block: TypeAlias = tuple[int | None, ...]


def grid_of(shape: Shape, block: Block) -> Shape:
    return tuple(-(-n // b) if b else 1 for n, b in zip(shape, block, strict=True))


@dataclass(frozen=True, init=False, repr=False)
class Granularity:
    """A tensor cut into blocks, each of which has one scale.

    `axis`, `block` and `mask` with `groups` are three spellings of one thing. With
    none of them, the whole tensor is one block.

    Args:
        shape: The tensor's shape.
        axis: An axis, or several, with one scale for each index.
        block: The size of a block along each axis; None is the whole axis. The last
            block of an axis may be short.
        mask: As in oneDNN: bit ``d`` is set if the scale changes along axis ``d``.
        groups: As in oneDNN: how many neighbours share a scale along the last axes.

    >>> g = Granularity((64, 80), block=(1, 32))
    >>> g.grid, g.count, g.mask, g.groups
    ((64, 3), 192, 3, (1, 32))
    >>> Granularity((64, 80), axis=0) == Granularity((64, 80), mask=1)
    True
    """

    shape: tuple[int, ...]
    """The tensor's shape."""
    block: tuple[int, ...]
    """The size of a whole block along each axis."""
    _block: Block = field(compare=False)

    def __init__(
        self,
        shape: Sequence[int],
        axis: int | Sequence[int] | None = None,
        block: Sequence[int | None] | None = None,
        mask: int | None = None,
        groups: Sequence[int] | None = None,
    ) -> None:
        shape = checked_shape(shape)
        found = Spelling.checked(axis, block, mask, groups).block_in(shape)
        sizes = (max(min(b or n, n), 1) for b, n in zip(found, shape, strict=True))
        vars(self).update(shape=shape, block=tuple(sizes), _block=found)

    @property
    def grid(self) -> tuple[int, ...]:
        """The number of blocks along each axis, which is the shape of the scales."""
        return grid_of(self.shape, self._block)

    @property
    def count(self) -> int:
        """The number of scales."""
        return prod(self.grid)

    @property
    def mask(self) -> int:
        """Bit ``d`` is set if the scale changes along axis ``d``."""
        pairs = enumerate(zip(self._block, self.grid, strict=True))
        return sum(1 << axis for axis, (b, count) in pairs if b == 1 or count > 1)

    @property
    def groups(self) -> tuple[int, ...] | None:
        """The group along the last two axes, or more if needed; None without groups."""
        if self.group_axis is None:
            return None
        sizes = (b if n > 1 else 1 for b, n in zip(self.block, self.grid, strict=True))
        return tuple(sizes)[max(min(self.group_axis, len(self.shape) - 2), 0) :]

    @property
    def group_axis(self) -> int | None:
        """The first axis that is cut into groups; None if there is none."""
        pairs = enumerate(zip(self.block, self.grid, strict=True))
        return next((axis for axis, (b, count) in pairs if b > 1 and count > 1), None)

    @property
    def group(self) -> int:
        """The size of a group along :attr:`group_axis`; 1 if there is none."""
        return 1 if self.group_axis is None else self.block[self.group_axis]

    def __repr__(self) -> str:
        return f"Granularity({self.shape}, block={self.block})"

    def __reduce__(self) -> tuple[Any, ...]:
        fields = {"shape": self.shape, "block": self._block}
        return _pickle.load, ("Granularity", 1, fields)


@dataclass(frozen=True)
class Spelling:
    """A granularity as the caller gave it, before the shape is known."""

    axis: tuple[int, ...] | None = None
    block: Block | None = None
    mask: int | None = None
    groups: tuple[int, ...] | None = None
    prefix: str = ""  # of the arguments' names

    @classmethod
    def checked(
        cls, axis: Any, block: Any, mask: Any, groups: Any, prefix: str = ""
    ) -> "Spelling":
        self = cls(
            None if axis is None else integers(axis, "axis"),
            None if block is None else _checked_block(block),
            None if mask is None else integer(mask, f"{prefix}mask"),
            None if groups is None else integers(groups, f"{prefix}groups") or None,
            prefix,
        )
        if sum(x is not None for x in (axis, block, mask)) > 1:
            raise ValueError(
                f"{self} say one thing twice. Pass one of axis, block and mask."
            )
        if self.groups and mask is None:
            raise ValueError(f"{self} needs a {prefix}mask. Pass one, or use block.")
        if any(n is not None and n < 1 for n in self.block or self.groups or ()):
            raise ValueError(f"{self} has a size below 1. Pass positive sizes.")
        if any(n and n > MAX_SIZE for n in self.block or self.groups or ()):
            raise ValueError(f"{self} has a size past 2**63 - 1. Pass the axis's own.")
        return self

    def block_in(self, shape: Shape) -> Block:
        rank = len(shape)
        if self.block is not None:
            if len(self.block) != rank:
                raise ValueError(
                    f"{self} has {len(self.block)} entries, but shape {shape} has "
                    f"{rank} axes. Pass one for each; None takes a whole axis."
                )
            return self.block
        if self.mask is None:
            axes = {axis_of(shape, axis) for axis in self.axis or ()}
            return tuple(1 if axis in axes else None for axis in range(rank))
        groups = self.groups or ()
        if not 0 <= self.mask < 1 << rank or len(groups) > rank:
            raise ValueError(
                f"{self} names an axis that shape {shape} lacks. Pass a mask from 0 "
                f"to {(1 << rank) - 1}, and at most {rank} groups."
            )
        groups = (1,) * (rank - len(groups)) + groups
        for axis, group in enumerate(groups):
            if 1 < group < shape[axis] and not self.mask >> axis & 1:
                raise ValueError(
                    f"{self} cuts axis {axis} into groups, but the mask lacks its "
                    f"bit. Pass {self.prefix}mask={self.mask | 1 << axis}."
                )
        return tuple(g if self.mask >> a & 1 else None for a, g in enumerate(groups))

    def simplest(self) -> "Spelling":
        """The same by `axis`, if it can be said so."""
        each = self.block
        if self.mask is not None and set(self.groups or ()) <= {1}:
            each = tuple(
                self.mask >> a & 1 or None for a in range(self.mask.bit_length())
            )
        if each is None or not set(each) <= {1, None}:
            return self
        return Spelling(axis=tuple(a for a, size in enumerate(each) if size) or None)

    def __str__(self) -> str:
        axis = self.axis[0] if self.axis and len(self.axis) == 1 else self.axis
        given = vars(self) | {"axis": axis, "prefix": None}
        return ", ".join(
            f"{self.prefix}{name}={x}" for name, x in given.items() if x is not None
        )


def _checked_block(block: Any) -> Block:
    if not isinstance(block, tuple | list):
        raise TypeError(
            f"block must have an entry for each axis, such as (1, 32), not {block!r}."
        )
    sizes = entries(block, "block")
    return tuple(None if n is None else integer(n, "block's entry") for n in sizes)


_pickle.READERS["Granularity", 1] = Granularity
