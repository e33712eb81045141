"""Conversion between types: where to round, and what to do with what does not fit."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray


def convert(x: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """Give each value its nearest neighbour in `dtype`; ties go to the even one.

    Integers saturate and take NaN as 0. Floats narrower than f32 are cast from f32, as
    ml_dtypes casts them, so their overflow is infinity, NaN or the largest value,
    whichever of these the type has first.

    >>> convert(np.array([0.5, 1.5, 2.5, -300, np.nan], np.float32), np.int8).tolist()
    [0, 2, 2, -128, 0]
    >>> convert(np.array([460, 470], np.float32), ml_dtypes.float8_e4m3fn).tolist()
    [448.0, nan]
    """
    dtype = np.dtype(dtype)
    if dtype == x.dtype:
        return x.copy()
    if _is_integer(x.dtype) and _is_integer(dtype):
        wide = np.uint64 if x.dtype == np.uint64 else np.int64
        return _saturate(x.astype(wide), dtype)
    with np.errstate(all="ignore"):  # overflow and NaN have defined results
        value = x.astype(np.float64 if np.float64 in (x.dtype, dtype) else np.float32)
        if dtype == np.bool_:
            return np.asarray(value != 0)
        if _is_integer(dtype):
            return _round(value.astype(np.float64), dtype)
        if dtype.itemsize < 4:
            value = value.astype(np.float32)
        return value.astype(dtype)


def _is_integer(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "iu" or dtype in (ml_dtypes.int4, ml_dtypes.uint4)


def _limits(dtype: np.dtype[Any]) -> tuple[int, int]:
    info = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
    return int(info.min), int(info.max)


def _saturate(x: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Clamp 64-bit integers to the range of `dtype`, with no float in between."""
    (low, high), (lowest, highest) = _limits(dtype), _limits(x.dtype)
    clamped = x.clip(max(low, lowest), min(high, highest))
    return np.asarray(clamped).astype(dtype)


def _round(x: NDArray[np.float64], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Round half to even, and saturate."""
    low, high = _limits(dtype)
    whole = np.where(np.isnan(x), 0, np.rint(x)).clip(min=float(low))
    # No float holds 2**63 - 1, so the top is found by comparing, not by clamping.
    too_large = whole >= float(high + 1)
    result = np.where(too_large, 0, whole).astype(dtype)
    result[too_large] = high
    return result
