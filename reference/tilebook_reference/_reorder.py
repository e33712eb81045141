"""Reorder: the same values, in another layout and another type."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike, NDArray

from ._blocking import Blocks, block
from ._convert import convert


def reorder(
    x: NDArray[Any],
    order: Sequence[int],
    blocks: Blocks = (),
    dtype: DTypeLike | None = None,
) -> NDArray[Any]:
    """Convert `x`, then lay it out: the result is the flat buffer, padding included.

    To start from a blocked buffer, `unblock` it first. To store a four-bit result two
    values a byte, `pack` it afterwards.

    >>> import numpy as np
    >>> x = np.array([[0.5, 1.5, 2.5], [100, 200, 300]], np.float32)
    >>> reorder(x, order=(1, 0), blocks=[(1, 2)], dtype=np.uint8)
    array([  0,   2, 100, 200,   2,   0, 255,   0], dtype=uint8)
    """
    # Convert first: padding is zero bytes, and in e8m0 the number 0 converts to NaN.
    values = convert(x, x.dtype if dtype is None else dtype)
    return block(values, order, blocks)
