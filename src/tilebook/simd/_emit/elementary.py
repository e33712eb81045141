"""exp, log, tanh and pow on vectors, from multiplications and a few tricks with bits.

Each has three steps: reduce the argument to a small interval, evaluate a polynomial
there, and undo the reduction. A float is m * 2**n, so powers of two come for free.
"""

import math
from collections.abc import Sequence

from tilebook.simd._emit import isa
from tilebook.simd._emit.llvm import F32, F64, I32, I64
from tilebook.simd._emit.vec import Vec

LN2 = math.log(2)
# ln 2 in two parts. The first has so few bits that n times it is exact.
_LN2_HIGH = round(LN2 * 2**15) / 2**15
_LN2_LOW = LN2 - _LN2_HIGH

# Polynomials, lowest power first, fitted for the least worst relative error on
# |r| <= ln(2) / 2. The first is e**r, to 1e-7. The second is (e**r - 1 - r) / r**2, and
# gives e**r - 1 to 1.4e-8.
_EXP = (1, 0.9999997, 0.49999148, 0.16667657, 0.041898187, 0.008288797)
_EXPM1 = (0.49999997, 0.16666546, 0.041667435, 0.008366261, 0.0013870659)


def polynomial(x: Vec, coefficients: Sequence[float]) -> Vec:
    """Horner's rule: one multiply-add a coefficient."""
    result = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = result.mul_add(x, coefficient)
    return result


def rint(x: Vec) -> Vec:
    """The nearest whole f32, ties to even."""
    if not isa.X86 or "sse4.1" in isa.FEATURES:
        return x.apply("rint")
    # SSE2 has no instruction for it. From 2**23 on, an f32 has no bits for a fraction.
    size = x.apply("fabs")
    return x.where(size < 2.0**23, (size + 2.0**23 - 2.0**23).apply("copysign", x))


def _nearest_power(x: Vec) -> tuple[Vec, Vec]:
    """The whole n nearest x / ln 2, and 2**n if that is a normal float."""
    word, fraction, bias = (I32, 23, 127) if x.element == F32 else (I64, 52, 1023)
    # The last bit of `magic` is worth 1, so adding it rounds. The low bits of the sum
    # then hold n + bias, and a shift makes them the exponent of a float.
    magic = 1.5 * 2**fraction + bias
    rounded = x.mul_add(1 / LN2, magic)
    power = (rounded.cast("bitcast", word) << fraction).cast("bitcast", x.element)
    return rounded - magic, power


def _remainder(x: Vec, n: Vec) -> Vec:
    """r = x - n ln 2, so that e**x = 2**n * e**r."""
    return n.mul_add(-_LN2_LOW, n.mul_add(-_LN2_HIGH, x))


def _small_expm1(r: Vec) -> Vec:
    return polynomial(r, _EXPM1).mul_add(r * r, r)


def exp_factors(x: Vec) -> tuple[Vec, Vec]:
    """Two factors of e**x, for |x| <= 87: the caller's next addition can fuse them."""
    n, power = _nearest_power(x)
    return polynomial(_remainder(x, n), _EXP), power


def exp(x: Vec) -> Vec:
    """e**x, for any x."""
    x = x.clip(-104, 89)  # these already give 0 and infinity
    n, _ = _nearest_power(x)
    result = _small_expm1(_remainder(x, n)) + 1
    # 2**n may be out of range, but its two halves are not. NaN has no integer.
    whole = n.at_least(-150).cast("fptosi", I32)
    half = whole.shift_right_signed(1)
    for part in (half, whole - half):
        result = result * (part + 127 << 23).cast("bitcast", F32)
    return result


def expm1(x: Vec) -> Vec:
    """e**x - 1, for |x| <= 87. Near 0 it keeps the digits that exp(x) - 1 loses."""
    n, power = _nearest_power(x)
    return _small_expm1(_remainder(x, n)).mul_add(power, power - 1)


def tanh(x: Vec) -> Vec:
    """(e**2x - 1) / (e**2x + 1), which rounds to 1 before x reaches 10."""
    size = x.apply("fabs")
    rise = expm1(size.where(size > 10, 10) * 2)
    return (rise / (rise + 2)).apply("copysign", x)


def log1p(f: Vec, terms: int) -> Vec:
    """log(1 + f) = 2 (s + s**3 / 3 + s**5 / 5 + ...), where s = f / (2 + f).

    The series is cut after `terms` terms, with a relative error below s**(2 * terms).
    """
    s = f / (f + 2)
    square = s * s
    rest = polynomial(square, [2 / (2 * k + 1) for k in range(1, terms)])
    # 2s is f - s f. Written so, the rounding of s touches only the smaller part.
    return s.mul_add(rest.mul_add(square, -f), f)


def _split(x: Vec) -> tuple[Vec, Vec]:
    """n and f with x = 2**n (1 + f), and 1 + f between sqrt(1/2) and sqrt(2)."""
    subnormal = x < 2.0**-126
    bits = x.where(subnormal, x * 2.0**23).cast("bitcast", I32)
    lowest = x.like(math.sqrt(0.5)).cast("bitcast", I32)
    n = (bits - lowest).shift_right_signed(23)
    f = (bits - (n << 23)).cast("bitcast", F32) - 1
    return n.where(subnormal, n - 23).cast("sitofp", F32), f


def log(x: Vec) -> Vec:
    """The natural logarithm, for any x."""
    n, f = _split(x)
    result = n.mul_add(_LN2_HIGH, n.mul_add(_LN2_LOW, log1p(f, terms=5)))
    result = x.where(x < math.inf, result)  # infinity and NaN are their own logarithms
    return result.where(x.equals(0), -math.inf).where(x < 0, math.nan)


def wide_pow(x: Vec, y: Vec) -> Vec:
    """x**y as f64, for f32 x >= 0. Infinity is 1e130 and zero 1e-130: far outside f32.

    It is exp(y log x), and exp multiplies the relative error of its argument by the
    argument's size, a hundred or so. That is why f32 is not enough.
    """
    n, f = _split(x)
    n, f, x, y = (value.cast("fpext", F64) for value in (n, f, x, y))
    logarithm = n.mul_add(LN2, log1p(f, terms=7))
    # Finite stand-ins for the infinities, so that y = 0 gives 1.
    logarithm = logarithm.where(x.equals(0), -1e300).where(x.equals(math.inf), 1e300)
    z = (y * logarithm).clip(-300, 300).where(x.equals(1), 0)
    n, power = _nearest_power(z)
    taylor = [1 / math.factorial(k) for k in range(9)]
    return polynomial(n.mul_add(-LN2, z), taylor) * power
