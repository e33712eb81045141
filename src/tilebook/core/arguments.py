"""Checks that many arguments share."""

import operator
from typing import Any

import numpy as np


class OutOfRangeError(ValueError, IndexError):
    """An index or an axis past its limit. Callers may expect either base."""


def integer(value: Any, argument: str) -> int:
    """A Python or NumPy integer. A bool is refused: it is nearly always a slip."""
    try:
        if not isinstance(value, bool):
            return operator.index(value)
    except TypeError:
        pass
    raise TypeError(f"{argument} must be an integer, not {value!r}.")


def integers(values: Any, argument: str) -> tuple[int, ...]:
    """A sequence of integers. As in NumPy's shapes, one may stand alone."""
    try:
        items = iter(values)
    except TypeError:
        items = iter((values,))
    if (count := operator.length_hint(items)) > 64:
        raise ValueError(
            f"{argument} has {count} entries, but the limit is 12 axes. Pass one "
            "entry for each axis."
        )
    try:
        return tuple(integer(item, argument) for item in items)
    except TypeError:
        raise TypeError(
            f"{argument} must be a sequence of integers, such as (2, 3), "
            f"not {values!r}."
        ) from None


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
