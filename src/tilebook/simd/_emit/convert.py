"""Conversions in registers: each type has one way up to f32, and one way down."""

from typing import NamedTuple

from llvmlite import ir

from tilebook.core import dtypes
from tilebook.simd._emit import isa
from tilebook.simd._emit.llvm import F32, F64, I32, I64
from tilebook.simd._emit.vec import Vec

_FLOATS = {"f32": F32, "f64": F64}
_NAN, _INFINITY = 0x7FC00000, 0x7F800000


class Minifloat(NamedTuple):
    """A sign, an exponent and a fraction. The codes are those of the magnitude."""

    exponent: int
    fraction: int
    largest: int
    overflow: int  # what anything larger becomes: infinity, NaN or the largest itself
    nan: int | None

    @property
    def bias(self) -> int:
        return (1 << self.exponent - 1) - 1

    @property
    def sign_at(self) -> int:
        return self.exponent + self.fraction


_MINIFLOATS = {
    "f16": Minifloat(5, 10, largest=0x7BFF, overflow=0x7C00, nan=0x7E00),
    "f8_e5m2": Minifloat(5, 2, largest=0x7B, overflow=0x7C, nan=0x7E),
    "f8_e4m3": Minifloat(4, 3, largest=0x7E, overflow=0x7F, nan=0x7F),
    "f4_e2m1": Minifloat(2, 1, largest=7, overflow=7, nan=None),
}


def to_f32(words: Vec, name: str) -> Vec:
    x = typed(words, name)
    if name == "f64":
        return _round(x, name, "f32")
    return x if name == "f32" else _widen(x, name, "f32")


def from_f32(x: Vec, name: str) -> Vec:
    """The words of a type of up to 32 bits, perhaps in wider lanes."""
    return x.cast("bitcast", I32) if name == "f32" else _round(x, "f32", name)


def between(x: Vec, name: str, to: str) -> Vec:
    """Between types of 8 to 32 bits, in lanes of just that width."""
    if name == to:
        return x
    if dtypes.integer_range(name) and dtypes.integer_range(to):
        return _clamp(x, name, to)
    x = x if name == "f32" else _widen(x, name, "f32")
    if to == "f32":
        return x
    return _round(x, "f32", to).resize(dtypes.bits(dtypes.BY_NAME[to]))


def to_s32(words: Vec, name: str) -> Vec:
    return typed(words, name).resize(32, signed=name[0] == "s")


def typed(words: Vec, name: str) -> Vec:
    """Loaded words as the conversions take them. Narrow floats stay as their bits."""
    if name in _FLOATS:
        return words.cast("bitcast", _FLOATS[name])
    if name == "s4":
        return (words << 4).shift_right_signed(4)
    return _nonzero(words, name, name) if name == "bool" else words


def _widen(x: Vec, name: str, to: str) -> Vec:
    if name == "f32":
        return x.cast("fpext", F64)
    if dtypes.integer_range(name):
        return x.cast("sitofp" if name[0] == "s" else "uitofp", _FLOATS[to])
    if name == "f16" and isa.HALF_FLOATS:
        return x.cast("bitcast", ir.HalfType()).cast("fpext", F32)
    if name in _MINIFLOATS and isa.HALF_FLOATS:
        return _by_way_of_f16(x.resize(16), _MINIFLOATS[name])
    x = x.resize(32)
    if name == "bf16":
        bits = x << 16
    elif name == "e8m0":  # only an exponent; the smallest is an f32 subnormal
        bits = (x << 23).where(x.equals(0), 1 << 22).where(x.equals(255), _NAN)
    else:
        bits = _from_minifloat(x, _MINIFLOATS[name])
    return bits.cast("bitcast", F32)


def _by_way_of_f16(code: Vec, kind: Minifloat) -> Vec:
    """Lined up with the fields of an f16, the bits are off only by the two biases."""
    size = code & (1 << kind.sign_at) - 1
    half = size << 10 - kind.fraction | code >> kind.sign_at << 15
    if kind.overflow == kind.nan:
        half = half.where(size.equals(kind.nan), half | 0x7E00)
    return _widen(half, "f16", "f32") * 2.0 ** (15 - kind.bias)


def _from_minifloat(code: Vec, kind: Minifloat) -> Vec:
    size = code & (1 << kind.sign_at) - 1
    normal = (size << 23 - kind.fraction) + (127 - kind.bias << 23)
    subnormal = size.cast("sitofp", F32) * 2.0 ** (1 - kind.bias - kind.fraction)
    bits = normal.where(size < 1 << kind.fraction, subnormal.cast("bitcast", I32))
    bits = bits.where(size > kind.largest, _NAN)
    if kind.overflow not in (kind.largest, kind.nan):
        bits = bits.where(size.equals(kind.overflow), _INFINITY)
    return bits | code >> kind.sign_at << 31


