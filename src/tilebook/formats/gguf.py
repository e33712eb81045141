"""The tensors of a GGUF file: from their bytes to Tensors, and for two kinds back."""

from collections.abc import Collection, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilebook.api.creation import asarray, from_buffer
from tilebook.api.quantize import dequantize
from tilebook.api.tensor import Tensor
from tilebook.core import dtypes
from tilebook.core.granularity import Spelling
from tilebook.core.layout import Layout, Shape, checked_shape
from tilebook.core.quant import trusted
from tilebook.formats.gguf_blocks import KINDS, Kind, Records

__all__ = ["decode", "encode"]

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]

_FLOATS = {"F32": "f32", "F16": "f16", "BF16": "bf16"}
_BLOCK = 32  # of both kinds that `encode` writes
_AT_ONCE = 2**16  # elements: few enough that the temporaries stay in cache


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
    kind, x = _checked_kind(kind, ("Q8_0", "Q4_0")), asarray(x)
    dtypes.check_conversion(x.dtype, np.dtype(np.float32))
    byte_shape = _byte_shape(x.shape, kind, "x has shape")
    values = np.asarray(x if x.quant is None else dequantize(x)).reshape(-1, _BLOCK)
    records = np.empty(len(values), KINDS[kind].record)
    rule = _q8_0 if kind == "Q8_0" else _q4_0
    with np.errstate(all="ignore"):
        for part in _parts(len(values), _BLOCK):
            found = rule(values[part].astype(np.float32, copy=False))
            records["scale"][part], records["codes"][part] = found
        if (bad := _first_not_finite(records["scale"])) is not None:
            worst = int(np.abs(values[bad].astype(np.float32)).argmax())
            raise ValueError(
                f"x at {_index(bad * _BLOCK + worst, x.shape)} is "
                f"{values[bad, worst]!s}, and no f16 scale of {kind} fits that. "
                "Replace or clip it."
            )
    return records.view(np.uint8).reshape(byte_shape)


