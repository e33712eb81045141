"""Attention: each query takes a weighted mean of the values. Everything is in float64.

The axes are (..., heads, positions, features).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._normalize import softmax


def attention(
    q: NDArray[Any],
    k: NDArray[Any],
    v: NDArray[Any],
    mask: NDArray[Any] | None = None,
    causal: bool = False,
    scale: float | None = None,
) -> NDArray[np.float64]:
    """The weights are the softmax of the scores. A query that sees no key gives zeros.

    >>> q, k, v = np.zeros((2, 1)), np.zeros((3, 1)), np.array([[10], [20], [60]])
    >>> attention(q, k, v, causal=True).round(6).tolist()
    [[15.0], [30.0]]
    """
    scores = attention_scores(q, k, mask, causal, scale)
    sees_nothing = (scores == -np.inf).all(axis=-1, keepdims=True)
    with np.errstate(all="ignore"):
        mixed = softmax(scores) @ _for_each_head(v, q)
    return np.where(sees_nothing, 0.0, mixed)


def attention_scores(
    q: NDArray[Any],
    k: NDArray[Any],
    mask: NDArray[Any] | None = None,
    causal: bool = False,
    scale: float | None = None,
) -> NDArray[np.float64]:
    """How well each key matches each query, or -inf where it is hidden from it.

    >>> attention_scores(np.ones((2, 1)), np.array([[3], [4]]), causal=True).tolist()
    [[3.0, -inf], [3.0, 4.0]]
    """
    queries, features = q.shape[-2:]
    keys = k.shape[-2]
    scale = max(features, 1) ** -0.5 if scale is None else scale
    with np.errstate(all="ignore"):
        scores = q.astype(np.float64) @ _for_each_head(k, q).swapaxes(-1, -2) * scale
        if mask is not None:
            bias = (
                np.where(mask, 0, -np.inf) if mask.dtype == bool else mask.astype(float)
            )
            scores = np.where(bias == -np.inf, -np.inf, scores + bias)
    if causal:  # the last query lines up with the last key
        scores = np.where(np.tri(queries, keys, keys - queries, bool), scores, -np.inf)
    return np.asarray(scores)


def _for_each_head(x: NDArray[Any], q: NDArray[Any]) -> NDArray[np.float64]:
    """Neighbouring heads of q share one head of the keys and the values."""
    if min(x.ndim, q.ndim) > 2 and x.shape[-3]:
        x = np.repeat(x, q.shape[-3] // x.shape[-3], axis=-3)
    return x.astype(np.float64)
