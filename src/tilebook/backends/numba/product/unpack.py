"""Weights as they are stored, made into the dot's type in registers."""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir

from tilebook.backends.numba.intrinsics import opaque
from tilebook.backends.numba.product.dots import field
from tilebook.backends.numba.product.operands import Operands
from tilebook.core import dtypes
from tilebook.simd._emit import convert, vec
from tilebook.simd._emit.llvm import F32, I32, I64, prefetch
from tilebook.simd._emit.vec import Vec


def rows_of_b(x: Operands, step: Any) -> Iterator[tuple[Vec, ...]]:
    """For each word of a in one step: all strips of b."""
    builder, micro = x.builder, x.micro
    stride = x.given("b_stride")
    if micro.packed:  # a constant goes into each load's address for free
        bits = dtypes.bits(dtypes.BY_NAME[micro.factors[1].type])
        stride = I64(micro.width * micro.b_group * bits // 8)
    ahead = builder.mul(step, stride)
    starts = (x.address("b", 0, strip * micro.width) for strip in range(micro.strips))
    strips = [load_b(x, n, builder.add(at, ahead)) for n, at in enumerate(starts)]
    return zip(*strips, strict=True)


def load_b(x: Operands, strip: int, address: Any) -> Iterator[Vec]:
    """A strip's lanes for one step: one vector for each k that a dot takes."""
    builder, micro = x.builder, x.micro
    name, group, width = micro.factors[1].type, micro.b_group, micro.width
    bits = group * dtypes.bits(dtypes.BY_NAME[name])  # of one column
    if micro.prefetch:
        for line in range(0, width * bits // 8, 64):
            prefetch(builder, builder.add(address, I64(micro.prefetch + line)))
    words = x.load(address, bits, x.count("b"))
    if micro.dot.b == "s16" and name != "s16":
        return iter([words.regrouped(8).resize(16, signed=name == "s8").regrouped(32)])
    if micro.dot.b != "f32":
        return iter([words])
    centre = x.numbers("b_zero_point", 0, strip) if "b_zero_point" in x.roles else None
    if group == 8 and name in ("s4", "u4"):
        return (v.cast("bitcast", I32) for v in nibbles(words, name == "s4", centre))
    if group == 8:
        return (_e2m1(words << 28 - 4 * k) for k in range(group))
    values = (
        field(words.resize(32), name, k, group, bits // group)
        if group > 1
        else convert.to_f32(words, name)
        for k in range(group)
    )
    return ((v - centre if centre else v).cast("bitcast", I32) for v in values)


def load_columns(x: Operands, k: Any) -> Iterator[Vec]:
    """For each column, a register of depth from `k` on, as f32."""
    builder, name, lanes = x.builder, x.micro.factors[1].type, x.micro.step
    bits = dtypes.bits(dtypes.BY_NAME[name])
    at = builder.mul(k, I64(bits // 8)) if bits > 4 else builder.lshr(k, I64(1))
    for column in range(x.micro.width):
        start = x.address("b", 0, column)
        b = convert.to_f32(vec.load(builder, builder.add(start, at), bits, lanes), name)
        if "b_zero_point" in x.roles:
            b -= x.numbers("b_zero_point", 0, 0).pick([column] * lanes)
        yield b


def _e2m1(top: Vec) -> Vec:
    """The f32 bits of each lane's top nibble. Under the exponent of 0.5, the codes from
    2 on read as their values. The two below read as 0.5 and 0.75: 2v - 1 mends them."""
    size = ((top >> 6 & 7 << 22) + (126 << 23)).cast("bitcast", F32)
    return size.mul_add(2, -1).at_most(size).cast("bitcast", I32) | top & -(1 << 31)


def nibbles(words: Vec, signed: bool, zero_point: Vec | None) -> Iterator[Vec]:
    """The eight four-bit integers of each lane, as f32, in two instructions each.

    Left where it lies in the fraction of an f32, under the exponent that makes its
    last bit worth 1, a nibble n reads as a power of two plus n. With all bits of the
    exponent set, one mask picks both; then the power of two is subtracted.
    """
    builder = words.builder
    with builder.goto_entry_block():  # LLVM would fold it into each mask, at a cost
        ones = opaque(builder, I32(0x7F800000))
    exponent = Vec(builder, builder.bitcast(ones, ir.VectorType(I32, 1)))
    if signed:
        words ^= -0x77777778  # 0x88888888, which adds 8 to each
    for half in (words, words >> 16):
        half |= exponent.pick([0] * words.lanes)
        for place in range(0, 16, 4):
            value = (half & (15 << place | 127 + 23 - place << 23)).cast("bitcast", F32)
            offset = value.like(2.0 ** (23 - place) + 8 * signed)
            yield value - (offset + zero_point if zero_point else offset)
