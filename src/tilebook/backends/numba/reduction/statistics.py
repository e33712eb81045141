"""The statistics of a row. Each is three small functions:

term(v, given)      what an element adds. `given` is the row's previous statistic
combine(a, b)       how two terms, or two partial results, become one
finish(v, numbers)  from the combined terms to the statistic
"""

import operator
from functools import cache
from math import inf
from typing import Any, NamedTuple

import numpy as np

from tilebook import simd
from tilebook.backends.numba.jit import helper
from tilebook.backends.numba.reduction.operations import exp_to_one, lane_folder, power
from tilebook.core import dtypes
from tilebook.simd._emit.vec import Vec
from tilebook.simd._lanewise import FUNCTIONS

LOADABLE = ("f32", "bf16", "f16", "s32", "s8", "u8")  # the types that `simd` converts
_FRACTION_BITS = {"f32": 23, "bf16": 7, "f16": 10}
LENGTH, EPS, ROOT = range(3)  # a finish's numbers


class Statistic(NamedTuple):
    """Functions go by name, so that this is plain data that can key a kernel."""

    source: str  # the type that is loaded
    term: str
    combine: str
    finish: str = ""
    register: str = "f32"  # the type that is combined
    keeps_terms: bool = False

    @property
    def result(self) -> str:
        """The type that the finish leaves."""
        return self.source if self.finish == "from_key" else self.register

    @property
    def item(self) -> int:
        """The bytes of a lane."""
        return int(dtypes.BY_NAME[self.register].itemsize)

    @property
    def merging(self) -> "Statistic":
        """The one that combines partial results of this."""
        return Statistic(self.register, "itself", self.combine, "", self.register)


def extreme(op: str, source: str) -> Statistic:
    """An exact "max" or "min", in lanes no wider than the source's."""
    if source not in _FRACTION_BITS:
        return Statistic(source, "itself", op, "", source)
    return Statistic(source, "key", op, "from_key", _signed(source))


def _signed(source: str) -> str:
    return f"s{dtypes.bits(dtypes.BY_NAME[source])}"


@helper
def larger(a: Any, b: Any) -> Any:
    """One instruction, but it may drop a NaN. A softmax meets that again in its sum."""
    return simd.where(a > b, a, b)


@helper
def squared_deviation(v: Any, mean: Any) -> Any:
    return (v - mean) * (v - mean)


@helper
def odds(v: Any, top: Any) -> Any:
    return exp_to_one(v - top)


@helper
def inverse_deviation(squares: Any, numbers: Any) -> Any:
    return 1.0 / simd.sqrt(squares / numbers[LENGTH] + numbers[EPS])


@cache
def keys(source: str, op: str) -> tuple[Any, Any]:
    """From the bits of a float to an integer key, and back. Keys are in the order of
    the floats, with -0 below 0, and every NaN wins. One instruction compares them."""
    sign = dtypes.bits(dtypes.BY_NAME[source]) - 1
    magnitude, nans = (1 << sign) - 1, (1 << _FRACTION_BITS[source]) - 1
    # The NaNs lie past both infinities. This wraps the losers round to the other end.
    turn = -nans if op == "max" else nans

    def key(bits: Any, given: Any) -> Any:
        return (bits ^ (bits >> sign & magnitude)) + turn

    def from_key(key: Any, numbers: Any) -> Any:
        return (key - turn) ^ ((key - turn) >> sign & magnitude)

    return helper(key), helper(from_key)


@cache
def _lp_finish(guard: str, root: str) -> Any:
    adds, square_root, any_root = guard == "sum", root == "sqrt", root == "root"

    def finish(v: Any, numbers: Any) -> Any:
        v = v + numbers[EPS] if adds else simd.maximum(v, numbers[EPS])
        return (
            simd.sqrt(v) if square_root else power(v, numbers[ROOT]) if any_root else v
        )

    return helper(finish)


_TERMS = {
    "itself": helper(lambda v, given: v),
    "size": helper(lambda v, given: abs(v)),
    "square": helper(lambda v, given: v * v),
    "power": helper(lambda v, p: power(abs(v), p)),
    "squared_deviation": squared_deviation,
    "odds": odds,
}
_COMBINES = {
    "sum": operator.add,
    "mul": operator.mul,
    "max": simd.maximum,
    "min": simd.minimum,
    "larger": larger,
}
_FINISHES = {
    "": _TERMS["itself"],
    "mean": helper(lambda v, numbers: v / numbers[LENGTH]),
    "inverse": helper(lambda v, numbers: 1.0 / v),
    "log": helper(lambda v, numbers: simd.log(v)),
    "inverse_deviation": inverse_deviation,
}


def names(statistic: Statistic) -> dict[str, Any]:
    """The globals of a kernel that finds this statistic."""
    source, term, combine, finish, register, keeps_terms = statistic
    if term == "key":
        (to_term, to_result), source = keys(source, combine), register
    else:
        to_term, to_result = _TERMS[term], _FINISHES.get(finish)
    if finish.startswith("lp "):
        to_result = _lp_finish(*finish.split()[1:])
    stored = np.uint16 if source in ("bf16", "f16") else dtypes.BY_NAME[source].type
    return {
        "term": to_term,
        "combine": _COMBINES[combine],
        "fold_lanes": _lane_folder(combine, register),
        "finish": to_result,
        "NOTHING": _identity(combine, register),
        "STORED": stored,
        "SOURCE": source,
        "REGISTER": dtypes.BY_NAME[register].type,
        "KEEPS_TERMS": keeps_terms,
    }


def _identity(combine: str, register: str) -> float:
    low, high = dtypes.integer_range(register) or (-inf, inf)
    return {"sum": 0, "mul": 1, "min": high}.get(combine, low)


@cache
def _lane_folder(combine: str, register: str) -> Any:
    if combine in ("max", "min"):
        return lane_folder(FUNCTIONS[f"{combine}imum"].emitter(register))
    return lane_folder(Vec.at_least if combine == "larger" else _COMBINES[combine])
