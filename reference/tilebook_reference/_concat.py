"""Concat: tensors side by side."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._convert import convert


def concat(
    xs: Sequence[NDArray[Any]], axis: int = 0, dtype: DTypeLike | None = None
) -> NDArray[Any]:
    """Convert each input into its own slice of the result, one after another.

    >>> concat([np.array([[1], [2]]), np.array([[10, 11], [20, 21]])], axis=1)
    array([[ 1, 10, 11],
           [ 2, 20, 21]])
    """
    shape = list(xs[0].shape)
    shape[axis] = sum(x.shape[axis] for x in xs)
    result = np.empty(shape, xs[0].dtype if dtype is None else dtype)
    start = 0
    for x in xs:
        stop = start + x.shape[axis]
        window = result.swapaxes(0, axis)[start:stop].swapaxes(0, axis)
        window[...] = convert(x, result.dtype)
        start = stop
    return result
