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
_INFINITY = {"f32": 0x7F800000, "bf16": 0x7F80, "f16": 0x7C00}
LENGTH, EPS, ROOT = range(3)  # a finish's numbers


class Statistic(NamedTuple):
    """Functions go by name, so that this is plain data that can key a kernel."""

    source: str  # the type that is loaded
    term: str
    combine: str
    finish: str = ""
    register: str = "f32"  # the type that is combined
    keeps_terms: bool = False
    prefetches: bool = False  # while it reads what is in the cache already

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
    if source not in _INFINITY:
        return Statistic(source, "itself", op, "", source)
    register = f"{'s' if op == 'max' else 'u'}{dtypes.bits(dtypes.BY_NAME[source])}"
    return Statistic(source, "key", "max", "from_key", register)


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
def key_of(source: str, register: str) -> Any:
    """From the bits of a float to an integer key, and also back.

    Floats of one sign are in the order of their bits, so only those of the other sign
    must be turned round. Subtracting them from infinity's bits does that, and wraps
    their NaNs round to the top. With signed keys the largest float then has the largest
    key, and with unsigned keys the smallest. Any NaN wins, and -0 is below 0.
    """
    sign = 1 << dtypes.bits(dtypes.BY_NAME[source]) - 1
    infinity, limit = _INFINITY[source], 0 if register.startswith("s") else sign

    def key(bits: Any, unused: Any) -> Any:
        return simd.where(bits < limit, infinity - bits, bits)

    return helper(key)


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
    "signed_bits": helper(lambda v, given: v.view("s32")),
    "unsigned_bits": helper(lambda v, given: v.view("u32")),
    "size_bits": helper(lambda v, given: abs(v).view("s32")),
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


class Types(NamedTuple):
    """Of an element on its way into a sum. For bf16: u16, bf16, f32 and f32."""

    stored: Any  # as it is loaded
    source: str  # what those bits mean
    value: str  # as `term` takes it
    register: Any  # as `term` gives it


class Parts(NamedTuple):
    """What a kernel that finds one statistic is compiled with."""

    term: Any
    combine: Any
    fold_lanes: Any
    finish: Any
    nothing: float  # the value that changes no result
    types: Types
    keeps_terms: bool
    prefetches: bool


def parts_of(statistic: Statistic) -> Parts:
    source, term, combine, finish, register, keeps_terms, prefetches = statistic
    if term == "key":
        to_term = to_result = key_of(source, register)
        source = register
    else:
        to_term, to_result = _TERMS[term], _FINISHES.get(finish)
    if finish.startswith("lp "):
        to_result = _lp_finish(*finish.split()[1:])
    value = "f32" if term.endswith("bits") else register
    return Parts(
        term=to_term,
        combine=_COMBINES[combine],
        fold_lanes=_lane_folder(combine, register),
        finish=to_result,
        nothing=_identity(combine, register),
        types=Types(array_type(source), source, value, dtypes.BY_NAME[register].type),
        keeps_terms=keeps_terms,
        prefetches=prefetches,
    )


def array_type(name: str) -> Any:
    """Numba has no arrays of narrow floats, so they go by their bits."""
    return np.uint16 if name in ("bf16", "f16") else dtypes.BY_NAME[name].type


def _identity(combine: str, register: str) -> float:
    low, high = dtypes.integer_range(register) or (-inf, inf)
    return {"sum": 0, "mul": 1, "min": high}.get(combine, low)


@cache
def _lane_folder(combine: str, register: str) -> Any:
    if combine in ("max", "min"):
        return lane_folder(FUNCTIONS[f"{combine}imum"].emitter(register))
    return lane_folder(Vec.at_least if combine == "larger" else _COMBINES[combine])
