"""The eltwise algorithms: what each one computes, and how closely."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

SMALLEST_NORMAL = 2.0**-126


class Bound(NamedTuple):
    """How far a result may be from the truth, for any f32 value and finite parameters.

    A result may be infinite only if the bound reaches past the largest f32.

    >>> print(Bound(5e-7, 2e-9, over_alpha=True))
    5e-07 relative + 2e-09 / |alpha| absolute
    """

    relative: float
    absolute: float = 0.0
    over_alpha: bool = False  # f(alpha * v) / alpha divides its error by alpha too

    def allowed(self, truth: ArrayLike, alpha: float = 1.0) -> NDArray[np.float64]:
        """The largest error. Subnormals are spaced like the smallest normal number.

        >>> Bound(0.25, 1.0).allowed([-8, 0]).tolist()
        [3.0, 1.0]
        """
        size = np.maximum(np.abs(np.asarray(truth, np.float64)), SMALLEST_NORMAL)
        divisor = abs(alpha) if self.over_alpha and alpha else 1.0
        return np.asarray(self.relative * size + self.absolute / divisor)

    def __str__(self) -> str:
        divisor = " / |alpha|" if self.over_alpha else ""
        absolute = f" + {self.absolute:g}{divisor} absolute" if self.absolute else ""
        return f"{self.relative:g} relative{absolute}"


class Algorithm(NamedTuple):
    """A function of the value ``v``, and of the parameters ``alpha`` and ``beta``."""

    formula: str
    bound: Bound | None = None  # None: the same bits on every back end


# An absolute term marks a tail that falls like exp(-x). There the rounding of x itself,
# up to x / 2**24, becomes a relative error of the result, which by then is tiny.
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
        "exp": Algorithm("exp(v)", Bound(3.6e-7)),
        "log": Algorithm("log(v)", Bound(3.6e-7)),
        "pow": Algorithm("alpha * v ** beta", Bound(5e-7)),
        "tanh": Algorithm("tanh(v)", Bound(6e-7)),
        "logistic": Algorithm("1 / (1 + exp(-v))", Bound(4e-7, 2e-38)),
        "elu": Algorithm("v if v > 0 else alpha * (exp(v) - 1)", Bound(4.2e-7)),
        "soft_relu": Algorithm(
            "log(1 + exp(alpha * v)) / alpha", Bound(5e-7, 1e-10, over_alpha=True)
        ),
        "swish": Algorithm(
            "v / (1 + exp(-alpha * v))", Bound(6e-7, 1e-9, over_alpha=True)
        ),
        "mish": Algorithm("v * tanh(log(1 + exp(v)))", Bound(6e-7, 5e-43)),
        "gelu_tanh": Algorithm(
            "v / 2 * (1 + tanh(sqrt(2 / pi) * (v + 0.044715 * v**3)))",
            Bound(6e-7, 1e-8),
        ),
        "gelu_erf": Algorithm("v / 2 * (1 + erf(v / sqrt(2)))", Bound(6e-7, 1.5e-8)),
    }
)
