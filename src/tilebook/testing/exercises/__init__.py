"""The book's exercises: one module a chapter, found without being listed here.

A module defines ``EXERCISES``, a sequence of `Exercise`.
"""

import functools
import importlib
import pkgutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

Case = tuple[Any, ...]


@dataclass(frozen=True)
class Exercise:
    """A right answer, and the inputs on which an attempt is compared with it.

    Attributes:
        answer: Gives the exercise its name and its parameters. It returns an array,
            an int, a bool, a string or a tuple of ints.
        cases: Yields tuples of arguments. They may come in any order, but no two
            may share an array: an attempt is free to write to its arguments.
    """

    answer: Callable[..., Any]
    cases: Callable[[], Iterable[Case]]


@functools.cache
def registry() -> dict[str, Exercise]:
    """Every exercise, by name."""
    found: dict[str, Exercise] = {}
    for module in pkgutil.iter_modules(__path__, f"{__name__}."):
        for exercise in importlib.import_module(module.name).EXERCISES:
            name = exercise.answer.__name__
            if found.setdefault(name, exercise) is not exercise:
                raise ValueError(f"{module.name} reuses the exercise name {name!r}.")
    return found
