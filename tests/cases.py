"""Hypothesis strategies for the primitives that move or broadcast, as plain data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from hypothesis import strategies as st

from tilebook.testing._strategies import (
    Blocked,
    Format,
    Shape,
    blocked,
    readable,
    shapes,
    writable,
)

Formats = Callable[[Shape], st.SearchStrategy[Format]]

_ROOM = 1500  # elements of a binary operation
_BASE_ROOM = 500  # before one axis is made longer


@dataclass(frozen=True)
class Operand:
    """Everything about a tensor but its values."""

    shape: Shape
    dtype: str
    format: Format


@dataclass(frozen=True)
class ReorderCase:
    src: Operand
    dst: Operand


@dataclass(frozen=True)
class ConcatCase:
    srcs: tuple[Operand, ...]
    dst: Operand
    axis: int


@dataclass(frozen=True)
class ShuffleCase:
    src: Operand
    dst: Operand
    axis: int
    groups: int


@st.composite
def reorders(
    draw: st.DrawFn,
    src: str,
    dst: str,
    inputs: Formats = readable,
    outputs: Formats = writable,
    degenerate: bool = True,
) -> ReorderCase:
    """Reorders from type `src` to `dst`; empty and 0-d ones too, if `degenerate`."""
    shape = draw(shapes(min_rank=0 if degenerate else 1, empty=degenerate))
    return ReorderCase(
        Operand(shape, src, draw(inputs(shape))),
        Operand(shape, dst, draw(outputs(shape))),
    )


@st.composite
def concats(
    draw: st.DrawFn,
    srcs: Sequence[str],
    dst: str,
    inputs: Formats = readable,
    outputs: Formats = writable,
    degenerate: bool = True,
) -> ConcatCase:
    """Concats of one to four inputs, each of one of the types `srcs`."""
    base = draw(shapes(min_rank=1, empty=degenerate, room=_BASE_ROOM))
    axis = draw(st.integers(0, len(base) - 1))
    lengths = draw(
        st.lists(st.sampled_from((1, 2, 3, 5, 8, 16, 17, 0)), min_size=1, max_size=4)
    )
    # Independent layouts would almost never meet the conditions of the fast path.
    common = draw(st.none() | blocked(base))
    if isinstance(common, Blocked) and draw(st.booleans()):
        whole = prod(size for a, size in common.blocks if a == axis)
        lengths[:-1] = [-(-n // whole) * whole for n in lengths[:-1]]

    def operand(length: int, dtype: str, formats: Formats) -> Operand:
        shape = (*base[:axis], length, *base[axis + 1 :])
        return Operand(shape, dtype, common or draw(formats(shape)))

    operands = [operand(n, draw(st.sampled_from(srcs)), inputs) for n in lengths]
    return ConcatCase(tuple(operands), operand(sum(lengths), dst, outputs), axis)


@st.composite
def shuffles(
    draw: st.DrawFn,
    dtype: str,
    inputs: Formats = readable,
    outputs: Formats = writable,
    degenerate: bool = True,
) -> ShuffleCase:
    """Shuffles on any axis; in about half of them the layout stays the same."""
    base = draw(shapes(min_rank=1, empty=degenerate, room=_BASE_ROOM))
    axis = draw(st.integers(0, len(base) - 1))
    groups = draw(st.sampled_from((2, 3, 4, 8, 1)))
    size = draw(st.sampled_from((3, 2, 4, 7, 16, 17, 1)))
    shape = (*base[:axis], groups * size, *base[axis + 1 :])
    common = draw(st.none() | blocked(shape))
    src = Operand(shape, dtype, common or draw(inputs(shape)))
    dst = Operand(shape, dtype, common or draw(outputs(shape)))
    return ShuffleCase(src, dst, axis, groups)


@dataclass(frozen=True)
class BinaryCase:
    """`extra` holds the operands of post-ops."""

    a: Operand
    b: Operand
    dst: Operand
    extra: tuple[Operand, ...] = ()


@st.composite
def broadcast_from(draw: st.DrawFn, shape: Shape, same_rank: bool = False) -> Shape:
    """A shape that broadcasts to `shape`: some sizes are 1, and leading 1s may go."""
    sizes = [size if draw(st.booleans()) else 1 for size in shape]
    while not same_rank and sizes[:1] == [1] and draw(st.booleans()):
        del sizes[0]
    return tuple(sizes)


@st.composite
def binaries(
    draw: st.DrawFn,
    a: str,
    b: str,
    dst: str,
    extra: Sequence[str] = (),
    inputs: Formats = readable,
    outputs: Formats = writable,
    degenerate: bool = True,
) -> BinaryCase:
    """Operands of the given types that broadcast on one side, on both, or on neither.

    With `degenerate`, ranks may differ, and there are empty and 0-d cases too.
    """
    full = draw(shapes(min_rank=0 if degenerate else 1, empty=degenerate, room=_ROOM))
    smaller = broadcast_from(full, same_rank=not degenerate)
    sides = draw(st.sampled_from(("b", "b", "a", "ab", "")))
    one, other = (draw(smaller) if side in sides else full for side in "ab")
    shape = np.broadcast_shapes(one, other)
    # Independent layouts would almost never give the loops that networks meet.
    common = draw(st.none() | blocked(shape))

    def operand(own: Shape, dtype: str, formats: Formats) -> Operand:
        shared = common if own == shape else None
        return Operand(own, dtype, shared or draw(formats(own)))

    fitting = broadcast_from(shape, same_rank=not degenerate)
    return BinaryCase(
        operand(one, a, inputs),
        operand(other, b, inputs),
        operand(shape, dst, outputs),
        tuple(operand(draw(fitting), dtype, inputs) for dtype in extra),
    )
