"""Quantization: a value is scale * (stored - zero_point), plus an offset if there is
one. Each step rounds to f32."""

from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._convert import _is_integer, _limits, convert


def spread(
    table: NDArray[Any], shape: Sequence[int], block: Sequence[int | None]
) -> NDArray[Any]:
    """Give each element the entry of its block. None is a whole axis.

    >>> spread(np.array([[1, 10, 100]]), (2, 5), (None, 2))
    array([[  1,   1,  10,  10, 100],
           [  1,   1,  10,  10, 100]])
    """
    if 0 in shape:  # its other axes may be of any length
        return np.empty(shape, table.dtype)
    for axis, (size, step) in enumerate(zip(shape, block, strict=True)):
        if step is not None:
            table = table.take(np.arange(size) // step, axis)
    return np.broadcast_to(table, shape)


def dequantize(
    stored: NDArray[Any],
    scale: ArrayLike,
    zero_point: ArrayLike = 0,
    offset: ArrayLike | None = None,
) -> NDArray[np.float32]:
    """The values that stored numbers stand for.

    >>> dequantize(np.array([0, 100, 255], np.uint8), 0.5, 100).tolist()
    [-50.0, 0.0, 77.5]
    """
    with np.errstate(all="ignore"):
        scaled = (_f32(stored) - _f32(zero_point)) * _f32(scale)
        return np.asarray(scaled if offset is None else scaled + _f32(offset))


def quantize(
    x: NDArray[Any],
    dtype: DTypeLike,
    scale: ArrayLike,
    zero_point: ArrayLike = 0,
    convention: str = "onednn",
    saturate: bool = False,
    offset: ArrayLike | None = None,
) -> NDArray[Any]:
    """The numbers to store for `x`. The two conventions round at different points.

    >>> x = np.array([0.5, 1.5, 2.5], np.float32)
    >>> [quantize(x, np.int8, 1.0, 1, way).tolist() for way in ("onednn", "onnx")]
    [[2, 2, 4], [1, 3, 3]]
    """
    x, scale, dtype = _f32(x), _f32(scale), np.dtype(dtype)
    with np.errstate(all="ignore"):
        x = x if offset is None else x - _f32(offset)
        steps = x / scale if convention == "onnx" else x * (1 / scale)
        if _is_integer(dtype):
            whole = np.rint(steps) if convention == "onnx" else steps
            steps = whole + _f32(zero_point)
        elif saturate and dtype != np.float64:
            steps = np.clip(steps, -_largest(dtype), _largest(dtype))
    return convert(np.asarray(steps), dtype)


def find_scales(
    x: NDArray[Any],
    dtype: DTypeLike,
    block: Sequence[int | None],
    symmetric: bool = True,
    scale_dtype: DTypeLike = np.float32,
) -> tuple[NDArray[Any], NDArray[Any]]:
    """A scale and a zero point for each block, from its lowest and highest value.

    >>> scale, _ = find_scales(np.array([7, -3.5, 0, 0, 14]), ml_dtypes.int4, (2,))
    >>> scale.tolist()
    [1.0, 1.0, 2.0]
    """
    if not x.size:  # its other axes may be of any length
        pairs = zip(x.shape, block, strict=True)
        zeros = np.zeros([-(-n // step) if step else 1 for n, step in pairs])
        return scales_for_range(zeros, zeros, dtype, symmetric, scale_dtype)
    low = high = _f32(x)
    for axis, step in enumerate(block):
        if step is None:
            low = low.min(axis, keepdims=True)
            high = high.max(axis, keepdims=True)
        else:
            starts = np.arange(0, x.shape[axis], step)
            low = np.minimum.reduceat(low, starts, axis)
            high = np.maximum.reduceat(high, starts, axis)
    return scales_for_range(low, high, dtype, symmetric, scale_dtype)


def scales_for_range(
    low: ArrayLike,
    high: ArrayLike,
    dtype: DTypeLike,
    symmetric: bool = True,
    scale_dtype: DTypeLike = np.float32,
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Stretch the type's grid over a range, which is first widened to hold 0.

    A range that is not finite, or too wide for `scale_dtype`, gets a scale that is not
    finite. The zero points take a byte each, and are signed if the type is.

    >>> [x.item() for x in scales_for_range(-2.0, 5.5, ml_dtypes.uint4, False)]
    [0.5, 4]
    """
    dtype, scale_dtype = np.dtype(dtype), np.dtype(scale_dtype)
    low, high = np.minimum(_f32(low), 0), np.maximum(_f32(high), 0)
    top, bottom = _largest(dtype), _limits(dtype)[0] if _is_integer(dtype) else -1
    with np.errstate(all="ignore"):
        reach, steps = np.maximum(high, -low), top if symmetric else top - bottom
        scale: Any = (reach if symmetric else high - low) / steps
        scale = np.where(np.isinf(scale), high / steps - low / steps, scale)
        if symmetric and scale_dtype == ml_dtypes.float8_e8m0fnu:
            # The MX rule: the largest element gets the type's largest exponent.
            scale = _power_below(reach) / _power_below(top)
        scale = np.where(reach == 0, 1, np.maximum(scale, np.float32(2**-126)))
        scale = _narrow(scale, scale_dtype)
        shift = np.zeros_like(low) if symmetric else bottom - low / _f32(scale)
    zero_point = convert(np.asarray(shift), dtype if _is_integer(dtype) else np.int8)
    return scale, zero_point.astype(np.int8 if bottom else np.uint8)


def _narrow(scale: NDArray[np.float32], dtype: np.dtype[Any]) -> NDArray[Any]:
    """To nearest; but upwards where steps are so coarse that much would be clipped."""
    if dtype == ml_dtypes.float8_e8m0fnu:
        scale = np.where(_power_below(scale) < scale, 2, 1) * _power_below(scale)
    if dtype == np.float16:
        scale = np.where(scale < 2**-14, np.ceil(scale * 2**24) / 2**24, scale)
    return convert(np.asarray(scale), dtype)


def _power_below(x: ArrayLike) -> NDArray[np.float32]:
    """Keep only the exponent."""
    return np.asarray(_f32(x).view(np.int32) & 0x7F800000).view(np.float32)


def _largest(dtype: np.dtype[Any]) -> np.float32:
    info: Any = ml_dtypes.iinfo if _is_integer(dtype) else ml_dtypes.finfo
    return np.float32(info(dtype).max)


def _f32(x: ArrayLike) -> NDArray[np.float32]:
    return convert(np.asarray(x), np.float32)
