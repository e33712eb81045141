"""Hypothesis strategies for shapes and layouts.

They draw plain data that knows nothing of `Layout`, so that one drawn case can be given
to a back end, to the reference and to oneDNN, and prints as a readable example.
"""

from dataclasses import dataclass
from math import prod
from string import ascii_lowercase

from hypothesis import strategies as st

Shape = tuple[int, ...]

# Lengths on both sides of the usual block and vector sizes, so most blocks get a tail.
_LENGTHS = (2, 3, 1, 4, 5, 7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 48, 65)
# 3 and 6 make pairs of blocks that do not divide each other.
_BLOCK_SIZES = (2, 4, 8, 16, 3, 6)
_MAX_ELEMENTS = 4000
_MAX_BLOCK = 256


@dataclass(frozen=True)
class Blocked:
    """A dense layout: axes slowest first, then `(axis, size)` inner blocks, if any."""

    order: tuple[int, ...]
    blocks: tuple[tuple[int, int], ...] = ()

    @property
    def tag(self) -> str:
        """oneDNN's name for it.

        >>> Blocked((0, 1, 2, 3), ((1, 16),)).tag
        'aBcd16b'
        """
        blocked = {axis for axis, _ in self.blocks}
        letters = ascii_lowercase
        outer = [letters[a].upper() if a in blocked else letters[a] for a in self.order]
        return "".join(outer + [f"{size}{letters[a]}" for a, size in self.blocks])


@dataclass(frozen=True)
class Strided:
    """A view whose lowest element lies `skip` elements into its buffer."""

    strides: tuple[int, ...]
    skip: int = 0


Format = Blocked | Strided


@st.composite
def shapes(
    draw: st.DrawFn, min_rank: int = 0, empty: bool = True, room: int = _MAX_ELEMENTS
) -> Shape:
    """Shapes of rank up to 5 and at most `room` elements; a few have none."""
    rank = draw(st.sampled_from([r for r in (2, 1, 3, 4, 4, 3, 5, 0) if r >= min_rank]))
    shape: list[int] = []
    for _ in range(rank):
        fitting = [n for n in _LENGTHS if n * prod(shape) <= room]
        shape.append(draw(st.sampled_from(fitting)))
    if empty and rank and draw(_rarely()):
        shape[0] = 0
    return tuple(draw(st.permutations(shape)))


@st.composite
def blocked(draw: st.DrawFn, shape: Shape) -> Format:
    """Any axis order with up to three inner blocks; an axis may be blocked twice."""
    order = tuple(draw(st.permutations(range(len(shape)))))
    blocks: list[tuple[int, int]] = []
    for _ in range(draw(st.sampled_from((0, 1, 1, 2, 3))) if shape else 0):
        axis, size = draw(st.sampled_from(order)), draw(st.sampled_from(_BLOCK_SIZES))
        if size * prod(s for _, s in blocks) <= _MAX_BLOCK:
            blocks.append((axis, size))
    return Blocked(order, tuple(blocks))


@st.composite
def strided(draw: st.DrawFn, shape: Shape, broadcast: bool = False) -> Format:
    """What slicing, reversing and transposing give; with `broadcast`, strides of 0."""
    strides, reach = [0] * len(shape), 1
    for axis in draw(st.permutations(range(len(shape)))):
        if broadcast and draw(_rarely()):
            continue
        step = draw(st.sampled_from((1, 1, 1, -1, 2, -2)))
        strides[axis] = reach * step
        reach = reach * abs(step) * max(shape[axis], 1) + draw(st.integers(0, 1))
    # An odd skip starts a four-bit view in the middle of a byte.
    return Strided(tuple(strides), skip=draw(st.integers(0, 3)))


def readable(shape: Shape) -> st.SearchStrategy[Format]:
    """The formats that an input may have."""
    return blocked(shape) | strided(shape, broadcast=True)


def writable(shape: Shape) -> st.SearchStrategy[Format]:
    """The formats that an output may have: no two elements share a place."""
    return blocked(shape) | strided(shape)


def _rarely() -> st.SearchStrategy[bool]:
    return st.sampled_from([False] * 9 + [True])
