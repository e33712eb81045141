"""The eltwise algorithms: what each one computes, and how closely."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple


class Bound(NamedTuple):
    """``|result - truth| <= relative * |truth| + absolute``, for every f32 input.

    A truth beyond the largest f32, or within the bound of it, may come out infinite.
    """

    relative: float
    absolute: float = 0.0

    def __str__(self) -> str:
        absolute = f" + {self.absolute:g} absolute" if self.absolute else ""
        return f"{self.relative:g} relative{absolute}"


class Algorithm(NamedTuple):
    """A function of the value ``v``, and of the parameters ``alpha`` and ``beta``."""

    formula: str
    bound: Bound | None = None  # None: the same bits on every back end


# Below the smallest normal f32 the spacing is fixed, so no relative bound can hold.
_UNDERFLOW = 3e-45

ALGORITHMS: Mapping[str, Algorithm] = MappingProxyType(
    {
        "relu": Algorithm("v if v > 0 else alpha * v"),
        "linear": Algorithm("alpha * v + beta"),
        "clip": Algorithm("min(max(v, alpha), beta)"),
        "clip_v2": Algorithm("min(max(v, alpha), beta)"),
        "round": Algorithm("the nearest whole number, ties to even"),
        "abs": Algorithm("|v|"),
        "square": Algorithm("v * v"),
        "sqrt": Algorithm("sqrt(v)"),
        "hardsigmoid": Algorithm("min(max(alpha * v + beta, 0), 1)"),
        "hardswish": Algorithm("v * min(max(alpha * v + beta, 0), 1)"),
        "exp": Algorithm("exp(v)", Bound(4e-7, _UNDERFLOW)),
        "log": Algorithm("log(v)", Bound(4e-7)),
        "pow": Algorithm("alpha * v ** beta", Bound(4e-7, _UNDERFLOW)),
        "tanh": Algorithm("tanh(v)", Bound(6e-7)),
        "logistic": Algorithm("1 / (1 + exp(-v))", Bound(5e-7, 1e-37)),
        "elu": Algorithm(
            "v if v > 0 else alpha * (exp(v) - 1)", Bound(5e-7, _UNDERFLOW)
        ),
        "soft_relu": Algorithm(
            "log(1 + exp(alpha * v)) / alpha", Bound(6e-7, _UNDERFLOW)
        ),
        "swish": Algorithm("v / (1 + exp(-alpha * v))", Bound(6e-7, 1e-8)),
        "mish": Algorithm("v * tanh(log(1 + exp(v)))", Bound(6e-7, 1e-35)),
        "gelu_tanh": Algorithm(
            "v / 2 * (1 + tanh(sqrt(2 / pi) * (v + 0.044715 * v**3)))",
            Bound(6e-7, 1e-8),
        ),
        "gelu_erf": Algorithm("v / 2 * (1 + erf(v / sqrt(2)))", Bound(6e-7, 1e-8)),
    }
)
