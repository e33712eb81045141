"""Factors as they are stored, made into the dot's type in registers."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from tilebook.backends.numba.intrinsics import opaque, read
from tilebook.backends.numba.operations import operation
from tilebook.backends.numba.product.operands import bits_of, load_columns
from tilebook.backends.numba.product.shape import Lines, Shape
from tilebook.backends.numba.product.sums import Sums
from tilebook.simd._emit import convert, vec
from tilebook.simd._emit.llvm import F32, I32, I64, prefetch
from tilebook.simd._emit.vec import Variable, Vec
from tilebook.simd._rules import Kind


@operation()
def load_b(
    builder: Any, shape: Shape, row: list[Variable], b: Lines, step: Any, word: Any
) -> None:
    """Fill `row` with the k of one step that one lane of a meets, its `word`."""
    name, width = shape.b_type, shape.width
    bits = shape.b_group * bits_of(name)  # of one column
    for strip in range(shape.strips):
        address = builder.add(
            read(builder, b.starts, strip), builder.mul(step, b.stride)
        )
        for line in range(0, width * bits // 8 if shape.prefetch else 0, 64):
            prefetch(builder, builder.add(address, I64(shape.prefetch + line)), cache=1)
        count = b.columns if shape.masked else None
        v = load_columns(builder, address, bits, width, count)
        if shape.dot.b == "s16" and name != "s16":
            v = v.regrouped(8).resize(16, signed=name == "s8").regrouped(32)
        elif shape.dot.b == "f32":
            k = vec.splat(builder, builder.trunc(word, I32), width)
            centre = _zero_points(builder, shape, b, strip)
            v = _element(v, name, shape.b_group, k, centre).cast("bitcast", I32)
        Sums(row, shape.strips, width).set(0, strip, v)


def _zero_points(builder: Any, shape: Shape, b: Lines, strip: int) -> Vec | None:
    if not shape.has_zero_points:
        return None
    strips = builder.bitcast(
        b.zero_points, ir.VectorType(F32, shape.width).as_pointer()
    )
    return Vec(builder, builder.load(builder.gep(strips, [I64(strip)]), align=4))


def _element(lanes: Vec, name: str, group: int, k: Vec, zero_point: Vec | None) -> Vec:
    """Element k of the `group` in each lane, as f32, less its zero point."""
    bits = bits_of(name)
    if group == 8 and name in ("s4", "u4"):
        return _nibble(lanes, k, name == "s4", zero_point)
    if group == 8:
        return _e2m1(lanes << k * -4 + 28)
    if group == 1:
        v = convert.to_f32(lanes, name)
    elif name[0] == "s":
        top = lanes.resize(32) << k * -bits + (32 - bits)
        v = top.shift_right_signed(32 - bits).cast("sitofp", F32)
    else:
        low = lanes.resize(32) >> k * bits & (1 << bits) - 1
        is_integer = name[0] == "u"
        v = (
            low.cast("sitofp", F32)
            if is_integer
            else convert.to_f32(low.resize(max(bits, 8)), name)
        )
    return v - zero_point if zero_point else v


def _e2m1(top: Vec) -> Vec:
    """The value of each lane's top nibble. Under the exponent of 0.5, the codes from 2
    on read as their values. The two below read as 0.5 and 0.75: 2v - 1 mends them."""
    size = ((top >> 6 & 7 << 22) + (126 << 23)).cast("bitcast", F32)
    bits = size.mul_add(2, -1).at_most(size).cast("bitcast", I32) | top & -(1 << 31)
    return bits.cast("bitcast", F32)


def _nibble(lanes: Vec, k: Vec, signed: bool, zero_point: Vec | None) -> Vec:
    """One of the eight four-bit integers of each lane, as f32, in two instructions.

    Left where it lies in the fraction of an f32, under the exponent that makes its
    last bit worth 1, a nibble n reads as a power of two plus n. With all bits of the
    exponent set, one mask picks both; then the power of two is subtracted.
    """
    builder = lanes.builder
    # LLVM would fold a constant into each mask, at a cost.
    ones = opaque(builder, I32(0x7F800000))
    if signed:
        lanes ^= -0x77777778  # 0x88888888, which adds 8 to each
    half = lanes >> (k & 4) * 4 | vec.splat(builder, ones, lanes.lanes)
    place = (k & 3) * 4
    power = k.like(127 + 23) - place << 23
    value = (half & (k.like(15) << place | power)).cast("bitcast", F32)
    offset = power.cast("bitcast", F32) + 8 * signed
    return value - (offset + zero_point if zero_point else offset)


def _lanes(shape: Shape) -> Kind:
    return Kind("s32", shape.dot.lanes)


@operation(_lanes)
def load_a_channels(
    builder: Any, shape: Shape, a: Lines, row: Any, vector: Any, tap: Any
) -> Vec:
    """One register of a depthwise row, with a channel in each lane. Such an a has an
    address for each strip of each row."""
    first = builder.mul(row, I64(shape.strips))
    a = a._replace(starts=builder.gep(a.starts, [first]))
    return _channels(builder, shape, a, shape.a_type, vector, tap, shape.prefetch)


@operation(_lanes)
def load_b_channels(builder: Any, shape: Shape, b: Lines, vector: Any, tap: Any) -> Vec:
    v, group = (
        _channels(builder, shape, b, shape.b_type, vector, tap, 0),
        shape.dot.group,
    )
    # If a lane takes several products, only the first is wanted.
    return v & (1 << 32 // group) - 1 if group > 1 else v


def _channels(
    builder: Any, shape: Shape, x: Lines, name: str, vector: Any, tap: Any, ahead: int
) -> Vec:
    bits, lanes = bits_of(name), shape.dot.lanes
    per_strip = I64(shape.width // lanes)
    start = builder.load(builder.gep(x.starts, [builder.udiv(vector, per_strip)]))
    strip = builder.add(start, builder.mul(tap, x.stride))
    if ahead:
        with builder.if_then(cgutils.is_null(builder, builder.urem(vector, per_strip))):
            prefetch(builder, builder.add(strip, I64(ahead)), cache=1)
    within = builder.mul(builder.urem(vector, per_strip), I64(lanes * bits // 8))
    count = x.columns if shape.masked else None
    v = load_columns(builder, builder.add(strip, within), bits, lanes, count)
    widen = convert.to_f32 if shape.dot.sum == "f32" else convert.to_s32
    return widen(v, name).cast("bitcast", I32)


def _floats(shape: Shape) -> Kind:
    return Kind("f32", shape.dot.lanes)


@operation(_floats)
def load_row(builder: Any, shape: Shape, address: Any) -> Vec:
    return vec.load(builder, address, 32, shape.dot.lanes).cast("bitcast", F32)


@operation(_floats)
def load_column(builder: Any, shape: Shape, b: Lines, column: Any, k: Any) -> Vec:
    """A register of depth from `k` on. Such a b has an address for each column."""
    bits, lanes = bits_of(shape.b_type), shape.dot.lanes
    at = builder.mul(k, I64(bits // 8)) if bits > 4 else builder.lshr(k, I64(1))
    address = builder.add(builder.load(builder.gep(b.starts, [column])), at)
    v = convert.to_f32(vec.load(builder, address, bits, lanes), shape.b_type)
    if centres := _zero_points(builder, shape, b, 0):
        v -= vec.splat(builder, builder.extract_element(centres.value, column), lanes)
    return v
