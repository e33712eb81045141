"""Hypothesis strategies for broadcasting and for chains of post-ops, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

from tilebook.testing._strategies import (
    Formats,
    Operand,
    Shape,
    blocked,
    readable,
    shapes,
    writable,
)

_ROOM = 1500  # elements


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
