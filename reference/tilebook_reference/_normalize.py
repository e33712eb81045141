"""Softmax and the norms: find statistics of a row, then map each of its elements.

A row is all the elements that differ only along `axis`. Everything is in float64.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._reduce import Axes, reduce


def softmax(x: NDArray[Any], axis: int = -1, log: bool = False) -> NDArray[np.float64]:
    """Each exponential as a share of its row's sum; with `log`, its logarithm.

    Subtracting the row's maximum changes no share, and keeps exp from overflowing.

    >>> softmax(np.array([1000, 1000, -np.inf])).tolist()
    [0.5, 0.5, 0.0]
    >>> softmax(np.array([0, -200]), log=True).tolist()
    [0.0, -200.0]
    """
    with np.errstate(all="ignore"):  # overflow and NaN have defined results
        v = x.astype(np.float64)
        shifted = v - v.max(axis, keepdims=True, initial=-np.inf)
        total = np.exp(shifted).sum(axis, keepdims=True)
        return np.asarray(shifted - np.log(total) if log else np.exp(shifted) / total)


def rms_norm(
    x: NDArray[Any], weight: ArrayLike = 1.0, axis: Axes = -1, eps: float = 1e-5
) -> NDArray[np.float64]:
    """Divide each row by its root mean square. `weight` broadcasts against `x`.

    >>> rms_norm(np.array([1, -7]), eps=0).tolist()
    [0.2, -1.4]
    """
    with np.errstate(all="ignore"):
        v = x.astype(np.float64)
        mean_square = reduce("mean", v * v, axis, keepdims=True)
        return np.asarray(v / np.sqrt(mean_square + eps) * np.asarray(weight, float))


def layer_norm(
    x: NDArray[Any],
    weight: ArrayLike = 1.0,
    bias: ArrayLike = 0.0,
    axis: Axes = -1,
    eps: float = 1e-5,
) -> NDArray[np.float64]:
    """Give each row the mean 0 and the variance 1, then apply `weight` and `bias`.

    >>> layer_norm(np.array([30000, 30002]), bias=10, eps=0).tolist()
    [9.0, 11.0]
    """
    with np.errstate(all="ignore"):
        v = x.astype(np.float64)
        deviations = v - reduce("mean", v, axis, keepdims=True)
        scaled = rms_norm(deviations, weight, axis, eps)
        return np.asarray(scaled + np.asarray(bias, float))
