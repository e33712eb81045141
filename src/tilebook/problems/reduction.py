"""What reduce, pooling, softmax and the norms share: many elements make one number."""

from dataclasses import dataclass

import numpy as np

from tilebook.core import dtypes
from tilebook.core.chain import Chain
from tilebook.core.dtypes import BY_NAME, DType
from tilebook.core.spec import Spec
from tilebook.problems import Problem

COMPARISONS = ("max", "min")


@dataclass(frozen=True)
class Reduction(Problem):
    """The first source is x; the others are the chain's tensors. Each result combines
    some elements of x, and then goes through the chain and is stored.

    Elements count by their dequantized values, in f32, and padding is never one. If the
    problem is `integer` they are s32 instead: a sum wraps, and the result becomes f32
    only if the chain, the scales or the type of `dst` need that.

    "max" and "min" give NaN if any element is NaN, and take -0 to be below 0, so no
    order changes their bits. Floats may be summed in any order that does not depend on
    the number of threads, and in which no term goes through more additions than
    `sum_depth` allows. `tilebook.testing.bounds` derives the error from that.
    """

    op: str
    integer: bool

    @property
    def elementwise(self) -> range:
        return range(1, len(self.srcs))

    @property
    def compares(self) -> bool:
        return self.op in COMPARISONS


def sum_depth(length: int) -> int:
    """The most additions that one term of a float sum may go through. That leaves room
    for running sums of 64 terms, below a tree that adds up to 16 sums at each node.

    >>> [sum_depth(n) for n in (1, 10, 1000, 10**9)]
    [0, 9, 104, 184]
    """
    others = max(length - 1, 0)
    return min(others, 64 + 4 * others.bit_length())


def is_integer(op: str, x: Spec) -> bool:
    return op in ("sum", *COMPARISONS) and _holds_integers(x) and not x.scaling


def default_type(op: str, x: Spec, post_ops: Chain) -> DType:
    """The type of x where it can hold the result, and else f32."""
    if op in COMPARISONS:
        keeps = not x.scaling or (x.scaling.per_tensor and not post_ops)
    else:
        keeps = not (x.scaling or _holds_integers(x))
    return x.dtype if keeps else BY_NAME["f32"]


def _holds_integers(x: Spec) -> bool:
    return dtypes.integer_range(dtypes.name(x.dtype)) is not None


def f32_at_least(least: float, value: float, argument: str) -> float:
    if not least <= value <= dtypes.largest("f32"):
        raise ValueError(
            f"{argument}={value} is out of range. Pass a finite f32, at least {least}."
        )
    return float(np.float32(value))
