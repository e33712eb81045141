"""The book's exercises: one module a chapter, found without being listed here.

A module defines ``EXERCISES``, a sequence of `Exercise`. Each has its hint in
``hints.toml``, and its solution in its chapter.
"""

import functools
import importlib
import pkgutil
import tomllib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

Case = tuple[Any, ...]


@dataclass(frozen=True)
class Sprint:
    """One large input on which a right attempt is timed, and the work that it takes.

    Attributes:
        case: Makes the arguments. An attempt is called on them many times.
        bytes: Read plus written. The limit is then a plain copy of as many.
        flops: If given, the limit is one core's f32 peak instead.
        on_device: An attempt may return a launch: an array whose `run()` queues its
            kernel on the OpenCL device. Only that is timed, against the device's copy.
            If it lists its `buffers`, a write outside them is seen.
        library: Does the same job with tilebook, from the same arguments. It races a
            right attempt on one thread, and the report gives both speeds.
    """

    case: Callable[[], Case]
    bytes: int | None = None
    flops: int | None = None
    on_device: bool = False
    library: Callable[..., Any] | None = None


@dataclass(frozen=True)
class Exercise:
    """A right answer, and the inputs on which an attempt is compared with it.

    Attributes:
        answer: Gives the exercise its name and its parameters. It returns an array,
            an int, a bool, a string or a tuple of ints.
        cases: Yields tuples of arguments. They may come in any order, but no two
            may share an array: an attempt is free to write to its arguments.
        sprint: For an exercise that is scored against the reader's machine.
        forbids_matmul: The text says "no `@`". That goes for `np.dot` and its like too.
    """

    answer: Callable[..., Any]
    cases: Callable[[], Iterable[Case]]
    sprint: Sprint | None = None
    forbids_matmul: bool = False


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


def hints() -> dict[str, str]:
    """Every exercise's hint, by name."""
    return tomllib.loads(files(__name__).joinpath("hints.toml").read_text("utf-8"))
