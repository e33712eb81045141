"""The eltwise algorithms on f32 vectors. `core.eltwise` states their error bounds.

Lanes cannot branch: every lane computes every case, and `where` keeps the right one.
alpha and beta do not change inside a loop, so LLVM hoists what depends on them alone.
"""

import math
from collections.abc import Callable

from tilebook.simd._emit import elementary
from tilebook.simd._emit.llvm import F32, F64, I32
from tilebook.simd._emit.vec import Vec

# The logarithm of the chance that a standard normal value exceeds x, for x in [0, 6].
# Fitted for the least worst error in gelu_erf, as a share of its bound.
_LOG_TAIL = (
    -elementary.LN2,
    -0.79788935,
    -0.3182621,
    -0.03650017,
    0.0050571263,
    -0.00021612535,
    -7.988939e-05,
    1.7164837e-05,
    -1.1366723e-06,
)


def _stretched(v: Vec, alpha: Vec) -> Vec:
    """alpha * v, except that an alpha of 0 gives +0: never -0, nor NaN for infinity."""
    return (alpha * v).where(alpha.equals(0), 0)


def _relu(v: Vec, alpha: Vec, beta: Vec) -> Vec:
    """A real branch: it goes one way all call long, and halves plain relu's work."""
    builder, plain = v.builder, v.where(v <= 0, 0)
    before = builder.block
    with builder.if_then(
        builder.extract_element((alpha.equals(0) ^ 1).value, I32(0)), likely=False
    ):
        leaky, inside = v.where(v <= 0, alpha * v), builder.block
    result = builder.phi(v.value.type)
    result.add_incoming(plain.value, before)
    result.add_incoming(leaky.value, inside)
    return Vec(builder, result)


def _hardsigmoid(v: Vec, alpha: Vec, beta: Vec) -> Vec:
    return (alpha * v + beta).clip(0, 1)


def _gated(v: Vec, x: Vec) -> Vec:
    """v / (1 + e**x): the shape that logistic, swish and gelu_tanh share."""
    # Below -20, e**x vanishes beside 1. Above 87 the factors are garbage, and unused.
    fraction, power = elementary.exp_factors(x.where(x < -20, -20))
    return (v / fraction.mul_add(power, 1)).where(x > 87, 0)


def _gelu_tanh(v: Vec, alpha: Vec, beta: Vec) -> Vec:
    """(1 + tanh(u)) / 2 is 1 / (1 + e**(-2u)), so no tanh is needed."""
    slope = -2 * math.sqrt(2 / math.pi)
    return _gated(v, v * (v * v).mul_add(slope * 0.044715, slope))


def _gelu_erf(v: Vec, alpha: Vec, beta: Vec) -> Vec:
    """relu(v), less a bump that is the same on both sides: |v| times the normal tail.

    The tail falls too fast for a polynomial, but its logarithm is nearly a parabola.
    """
    size = v.apply("fabs")
    fraction, power = elementary.exp_factors(elementary.polynomial(size, _LOG_TAIL))
    bump = (size * power * fraction).where(size > 6, 0)
    return v.at_least(0) - bump


def _elu(v: Vec, alpha: Vec, beta: Vec) -> Vec:
    return v.where(v <= 0, alpha * elementary.expm1(v.at_least(-20)))


def _soft_relu(v: Vec, alpha: Vec, beta: Vec) -> Vec:
    """log(1 + e**x) is max(x, 0) + log(1 + e**-|x|), which cannot overflow."""
    x = _stretched(v, alpha)
    bump = elementary.log1p(elementary.exp(-x.apply("fabs")), terms=7)
    return (v.where(x <= 0, 0) + bump / alpha).where(v.is_nan(), v)


def _mish(v: Vec, alpha: Vec, beta: Vec) -> Vec:
    """tanh(log(y)) is (y**2 - 1) / (y**2 + 1), and here y is 1 + e**v."""
    v = v.where(v < -104, -104)  # e**v is 0 by then, and -inf times 0 would be NaN
    e = elementary.exp(v.at_most(20))
    rise = e.mul_add(e, e + e)
    return v * (rise / (rise + 2))


def _pow(v: Vec, alpha: Vec, beta: Vec) -> Vec:
    """The size comes from |v|. A negative v needs a whole beta, whose parity counts."""
    size = elementary.wide_pow(v.apply("fabs"), beta)
    result = (size * alpha.cast("fpext", F64)).cast("fptrunc", F32)
    whole, even = (elementary.rint(x).equals(x) for x in (beta, beta * 0.5))
    sign = v.like(1).apply("copysign", v)
    result = result.where(whole & (even ^ 1), result * sign)
    no_root = (v < 0) & (v > -math.inf) & (whole ^ 1)
    return result.where(no_root | v.is_nan(), math.nan)


ELTWISE: dict[str, Callable[[Vec, Vec, Vec], Vec]] = {
    "relu": _relu,
    "linear": lambda v, alpha, beta: alpha * v + beta,
    "clip": Vec.clip,
    "clip_v2": Vec.clip,
    "round": lambda v, alpha, beta: elementary.rint(v),
    "abs": lambda v, alpha, beta: v.apply("fabs"),
    "square": lambda v, alpha, beta: v * v,
    "sqrt": lambda v, alpha, beta: v.apply("sqrt"),
    "hardsigmoid": _hardsigmoid,
    "hardswish": lambda v, alpha, beta: v * _hardsigmoid(v, alpha, beta),
    "exp": lambda v, alpha, beta: elementary.exp(v),
    "log": lambda v, alpha, beta: elementary.log(v),
    "pow": _pow,
    "tanh": lambda v, alpha, beta: elementary.tanh(v),
    "logistic": lambda v, alpha, beta: _gated(v.like(1), -v),
    "elu": _elu,
    "soft_relu": _soft_relu,
    "swish": lambda v, alpha, beta: _gated(v, _stretched(v, -alpha)),
    "mish": _mish,
    "gelu_tanh": _gelu_tanh,
    "gelu_erf": _gelu_erf,
}
