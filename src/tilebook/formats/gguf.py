"""GGUF's Q8_0 and Q4_0: blocks of 32 numbers, each behind its f16 scale."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilebook.api.creation import asarray, from_buffer
from tilebook.api.quantize import dequantize
from tilebook.api.tensor import Tensor
from tilebook.core import dtypes
from tilebook.core.layout import Layout, Shape, checked_shape
from tilebook.core.quant import Quant

__all__ = ["decode", "encode"]

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]

_BLOCK = 32
_RECORDS = {
    "Q8_0": np.dtype([("scale", "<f2"), ("codes", "u1", _BLOCK)]),
    "Q4_0": np.dtype([("scale", "<f2"), ("codes", "u1", _BLOCK // 2)]),
}
_AT_ONCE = 2048  # blocks: few enough that the temporaries stay in cache


def encode(x: Any, kind: str) -> Bytes:
    """The bytes that ``gguf.quantize`` gives for these values.

    Args:
        x: A Tensor or an array of finite numbers, whose last axis is a multiple of 32.
            It is read as f32; a quantized Tensor gives its values.
        kind: ``"Q8_0"`` or ``"Q4_0"``, or that ``gguf.GGMLQuantizationType``.

    Returns:
        A uint8 array of the same shape, but for the last axis, which counts bytes.

    >>> encode(np.ones((4, 64), "f4"), "Q4_0").shape
    (4, 36)
    """
    kind, x = _checked_kind(kind), asarray(x)
    dtypes.check_conversion(x.dtype, np.dtype(np.float32))
    byte_shape = _byte_shape(x.shape, kind, "x has shape")
    values = np.asarray(x if x.quant is None else dequantize(x)).reshape(-1, _BLOCK)
    records = np.empty(len(values), _RECORDS[kind])
    rule = _q8_0 if kind == "Q8_0" else _q4_0
    with np.errstate(all="ignore"):
        for start in range(0, len(values), _AT_ONCE):
            part = slice(start, start + _AT_ONCE)
            found = rule(values[part].astype(np.float32, copy=False))
            records["scale"][part], records["codes"][part] = found
        if (bad := _first_bad_scale(records)) is not None:
            worst = int(np.abs(values[bad].astype(np.float32)).argmax())
            raise ValueError(
                f"x at {_index(bad * _BLOCK + worst, x.shape)} is "
                f"{values[bad, worst]!s}, and no f16 scale of {kind} fits that. "
                "Replace or clip it."
            )
    return records.view(np.uint8).reshape(byte_shape)


def decode(data: Any, shape: Sequence[int], kind: str) -> Tensor:
    """A quantized Tensor with the values that ``gguf.dequantize`` gives.

    It is an s8 or s4 copy, with an f16 scale for each 32 elements of the last axis.

    Args:
        data: The blocks, as bytes or a uint8 array.
        shape: The shape in elements and in NumPy's order. A GGUF file lists the axes
            the other way round.
        kind: As for :func:`encode`.

    >>> t = decode(encode(np.arange(-16, 16, dtype="f4"), "Q4_0"), (32,), "Q4_0")
    >>> np.asarray(t)[:5].tolist(), t.quant.scale.tolist()
    ([-8, -7, -7, -6, -6], [2.0])
    """
    kind, shape = _checked_kind(kind), checked_shape(shape)
    records = _checked_bytes(data, shape, kind).view(_RECORDS[kind])
    if (bad := _first_bad_scale(records)) is not None:
        raise ValueError(
            f"data has the scale {records['scale'][bad]} in block {bad}, which starts "
            f"at {_index(bad * _BLOCK, shape)}. Check that it is {kind} and undamaged."
        )
    block = (1,) * (len(shape) - 1) + (_BLOCK,)
    grid = (*shape[:-1], shape[-1] // _BLOCK)
    quant = Quant(records["scale"].reshape(grid), block=block)
    if kind == "Q8_0":
        return from_buffer(records["codes"].copy(), Layout(shape), "s8", quant)
    return from_buffer(_as_s4(records["codes"]), Layout(shape), "s4", quant)


def _q8_0(x: Floats) -> tuple[Floats, Bytes]:
    """The largest magnitude becomes 127, and ties go away from zero."""
    scale = np.abs(x).max(axis=1) / 127
    fraction, whole = np.modf(_steps(x, scale))
    codes = np.nan_to_num(whole + np.trunc(2 * fraction), posinf=0, neginf=0)
    return scale, codes.astype(np.int8).view(np.uint8)


def _q4_0(x: Floats) -> tuple[Floats, Bytes]:
    """The first value of largest magnitude becomes -8, and ties go up."""
    scale = x[np.arange(len(x)), np.abs(x).argmax(axis=1)] / -8
    biased = np.nan_to_num(_steps(x, scale) + 8.5, posinf=0, neginf=0)
    codes = biased.clip(0, 15).astype(np.uint8)
    return scale, codes[:, :16] | codes[:, 16:] << 4


def _steps(x: Floats, scale: Floats) -> Floats:
    """Not finite if 1/scale overflows. The f16 scale is then 0, and so are codes."""
    return x * np.where(scale == 0, 0, 1 / scale)[:, None]


def _as_s4(codes: Bytes) -> Bytes:
    """Q4_0 pairs element i with i + 16 and adds 8; s4 pairs neighbours."""
    even, odd = codes[:, 0::2], codes[:, 1::2]
    packed = np.empty(codes.shape, np.uint8)
    packed[:, :8] = even & 0x0F | odd << 4
    packed[:, 8:] = even >> 4 | odd & 0xF0
    packed ^= 0x88
    return packed


def _first_bad_scale(records: NDArray[Any]) -> int | None:
    finite = np.isfinite(records["scale"])
    return None if finite.all() else int(finite.argmin())


def _index(position: int, shape: Shape) -> Shape:
    return tuple(map(int, np.unravel_index(position, shape)))


def _checked_kind(kind: Any) -> str:
    name = getattr(kind, "name", kind)
    if isinstance(name, str) and name.upper() in _RECORDS:
        return name.upper()
    error = ValueError if isinstance(name, str) else TypeError
    raise error(f"kind={name!r} is not supported. Pass 'Q8_0' or 'Q4_0'.")


def _byte_shape(shape: Shape, kind: str, subject: str) -> Shape:
    if not shape or shape[-1] % _BLOCK:
        raise ValueError(
            f"{subject} {shape}, but {kind} needs a last axis that is a multiple of "
            f"{_BLOCK}. Pad it, or put another axis last."
        )
    if prod(filter(None, shape)) > 2**56:  # NumPy refuses even an empty one
        raise ValueError(f"{subject} {shape}, which is too large. Check its sizes.")
    return (*shape[:-1], shape[-1] // _BLOCK * _RECORDS[kind].itemsize)


def _checked_bytes(data: Any, shape: Shape, kind: str) -> Bytes:
    try:
        array = data if isinstance(data, np.ndarray) else np.asarray(memoryview(data))
    except (TypeError, ValueError):
        array = None
    if array is None or array.dtype != np.uint8:
        what = type(data).__name__ if array is None else f"an array of {array.dtype}"
        raise TypeError(f"data must be bytes or a uint8 array, not {what}.")
    wanted = _byte_shape(shape, kind, "shape is")
    if array.size != prod(wanted):
        raise ValueError(
            f"data has {array.size} bytes, but shape {shape} of {kind} needs "
            f"{prod(wanted)}. Check the kind, and pass the shape in elements."
        )
    # Both ways round take as many bytes, so only the rows of `data` show this slip.
    if array.shape != wanted and array.shape[:-1] == shape[:0:-1] != shape[:-1]:
        raise ValueError(
            f"data has shape {array.shape}, but shape {shape} of {kind} needs "
            f"{wanted}. A GGUF file lists the axes in reverse: pass {shape[::-1]}."
        )
    return np.ascontiguousarray(array).reshape(-1)
