"""Binary operations, and the sum post-op. Both work in f32, whatever they are given."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

_OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    # np.minimum may return either of 0 and -0, depending on the CPU.
    "min": lambda a, b: np.where((a < b) | np.isnan(a), a, b),
    "max": lambda a, b: np.where((a > b) | np.isnan(a), a, b),
    "ge": np.greater_equal,
    "gt": np.greater,
    "le": np.less_equal,
    "lt": np.less,
    "eq": np.equal,
    "ne": np.not_equal,
    "prelu": lambda a, b: np.where(a > 0, a, a * b),
}


def binary(op: str, a: ArrayLike, b: ArrayLike) -> NDArray[np.float32]:
    """Broadcast `a` and `b` against each other, and combine them in f32.

    A comparison gives 1 or 0, and only "ne" holds for NaN. "min" and "max" give NaN if
    either side is NaN, and `b` if the two compare equal.

    >>> binary("add", [[1, 2], [3, 4]], [[10], [20]]).tolist()
    [[11.0, 12.0], [23.0, 24.0]]
    >>> binary("max", [np.nan, 1, 0.0], [1, np.nan, -0.0]).tolist()
    [nan, nan, -0.0]
    """
    with np.errstate(all="ignore"):  # overflow and NaN have defined results
        a, b = np.asarray(a, np.float32), np.asarray(b, np.float32)
        return np.asarray(_OPERATIONS[op](a, b), np.float32)


def sum_post_op(
    v: ArrayLike, old: ArrayLike, scale: float = 1.0, zero_point: float = 0
) -> NDArray[np.float32]:
    """Add what the destination held, in three steps that each round to f32.

    With a scale of 0 the old values are not read, so they may be anything.

    >>> sum_post_op([1, 2], np.array([13, 23], np.uint8), 0.5, zero_point=3).tolist()
    [6.0, 12.0]
    >>> sum_post_op([1, 2], [np.nan, np.inf], scale=0).tolist()
    [1.0, 2.0]
    """
    with np.errstate(all="ignore"):
        if np.float32(scale) == 0:
            return np.array(v, np.float32)
    return binary("add", v, binary("mul", scale, binary("sub", old, zero_point)))
