"""Checks that many arguments share."""

import operator
import reprlib
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np

from tilebook.core.tags import MAX_RANK

MAX_BITS = 128  # as a random seed has; Python refuses to print very long numbers
MAX_ENTRIES = 64  # far above the rank, so that a near miss gets its own message


class OutOfRangeError(ValueError, IndexError):
    """An index or an axis past its limit. Callers may expect either base."""


def integer(value: Any, argument: str) -> int:
    """A Python or NumPy integer. A bool is refused: it is nearly always a slip."""
    try:
        number = None if isinstance(value, bool) else operator.index(value)
    except TypeError:
        number = None
    if number is None:
        raise TypeError(f"{argument} must be an integer, not {reprlib.repr(value)}.")
    if number.bit_length() > MAX_BITS:
        raise OutOfRangeError(
            f"{argument} has a number of {number.bit_length()} bits; the limit is "
            f"{MAX_BITS}. Pass one nearer 0."
        )
    return number


def entries(values: Any, argument: str) -> tuple[Any, ...]:
    """About one for each axis. An iterable that has no end is not followed."""
    items = tuple(islice(values, MAX_ENTRIES + 1))
    if len(items) > MAX_ENTRIES:
        raise ValueError(
            f"{argument} has over {MAX_ENTRIES} entries, but the limit is {MAX_RANK} "
            "axes. Pass one entry for each axis."
        )
    return items


def integers(values: Any, argument: str) -> tuple[int, ...]:
    """A sequence of integers. As in NumPy's shapes, one may stand alone."""
    try:
        items = iter((values,) if type(values) is int else values)
    except TypeError:
        items = iter((values,))
    try:
        return tuple([integer(item, argument) for item in entries(items, argument)])
    except TypeError:
        raise TypeError(
            f"{argument} must be a sequence of integers, such as (2, 3), "
            f"not {reprlib.repr(values)}."
        ) from None


def frozen(value: Any, argument: str, depth: int = 2) -> Any:
    """Lists of integers as tuples, so that the call can be remembered."""
    if type(value) in (int, str):
        return value
    if depth and (isinstance(value, list | tuple | range) or np.ndim(value)):
        return tuple(frozen(x, argument, depth - 1) for x in entries(value, argument))
    return integer(value, argument)


def real(value: Any, argument: str) -> float:
    if type(value) is float:
        return value
    if not isinstance(value, Real):
        raise TypeError(f"{argument} must be a number, not {value!r}.")
    try:
        return float(value)
    except OverflowError:
        raise ValueError(f"{argument} is too large for a float.") from None


def flag(value: Any, argument: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{argument} must be True or False, not {value!r}.")
    return bool(value)


def axis_of(shape: tuple[int, ...], axis: Any, argument: str = "axis") -> int:
    """An axis of `shape`, counted from the front."""
    number, rank = integer(axis, argument), len(shape)
    if not -rank <= number < rank:
        way_out = f"Pass {-rank} to {rank - 1}." if rank else "Reshape it to (1,)."
        raise OutOfRangeError(
            f"{argument}={axis} is out of range for shape {shape}, "
            f"which has {rank} axes. {way_out}"
        )
    return number % rank


def axes_of(shape: tuple[int, ...], axis: Any) -> tuple[int, ...]:
    """One axis of `shape` or several, counted from the front and in ascending order."""
    axes = sorted(axis_of(shape, each) for each in integers(axis, "axis"))
    if len(set(axes)) < len(axes):
        raise ValueError(
            f"axis={axis} names an axis of shape {shape} twice. Pass each one once."
        )
    return tuple(axes)
