"""Eltwise post-ops: functions of one value `v`, with parameters `a` and `b`."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Formula: TypeAlias = Callable[[Any, Any, Any], Any]


def eltwise(
    name: str, v: ArrayLike, alpha: float = 0.0, beta: float = 0.0
) -> NDArray[np.float32]:
    """Apply one of oneDNN's eltwise algorithms. NaN passes through every one.

    The exact algorithms round to f32 after each operation. The others are computed in
    float64 and rounded once, which a kernel can only approach.

    >>> eltwise("relu", [np.nan, -1, 2]).tolist()
    [nan, 0.0, 2.0]
    >>> eltwise("swish", [-np.inf, 0, 1], alpha=1)
    array([-0.       ,  0.       ,  0.7310586], dtype=float32)
    """
    with np.errstate(all="ignore"):  # overflow and NaN have defined results
        v, a, b = (np.asarray(x, np.float32) for x in (v, alpha, beta))
        if name in _EXACT:
            return np.array(_EXACT[name](v, a, b), np.float32)
        return eltwise_float64(name, v, alpha, beta).astype(np.float32)


def eltwise_float64(
    name: str, v: ArrayLike, alpha: float = 0.0, beta: float = 0.0
) -> NDArray[np.float64]:
    """An approximate algorithm of f32 arguments, before its result is rounded.

    >>> eltwise_float64("exp", [0, 1]).round(12).tolist()
    [1.0, 2.718281828459]
    """
    with np.errstate(all="ignore"):
        v, a, b = (np.asarray(x, np.float32).astype(float) for x in (v, alpha, beta))
        return np.where(np.isnan(v), v, _APPROXIMATE[name](v, a, b))


def _clip(v: Any, low: Any, high: Any) -> Any:
    """Raise to `low`, then lower to `high`. A value that equals a limit is kept.

    >>> _clip(np.array([-1, -0.0, 2, np.nan]), 0, 1).tolist()
    [0.0, -0.0, 1.0, nan]
    """
    v = np.where(v < low, low, v)
    return np.where(v > high, high, v)


def _times(v: Any, factor: Any) -> Any:
    """A product in which a factor of 0 wins over infinity, as it does in the limit.

    >>> _times(np.array([-np.inf, 3]), np.array([0, 2])).tolist()
    [-0.0, 6.0]
    """
    return np.where(np.isinf(v) & (factor == 0), np.sign(v), v) * factor


def _logistic(v: Any) -> Any:
    """1 / (1 + e^-v). If e^-v overflows, the answer is 0 all the same.

    >>> _logistic(np.array([-np.inf, 0, np.inf])).tolist()
    [0.0, 0.5, 1.0]
    """
    return 1 / (1 + np.exp(-v))


def _gelu_tanh(v: Any, a: Any, b: Any) -> Any:
    """(1 + tanh(u)) / 2 is logistic(2u), which does not cancel for negative u.

    >>> _gelu_tanh(np.array([-1.0, 1.0]), 0, 0).round(4).tolist()
    [-0.1588, 0.8412]
    """
    u = math.sqrt(2 / math.pi) * (v + 0.044715 * v * v * v)
    return _times(v, _logistic(2 * u))


def _gelu_erf(v: Any, a: Any, b: Any) -> Any:
    """1 + erf(u) is erfc(-u), which does not cancel for negative u.

    >>> _gelu_erf(np.array([-1.0, 1.0]), 0, 0).round(4).tolist()
    [-0.1587, 0.8413]
    """
    erfc = np.vectorize(math.erfc, otypes=[float])
    return _times(v, erfc(-v / math.sqrt(2)) / 2)


_EXACT: dict[str, Formula] = {
    "relu": lambda v, a, b: np.where(v <= 0, a * v if a else 0, v),
    "linear": lambda v, a, b: a * v + b,
    "clip": _clip,
    "clip_v2": _clip,
    "round": lambda v, a, b: np.rint(v),
    "abs": lambda v, a, b: np.abs(v),
    "square": lambda v, a, b: v * v,
    "sqrt": lambda v, a, b: np.sqrt(v),
    "hardsigmoid": lambda v, a, b: _clip(a * v + b, 0, 1),
    "hardswish": lambda v, a, b: v * _clip(a * v + b, 0, 1),
}

_APPROXIMATE: dict[str, Formula] = {
    "elu": lambda v, a, b: np.where(v > 0, v, a * np.expm1(v)),
    "swish": lambda v, a, b: _times(v, _logistic(_times(v, a))),
    "soft_relu": lambda v, a, b: np.logaddexp(0, _times(v, a)) / a,
    # Not v**b: NumPy takes that for sqrt when b is 0.5, which differs at -inf.
    "pow": lambda v, a, b: _times(np.float_power(v, b), a),
    "exp": lambda v, a, b: np.exp(v),
    "log": lambda v, a, b: np.log(v),
    "tanh": lambda v, a, b: np.tanh(v),
    "logistic": lambda v, a, b: _logistic(v),
    "gelu_tanh": _gelu_tanh,
    "gelu_erf": _gelu_erf,
    "mish": lambda v, a, b: _times(v, np.tanh(np.logaddexp(0, v))),
}