def decode(data: Any, shape: Sequence[int], kind: str) -> Tensor:
    """A Tensor with the values that ``gguf.dequantize`` gives.

    It is a copy. Quantized numbers stay quantized, at eight bits or four, in groups
    along the last axis.

    Args:
        data: The blocks, as bytes or a uint8 array. F32, F16 and BF16 may be an array
            of that type too. So the ``data`` of a ``gguf.GGUFReader``'s tensor will do.
        shape: The shape in elements and in NumPy's order. A GGUF file lists the axes
            the other way round.
        kind: F32, F16, BF16, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q4_K, Q5_K, Q6_K or MXFP4,
            as a name or as a ``gguf.GGMLQuantizationType``.

    >>> t = decode(encode(np.arange(-16, 16, dtype="f4"), "Q4_0"), (32,), "Q4_0")
    >>> np.asarray(t)[:5].tolist(), t.quant.scale.tolist()
    ([-8, -7, -7, -6, -6], [2.0])
    """
    kind, shape = _checked_kind(kind, [*_FLOATS, *KINDS]), checked_shape(shape)
    raw = _checked_bytes(data, shape, kind)
    if kind in _FLOATS:
        return from_buffer(raw.copy(), Layout(shape), _FLOATS[kind])
    records, dtype = raw.view(KINDS[kind].record), KINDS[kind].dtype
    _check_scales(records, shape, kind)
    stored, *tables = _unpacked(records, KINDS[kind])
    group = KINDS[kind].group
    scale, *offset = (x.reshape(*shape[:-1], shape[-1] // group) for x in tables)
    # The constructor would copy the tables, which are up to a third of the bytes.
    groups = Spelling(block=(1,) * (len(shape) - 1) + (group,))
    values = scale, np.zeros((), np.int32)
    quant = trusted(values, (groups, groups), "onednn", False, *offset)
    return from_buffer(stored, Layout(shape), dtype, quant)


def _unpacked(records: Records, kind: Kind) -> list[NDArray[Any]]:
    """The Tensor's bytes, its scales and any offsets, filled in a part at a time."""

    def unpack(part: Records) -> list[NDArray[Any]]:
        stored, scale, offset = kind.unpack(part)
        stored = stored if kind.dtype == "s8" else _in_pairs(stored)
        return [stored, scale] if offset is None else [stored, scale, offset]

    wholes = [
        np.empty((len(records), *x.shape[1:]), x.dtype) for x in unpack(records[:0])
    ]
    for part in _parts(len(records), kind.block):
        for whole, found in zip(wholes, unpack(records[part]), strict=True):
            whole[part] = found
    return wholes


def _parts(blocks: int, block: int) -> list[slice]:
    step = _AT_ONCE // block
    return [slice(start, start + step) for start in range(0, blocks, step)]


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


def _in_pairs(numbers: Bytes) -> Bytes:
    """A Tensor keeps two neighbours in a byte, the first in the low half."""
    pairs = numbers.view("<u2") & 0x0F0F
    return np.asarray(pairs | pairs >> 4, np.uint8)


def _check_scales(records: Records, shape: Shape, kind: str) -> None:
    for part, noun in (("scale", "scale"), ("min", "minimum")):
        if part not in (records.dtype.names or ()):
            continue
        if (bad := _first_not_finite(records[part])) is not None:
            raise ValueError(
                f"data has the {noun} {records[part][bad]} in block {bad}, which "
                f"starts at {_index(bad * KINDS[kind].block, shape)}. Check that it "
                f"is {kind} and undamaged."
            )


def _first_not_finite(values: NDArray[Any]) -> int | None:
    finite = np.isfinite(values)
    return None if finite.all() else int(finite.argmin())


def _index(position: int, shape: Shape) -> Shape:
    return tuple(map(int, np.unravel_index(position, shape)))


def _checked_kind(kind: Any, known: Collection[str]) -> str:
    name = getattr(kind, "name", kind)
    if isinstance(name, str) and name.upper() in known:
        return name.upper()
    error = ValueError if isinstance(name, str) else TypeError
    raise error(f"kind={name!r} is not supported. Pass one of {' '.join(known)}.")


def _byte_shape(shape: Shape, kind: str, subject: str) -> Shape:
    if kind in _FLOATS:
        record, block, shape = dtypes.BY_NAME[_FLOATS[kind]], 1, shape or (1,)
    else:
        record, block = KINDS[kind].record, KINDS[kind].block
    if not shape or shape[-1] % block:
        raise ValueError(
            f"{subject} {shape}, but {kind} needs a last axis that is a multiple of "
            f"{block}. Pad it, or put another axis last."
        )
    if prod(filter(None, shape)) > 2**56:  # NumPy refuses even an empty one
        raise ValueError(f"{subject} {shape}, which is too large. Check its sizes.")
    return (*shape[:-1], shape[-1] // block * record.itemsize)


def _checked_bytes(data: Any, shape: Shape, kind: str) -> Bytes:
    try:
        array = data if isinstance(data, np.ndarray) else np.asarray(memoryview(data))
    except (TypeError, ValueError):
        array = None
    own = dtypes.BY_NAME[_FLOATS.get(kind, "u8")]
    if array is None or array.dtype not in (np.uint8, own):
        what = type(data).__name__ if array is None else f"an array of {array.dtype}"
        types = "uint8" + f" or {own}" * (kind in _FLOATS)
        raise TypeError(f"data must be bytes or a {types} array, not {what}.")
    wanted = _byte_shape(shape, kind, "shape is")
    if array.nbytes != prod(wanted):
        raise ValueError(
            f"data has {array.nbytes} bytes, but shape {shape} of {kind} needs "
            f"{prod(wanted)}. Check the kind, and pass the shape in elements."
        )
    # Both ways round take as many bytes, so only the rows of `data` show this slip.
    if array.shape[:-1] == shape[:0:-1] != shape[:-1]:
        raise ValueError(
            f"data has shape {array.shape}, but shape {shape} of {kind} needs "
            f"{(*shape[:-1], wanted[-1] // array.itemsize)}. A GGUF file lists the "
            f"axes in reverse: pass {shape[::-1]}."
        )
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)
