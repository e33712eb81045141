"""What scales, zero points and the search for them must satisfy."""

import reprlib
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilebook.core import dlpack, dtypes
from tilebook.core.arguments import flag
from tilebook.core.granularity import Spelling, grid_of
from tilebook.core.layout import Shape

CONVENTIONS = ("onednn", "onnx")
SCALE_TYPES = ("f32", "f16", "bf16", "e8m0")
OFFSET_TYPES = ("f32", "f16", "bf16")
ZERO_POINT_TYPES = ("s32", "s8", "u8", "s4", "u4")


def checked_convention(convention: Any) -> str:
    if not isinstance(convention, str) or convention not in CONVENTIONS:
        error = ValueError if isinstance(convention, str) else TypeError
        raise error(f"convention={convention!r} is unknown. Pass 'onednn' or 'onnx'.")
    return convention


def checked_search(
    dtype: Any, symmetric: Any, scale_dtype: Any
) -> tuple[dtypes.DType, bool, dtypes.DType]:
    """The arguments that say how to find scales."""
    stored, scale = dtypes.resolve(dtype), dtypes.resolve(scale_dtype, "scale_dtype")
    name, narrow = dtypes.name(stored), "s8 u8 s4 u4 f8_e4m3 f8_e5m2 f4_e2m1"
    if name not in narrow.split():
        raise ValueError(
            f"dtype={name} is not a type to find scales for. Pass one of {narrow}, "
            "or give the scales as quant."
        )
    if dtypes.name(scale) not in SCALE_TYPES:
        raise ValueError(
            f"scale_dtype={dtypes.name(scale)} cannot hold scales. "
            f"Pass one of {' '.join(SCALE_TYPES)}."
        )
    symmetric = name[0] != "u" if symmetric is None else flag(symmetric, "symmetric")
    if name[0] == "f" and not symmetric:
        raise ValueError(
            f"symmetric=False needs a zero point, and the float type {name} takes "
            "none. Pass an integer dtype, or leave symmetric out."
        )
    return stored, symmetric, scale


def scale_overflow(scale_type: dtypes.DType) -> ValueError:
    return ValueError(
        f"a scale is too large for scale_dtype={dtypes.name(scale_type)}. "
        "Pass 'f32' or 'bf16'."
    )


def _numbers(values: Any, argument: str) -> NDArray[Any]:
    if isinstance(values, np.ndarray) and hasattr(values, "mask"):
        raise TypeError(
            f"{argument} would lose its mask. Pass {argument}.filled(value)."
        )
    # Arrays and Tensors convert themselves; PyTorch cannot, in bf16 or e8m0.
    if hasattr(values, "__dlpack__") and not hasattr(values, "__array_ufunc__"):
        values = dlpack.import_array(values)
    try:
        array = np.array(values, order="C")
    except ValueError:  # rows of different lengths
        array = np.array(None)
    if array.dtype not in dtypes.NAMES or array.dtype == np.bool_:
        shown = reprlib.repr(values)
        raise TypeError(f"{argument} must be a number or an array of them: {shown}.")
    return array


def _refuse(bad: Any, values: NDArray[Any], argument: str, why: str) -> None:
    if bad.any():
        at = tuple(map(int, np.unravel_index(np.argmax(bad), values.shape)))
        raise ValueError(f"{argument}{list(at) or ''} is {values[at]}, {why}")


def finite(values: Any, argument: str) -> NDArray[np.float32]:
    array = _numbers(values, argument)
    with np.errstate(all="ignore"):
        single = array.astype(np.float32, copy=False)
    _refuse(~np.isfinite(single), array, argument, "but it must be finite in f32.")
    return single


def checked_scale(scale: Any) -> NDArray[Any]:
    array = _numbers(scale, "scale")
    single = finite(array, "scale")
    return array if dtypes.name(array.dtype) in SCALE_TYPES else single


def checked_offset(offset: Any, scales: Shape) -> NDArray[Any]:
    """One for each scale, in the shape of the scales."""
    array = _numbers(offset, "offset")
    single = finite(array, "offset")
    array = array if dtypes.name(array.dtype) in OFFSET_TYPES else single
    if array.size == 1:
        return np.full(scales, array.ravel()[0])
    long, wanted = ([n for n in sizes if n > 1] for sizes in (array.shape, scales))
    if array.size != prod(scales) or (len(long) == len(wanted) and long != wanted):
        raise ValueError(
            f"offset has shape {array.shape}, but scale has shape {scales}. Pass one "
            "offset for each scale, in the same order, or a single one."
        )
    return array.reshape(scales)


def checked_zero_point(zero_point: Any) -> NDArray[Any]:
    array = _numbers(zero_point, "zero_point")
    if dtypes.name(array.dtype) in ZERO_POINT_TYPES:
        return array
    wide = array.astype(np.float64)
    whole = (wide == np.rint(wide)) & (wide >= -(2**31)) & (wide < 2**31)
    _refuse(~whole, array, "zero_point", "but it must be a whole number that fits s32.")
    return wide.astype(np.int32)


def check_zero_points(points: NDArray[Any], dtype: dtypes.DType) -> None:
    name = dtypes.name(dtype)
    low, high = dtypes.integer_range(name) or (0, 0)
    why = f"outside {name}, which holds {low} to {high}. Pass one in that range."
    if not high:
        why = f"but the float type {name} takes none. Pass 0, or an integer dtype."
    wide = points.astype(np.int64)
    _refuse((wide < low) | (wide > high), points, "zero_point", why)


def wrong_count(name: str, count: int, spelling: Spelling, shape: Shape) -> ValueError:
    block = spelling.block_in(shape)
    needed, noun = prod(grid_of(shape, block)), name.replace("_", " ")
    each = "index" if set(block) <= {1, None} else "block"
    message = f"{name} has {count} values, but "
    if str(spelling):
        message += f"{spelling} of shape {shape} needs {needed}, one for each {each}.\n"
        message += f"Pass {needed} {noun}s, or a single one."
    else:
        message += f"shape {shape} with no axis, block or mask needs 1.\n"
        message += "Say which elements each one covers, or pass a single one."
    if count in shape:
        axis = shape.index(count)
        hint = f"zero_point_mask={1 << axis}" if spelling.prefix else f"axis={axis}"
        message += f" If these {count} belong to axis {axis}, pass {hint}."
    return ValueError(message)
