"""How each kind of GGUF block holds its numbers, and how to take them out.

A function here takes an array of records. It returns one byte for each element, and
for each group a scale and perhaps an offset. A value is `scale * stored + offset`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Bytes: TypeAlias = NDArray[Any]  # of uint8
Records: TypeAlias = NDArray[Any]


class Unpacked(NamedTuple):
    stored: Bytes  # a negative number is in two's complement
    scale: NDArray[Any]
    offset: NDArray[Any] | None = None


class Kind(NamedTuple):
    record: np.dtype[Any]  # one block, as it lies in the file
    block: int  # its elements
    group: int  # how many of them share a scale
    dtype: str  # of the Tensor that holds the stored numbers
    unpack: Callable[[Records], Unpacked]


def fields(data: Bytes, bits: int, run: int) -> Bytes:
    """Cut bytes into fields of so many bits. GGUF fills the lowest field of a whole run
    of bytes before it starts on the next, so that one shift of a vector frees a run.

    >>> fields(np.array([[0x20, 0x31, 0x64, 0x75]], np.uint8), bits=4, run=2).tolist()
    [[0, 1, 2, 3, 4, 5, 6, 7]]
    """
    runs = np.ascontiguousarray(data).view(f"V{run}")
    cut = np.empty((*runs.shape, 8 // bits), runs.dtype)
    for field in range(8 // bits):
        shifted = runs.view(np.uint8) >> field * bits & (1 << bits) - 1
        cut[..., field] = shifted.view(runs.dtype)
    return cut.view(np.uint8).reshape(len(data), data.shape[1] * 8 // bits)


def q8_0(blocks: Records) -> Unpacked:
    return Unpacked(blocks["codes"], blocks["scale"])


def q4_0(blocks: Records) -> Unpacked:
    return Unpacked(fields(blocks["codes"], 4, 16) - 8, blocks["scale"])


def q4_1(blocks: Records) -> Unpacked:
    return Unpacked(fields(blocks["codes"], 4, 16), blocks["scale"], blocks["min"])


def q5_0(blocks: Records) -> Unpacked:
    return Unpacked(_five_bits(blocks) - 16, blocks["scale"])


def q5_1(blocks: Records) -> Unpacked:
    return Unpacked(_five_bits(blocks), blocks["scale"], blocks["min"])


def _five_bits(blocks: Records) -> Bytes:
    high = np.unpackbits(blocks["high"], axis=1, bitorder="little")
    return np.asarray(fields(blocks["codes"], 4, 16) | high << 4)


def q4_k(blocks: Records) -> Unpacked:
    """Eight groups of 32, whose scales and minimums are quantized in their turn."""
    scales, mins = six_bit_pairs(blocks["groups"])
    scale = blocks["scale"].astype(np.float32)[:, None] * scales
    offset = -blocks["min"].astype(np.float32)[:, None] * mins
    return Unpacked(fields(blocks["codes"], 4, 32), scale, offset)


def six_bit_pairs(packed: Bytes) -> tuple[Bytes, Bytes]:
    """Eight scales and eight minimums in 12 bytes. The first four of each have a byte
    to themselves, whose two spare bits complete half a byte of one of the last four."""
    first, second, halves = packed[:, :4], packed[:, 4:8], packed[:, 8:]
    scales = np.hstack([first & 63, halves & 15 | first >> 6 << 4])
    mins = np.hstack([second & 63, halves >> 4 | second >> 6 << 4])
    return scales, mins


def q5_k(blocks: Records) -> Unpacked:
    low, scale, offset = q4_k(blocks)
    return Unpacked(low | fields(blocks["high"], 1, 32) << 4, scale, offset)


def q6_k(blocks: Records) -> Unpacked:
    """Sixteen groups of 16, each with a signed byte for its scale."""
    codes = fields(blocks["codes"], 4, 64) | fields(blocks["high"], 2, 32) << 4
    scale = blocks["scale"].astype(np.float32)[:, None] * blocks["groups"]
    return Unpacked(codes - 32, scale)


def mxfp4(blocks: Records) -> Unpacked:
    codes = fields(blocks["codes"], 4, 16)
    return Unpacked(codes * (codes != 8), blocks["scale"])  # 8 is -0, read as +0


def _record(**parts: Any) -> np.dtype[Any]:
    """Each part is of a type, or so many bytes."""
    return np.dtype(
        [(name, ("u1", x) if isinstance(x, int) else x) for name, x in parts.items()]
    )


_F16, _E8M0 = "<f2", ml_dtypes.float8_e8m0fnu
KINDS = {
    "Q4_0": Kind(_record(scale=_F16, codes=16), 32, 32, "s4", q4_0),
    "Q4_1": Kind(_record(scale=_F16, min=_F16, codes=16), 32, 32, "u4", q4_1),
    "Q5_0": Kind(_record(scale=_F16, high=4, codes=16), 32, 32, "s8", q5_0),
    "Q5_1": Kind(_record(scale=_F16, min=_F16, high=4, codes=16), 32, 32, "s8", q5_1),
    "Q8_0": Kind(_record(scale=_F16, codes=32), 32, 32, "s8", q8_0),
    "Q4_K": Kind(
        _record(scale=_F16, min=_F16, groups=12, codes=128), 256, 32, "u4", q4_k
    ),
    "Q5_K": Kind(
        _record(scale=_F16, min=_F16, groups=12, high=32, codes=128),
        256,
        32,
        "s8",
        q5_k,
    ),
    "Q6_K": Kind(
        _record(codes=128, high=64, groups=("i1", 16), scale=_F16), 256, 16, "s8", q6_k
    ),
    "MXFP4": Kind(_record(scale=_E8M0, codes=16), 32, 32, "f4_e2m1", mxfp4),
}
