"""Any tensor as a matrix: some of its axes count the rows, and the others the elements.

Each of the two counts is a mixed-radix number, whose digits are `Part`s of the axes.
All operands of a call are read by the same two counts, each with strides of its own.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from math import gcd, inf, prod
from typing import NamedTuple, TypeAlias

from tilebook.core.layout import Digit, offset_along
from tilebook.lowering.operand import Operand

Digits: TypeAlias = tuple[Digit, ...]


class Part(NamedTuple):
    """A whole axis, or one digit of a blocked one: `size` steps of `place` indices."""

    axis: int
    size: int
    place: int = 1


class Bend(NamedTuple):
    """After each `period` steps, every operand moves on by this much more."""

    period: int
    jumps: tuple[int, ...]


class Dim(NamedTuple):
    """Step i has the offset i * stride, plus i // period * jump for each bend."""

    size: int
    strides: tuple[int, ...]  # of each operand
    bends: tuple[Bend, ...] = ()

    @property
    def run(self) -> int:
        """How many steps go by at one stride."""
        return gcd(*(bend.period for bend in self.bends)) or self.size


def digits_of(
    operands: Sequence[Operand], axis: int | None, shape: Sequence[int]
) -> list[Digits]:
    """Each operand's, along an axis of the shape that it is broadcast to."""
    if axis is None:
        return [(Digit(1, 1, 0),)] * len(operands)
    return [x.digits(axis - len(shape), shape[axis]) for x in operands]


def split(axis: int, size: int, digits: Iterable[Digits]) -> list[Part]:
    """A part for each digit of any operand, if the blocks fit each other and the axis.

    >>> nChw8c = Digit(1, 8, 1), Digit(8, 3, 800)
    >>> [part.size for part in split(1, 24, [nChw8c])], split(1, 20, [nChw8c])
    ([8, 3], [Part(axis=1, size=20, place=1)])
    """
    places = {digit.place for each in digits for digit in each if digit.place < size}
    edges = list(pairwise([*sorted(places), size]))
    if any(high % low for low, high in edges):
        return [Part(axis, size)]
    return [Part(axis, high // low, low) for low, high in edges]


def distance(part: Part, digits: Digits) -> float:
    """How far an operand moves in one step. A repeated element counts as far away."""
    return abs(offset_along(digits, part.place)) or inf


def dims(
    parts: Sequence[Part], digits: dict[int, list[Digits]], operands: int
) -> list[Dim]:
    """One or more, innermost first, and merged where one carries on from another.
    `digits` has each operand's for each axis."""
    found: list[Dim] = []
    for dim in (_dim(part, digits[part.axis]) for part in parts if part.size > 1):
        if found and _carries_on(found[-1], dim):
            found[-1] = Dim(found[-1].size * dim.size, found[-1].strides)
        else:
            found.append(dim)
    size = prod(part.size for part in parts)
    return found if size > 1 else [Dim(size, (0,) * operands)]


def _dim(part: Part, digits: list[Digits]) -> Dim:
    jumps: dict[int, list[int]] = {}
    for k, each in enumerate(digits):
        for low, high in pairwise(each):
            jump = high.stride - low.extent * low.stride
            if jump and part.place < high.place < part.place * part.size:
                jumps.setdefault(high.place, [0] * len(digits))[k] += jump
    strides = tuple(offset_along(each, part.place) for each in digits)
    return Dim(part.size, strides, tuple(Bend(n, tuple(x)) for n, x in jumps.items()))


def _carries_on(inner: Dim, outer: Dim) -> bool:
    ends = tuple(inner.size * stride for stride in inner.strides)
    return not (inner.bends or outer.bends) and outer.strides == ends