def _round(x: Vec, name: str, to: str) -> Vec:
    if limits := dtypes.integer_range(to):
        return _to_integer(x, *limits)
    if to == "f32":
        return x.cast("fptrunc", F32)
    if to == "f16" and isa.HALF_FLOATS:
        return x.cast("fptrunc", ir.HalfType()).cast("bitcast", ir.IntType(16))
    bits = x.cast("bitcast", I32)
    if to == "bf16":  # rounding could carry a NaN's payload into infinity
        return _drop_bits(bits, 16).where(x.is_nan(), 0x7FC0)
    if to == "e8m0":  # ties go up; there is no sign, zero or infinity
        code = (bits + (1 << 22) >> 23).at_most(255)
        return code.where(bits < 3 << 21, 0).where(bits < 1, 255)  # subnormals
    return _to_e2m1(x) if to == "f4_e2m1" else _to_minifloat(x, _MINIFLOATS[to])


def _drop_bits(bits: Vec, count: int) -> Vec:
    """Shift right, to nearest: add just under a half, and 1 more if that leaves odd."""
    return bits + (1 << count - 1) - 1 + (bits >> count & 1) >> count


def _to_minifloat(x: Vec, kind: Minifloat) -> Vec:
    size, sign = x.apply("fabs"), x.cast("bitcast", I32) >> 31
    bits = size.cast("bitcast", I32)
    normal = _drop_bits(bits - (127 - kind.bias << 23), 23 - kind.fraction)
    # Adding a number whose last bit is worth one subnormal lets the adder round.
    exponent = 24 - kind.bias - kind.fraction
    subnormal = (size + 2.0**exponent).cast("bitcast", I32) - (127 + exponent << 23)
    code = normal.where(size < 2.0 ** (1 - kind.bias), subnormal).at_most(kind.overflow)
    return code.where(x.is_nan(), kind.nan) | sign << kind.sign_at


def _to_e2m1(x: Vec) -> Vec:
    """The codes of 0, 0.5, 1, 1.5, 2, 3, 4 and 6 lie on three lines, and the lowest is
    the right one. Adding 2**23 rounds each, and leaves the code in the last bits."""
    size, code = x.apply("fabs"), x.like(2**23 + 7)
    for slope, start in ((2, 0), (1, 2), (0.5, 4)):  # the products are exact
        code = size.mul_add(slope, 2**23 + start).at_most(code)
    bits = code.cast("bitcast", I32) | x.cast("bitcast", I32) >> 28 & 8
    # For NaN, ml_dtypes gives the zero of the other sign. So far its code is 7.
    return (bits ^ x.is_nan().resize(32, signed=True)) & 15


def _to_integer(x: Vec, low: int, high: int) -> Vec:
    if low or not isa.X86:  # Arm's maximum lets a signalling NaN through
        x = x.where(x.is_nan(), 0)
    x = x.at_least(low or -0.25)  # as good as 0, for which LLVM takes two instructions
    if high < 1 << 16:
        whole = x.at_most(high).apply("rint").cast("fptosi", I32)
        if high < 16:
            low, high = (-128, 127) if low else (0, 255)
        return whole.at_least(low).at_most(high)  # no change, but LLVM then uses packs
    # The largest 32 and 64-bit integers are not floats, so they are put in afterwards.
    x = x.apply("rint")
    over, element = x >= high + 1, I32 if high < 1 << 32 else I64
    return (
        x.where(over, 0).cast("fptosi" if low else "fptoui", element).where(over, high)
    )


def _clamp(x: Vec, name: str, to: str) -> Vec:
    own, wanted = dtypes.integer_range(name), dtypes.integer_range(to)
    assert own is not None
    assert wanted is not None
    if own[0] < wanted[0]:
        x = x.at_least(wanted[0])
    if own[1] > wanted[1]:
        compare = "icmp_signed" if own[0] else "icmp_unsigned"
        x = x.where(x.emit(compare, ">", x.value, x.like(wanted[1]).value), wanted[1])
    return x.resize(max(dtypes.bits(dtypes.BY_NAME[to]), 8), signed=own[0] < 0)


def _nonzero(x: Vec, name: str, to: str) -> Vec:
    return x.equals(0).resize(8) ^ 1


# Each takes a vector, its type and the type wanted.
CONVERSIONS = {"widen": _widen, "round": _round, "clamp": _clamp, "nonzero": _nonzero}
