"""Matrix products. Floats are summed in f64, so that the order cannot matter."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._convert import _is_integer


def matmul(a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
    """NumPy's product, as s32 if both sides are integers, and else as f32.

    >>> matmul(np.array([[250, 250]], np.uint8), np.array([[100], [100]], np.int8))
    array([[50000]], dtype=int32)
    """
    return brgemm([a], [b])


def brgemm(
    a_blocks: Sequence[NDArray[Any]], b_blocks: Sequence[NDArray[Any]]
) -> NDArray[Any]:
    """The sum of one or more products. It is rounded, or wraps at 32 bits, once.

    >>> brgemm([np.eye(2), np.eye(2)], [np.ones((2, 1)), np.ones((2, 1))]).tolist()
    [[2.0], [2.0]]
    """
    wide, narrow = _sum_types(a_blocks[0], b_blocks[0])
    with np.errstate(all="ignore"):
        pairs = zip(a_blocks, b_blocks, strict=True)
        total = sum(_product(a.astype(wide), b.astype(wide)) for a, b in pairs)
        return np.asarray(total).astype(narrow)


def scaled_matmul(
    a: NDArray[Any],
    b: NDArray[Any],
    a_scale: NDArray[np.float32],
    b_scale: NDArray[np.float32],
    starts: Sequence[int] = (0,),
    b_offset: NDArray[np.float32] | None = None,
) -> NDArray[np.float32]:
    """An integer product whose scales change along K, at each of `starts`.

    Zero points have been subtracted, and each element has been given its scale. The
    sum of a group is exact; the groups are scaled and added in f32, in order. An
    offset in `b` multiplies every `a` of its group alike, so it needs only their sum.
    NaN stands for a group that has no offset.

    >>> ones, scale = np.ones((1, 3), np.int8), np.array([[1, 1, 10]], np.float32)
    >>> scaled_matmul(ones, ones.T, scale, scale.T, starts=(0, 2)).tolist()
    [[102.0]]
    """
    total = matmul(a[..., :0], b[..., :0, :]).astype(np.float32)
    total *= -1 if a.shape[-1] else 1  # adding to -0 changes nothing, not even a sign
    for first, stop in pairwise([*starts, a.shape[-1]]):
        group = matmul(a[..., first:stop], b[..., first:stop, :]).astype(np.float32)
        with np.errstate(all="ignore"):
            total += group * a_scale[..., first, None] * b_scale[..., first, None, :]
            if b_offset is not None:
                of_a = a[..., first:stop].sum(-1, np.int32, keepdims=True)
                offset = b_offset[..., first, None, :]
                share = of_a.astype(np.float32) * a_scale[..., first, None] * offset
                np.add(total, share, out=total, where=~np.isnan(offset))
    return total


def _product(a: NDArray[Any], b: NDArray[Any]) -> Any:
    """NumPy is far quicker with f64, which holds every integer up to 2**53."""
    if a.dtype == np.int64:
        most = [int(np.abs(x).max(initial=0)) for x in (a, b)]
        if most[0] * most[1] * a.shape[-1] <= 2**53:
            return (a.astype(np.float64) @ b.astype(np.float64)).astype(np.int64)
    return a @ b


def _sum_types(a: NDArray[Any], b: NDArray[Any]) -> tuple[Any, Any]:
    """The type to sum in, and that of the result."""
    integer = _is_integer(a.dtype) and _is_integer(b.dtype)
    return (np.int64, np.int32) if integer else (np.float64, np.float32)
