"""Says in one sentence how a result differs from the wanted one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def difference(wanted: Any, actual: Any) -> str | None:
    """The first thing that is wrong with `actual`, or None if it is right.

    >>> difference(np.array([0, 1]), np.array([0, 4]))
    'Element [1] should hold 1 but holds 4.'
    """
    if actual is None:
        return f"It should return {_kind(wanted)} but returns None. Is return missing?"
    if _kind(actual) != _kind(wanted):
        return f"It should return {_kind(wanted)} but returns {_kind(actual)}."
    if isinstance(wanted, np.ndarray):
        return _array_difference(wanted, np.asarray(actual))
    if isinstance(wanted, tuple):
        actual = tuple(map(int, actual))
    if actual != wanted:
        return f"The result should be {wanted} but is {actual}."
    return None


def is_comparable(wanted: Any) -> bool:
    """Whether `difference` can take this as the wanted result."""
    if isinstance(wanted, tuple):
        return _kind(wanted) == "a tuple of ints"
    is_single = isinstance(wanted, int | float | str | np.generic)
    return isinstance(wanted, np.ndarray) or (is_single and bool(wanted == wanted))


def mismatches(wanted: NDArray[Any], actual: NDArray[Any]) -> NDArray[np.bool_]:
    """Where two arrays of one shape differ. Any NaN equals any NaN."""
    both_nan = (wanted != wanted) & (actual != actual)
    return np.asarray((wanted != actual) & ~both_nan)


def _kind(value: Any) -> str:
    """The type as a reader thinks of it: NumPy's ints are ints, and a list will do."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, tuple | list):
        kinds = {_kind(item) for item in value} - {"an int"}
        return f"a sequence that holds {min(kinds)}" if kinds else "a tuple of ints"
    if hasattr(value, "__array__"):
        return "an array"
    name = type(value).__name__
    return f"an {name}" if name[0] in "aeiou" else f"a {name}"


def _array_difference(wanted: NDArray[Any], actual: NDArray[Any]) -> str | None:
    if actual.shape != wanted.shape:
        return f"The shape should be {wanted.shape} but is {actual.shape}."
    if actual.dtype != wanted.dtype:
        return f"The dtype should be {wanted.dtype} but is {actual.dtype}."
    wrong = np.argwhere(mismatches(wanted, actual)).tolist()
    if not wrong:
        return None
    at = tuple(wrong[0])
    return f"Element {wrong[0]} should hold {wanted[at]} but holds {actual[at]}."
