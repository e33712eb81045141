"""Reductions: many elements become one."""

from math import prod
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import NDArray

Axes: TypeAlias = int | tuple[int, ...]


def reduce(
    op: str,
    x: NDArray[Any],
    axis: Axes | None = None,
    keepdims: bool = False,
    p: float = 2.0,
    eps: float = 0.0,
) -> NDArray[Any]:
    """Combine the elements along some axes, by default all of them.

    "max" and "min" keep the type. They give NaN if any element is NaN, and take -0 to
    be below 0. A "sum" of integers is exact, and wraps to int32. All the rest is in
    float64, which a kernel can only approach.

    >>> x = np.array([[3, -4], [1, 0]], np.int8)
    >>> reduce("sum", x, axis=1)
    array([-1,  1], dtype=int32)
    >>> reduce("norm_lp_sum", x, axis=1)
    array([5., 1.])
    >>> reduce("max", np.array([[-0.0, 0.0], [np.nan, 1]]), axis=1).tolist()
    [0.0, nan]
    """
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    with np.errstate(all="ignore"):  # overflow and NaN have defined results
        y = np.asarray(_reduced(op, x, axes, p, eps))
    return y if keepdims else y.squeeze(axes)


def _reduced(
    op: str, x: NDArray[Any], axes: tuple[int, ...], p: float, eps: float
) -> Any:
    along: dict[str, Any] = {"axis": axes, "keepdims": True}
    if op == "sum" and np.can_cast(x.dtype, np.int64):
        return np.asarray(x.astype(np.int64).sum(**along)).astype(np.int32)
    v = x.astype(np.float64)
    match op:
        case "max":
            return _largest(v, along).astype(x.dtype)
        case "min":
            return (-_largest(-v, along)).astype(x.dtype)
        case "sum":
            return v.sum(**along)
        case "mean":
            return v.sum(**along) / prod(x.shape[axis] for axis in axes)
        case "mul":
            return v.prod(**along)
    # The four Lp norms: eps is added or is a floor, and the root is taken or not.
    powers = (np.abs(v) ** p).sum(**along)
    guarded = powers + eps if op.endswith("sum") else np.maximum(powers, eps)
    return guarded if "power_p" in op else guarded ** (1 / p)


def _largest(v: NDArray[np.float64], along: dict[str, Any]) -> Any:
    """np.max may return either of 0 and -0, depending on their order."""
    largest = v.max(**along)
    return np.where(np.signbit(v).all(**along), largest, np.abs(largest))
