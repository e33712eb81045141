"""Adds the reader's line to an error that a rule raises while Numba is compiling."""

import inspect
import linecache
import traceback
from collections.abc import Callable
from functools import wraps
from typing import Any

from numba.core.ir import Loc

SLIPS = TypeError, ValueError, IndexError


def at_the_readers_line(function: Callable[..., Any]) -> Callable[..., Any]:
    """Numba buries its own errors in a list of what else it tried. It lets Python's
    errors through untouched, but then does not say where they are from."""

    @wraps(function)
    def located(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        except SLIPS as slip:
            raise type(slip)(f"{slip}{_place()}") from None

    return located


def is_slip(error: BaseException) -> bool:
    """Whether it came from a rule, and so names its line."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return frame.f_globals is globals()


def _place() -> str:
    """Each step of Numba's type inference has a `loc`: that of its line of source."""
    frame = inspect.currentframe()
    while frame:
        if isinstance(loc := getattr(frame.f_locals.get("self"), "loc", None), Loc):
            text = linecache.getline(loc.filename, loc.line).strip()
            return f'\n  File "{loc.filename}", line {loc.line}\n    {text}'.rstrip()
        frame = frame.f_back
    return ""
