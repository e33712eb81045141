"""How a call of the reader's function went wrong, and at which line."""

import linecache
import os
import re
import site
import sys
import sysconfig
import traceback
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Literal, TypeGuard

import tilebook_reference

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_FRAME = re.compile(r'File "(.+)", line (\d+) in (.+)')  # as faulthandler writes it
_NUMBA_PLACE = re.compile(r'File "(.+)", line (\d+)')
_START_OF_CHILD = "<string>", 1, "<module>"


@dataclass(frozen=True)
class Line:
    """A line of source. In a notebook, `number` counts from the top of the cell."""

    file: str
    number: int
    function: str
    text: str

    @classmethod
    def at(cls, file: str, number: int, function: str) -> "Line":
        return cls(file, number, function, linecache.getline(file, number).strip())

    def __str__(self) -> str:
        place = f"Line {self.number}" + (self.function and f", in {self.function}")
        return f"{place}:\n    {self.text}" if self.text else f"{place}."


@dataclass(frozen=True)
class Failure:
    """A call that gave no result.

    Attributes:
        kind: A "crash" ended the process, and a "hang" passed the time limit.
        sentence: What happened, such as "It raised KeyError: 3". It may have several
            lines.
        line: The reader's innermost line. Compiled code has none, so this is then the
            line that called it, if there is one.
        error: The name of the exception's class, or of the signal.
        from_compiler: Whether Numba raised the exception while it compiled.
    """

    kind: Literal["exception", "crash", "hang"]
    sentence: str
    line: Line | None = None
    error: str = ""
    from_compiler: bool = False

    @property
    def is_stray(self) -> bool:
        """Whether it crashed on memory that is not its own."""
        return self.error in ("SIGSEGV", "SIGBUS")

    def __str__(self) -> str:
        return f"{self.sentence}\n{self.line}" if self.line else self.sentence


@cache
def is_readers(file: str) -> bool:
    """Whether source is the reader's own: not Python's, ours or an installed one."""
    if file.startswith("<"):
        return not file.startswith("<frozen")
    return not any(map(Path(file).resolve().is_relative_to, _installed()))


def is_readers_function(fn: object) -> TypeGuard[FunctionType]:
    return isinstance(fn, FunctionType) and is_readers(fn.__code__.co_filename)


@cache
def _installed() -> list[Path]:
    ours = Path(__file__).parents[1], Path(tilebook_reference.__file__).parent
    others = [sysconfig.get_path("stdlib"), site.getusersitepackages()]
    others += site.getsitepackages()
    return [folder.resolve() for folder in (*ours, *map(Path, others))]


def raised(error: BaseException, own_files: Collection[str]) -> Failure:
    """Describe an exception. A line in `own_files` is preferred to a helper's line."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    places = [
        (frame.filename, frame.lineno or 0, frame.name)
        for frame in reversed(traceback.extract_tb(error.__traceback__))
    ]
    name, message = type(error).__name__, _COLOUR.sub("", str(error)).strip()
    from_compiler = "numba" in sys.modules and any(
        frame.f_code.co_name == "_compile_for_args" for frame in frames
    )
    if from_compiler:  # the innermost function comes first in Numba's message
        found = _NUMBA_PLACE.findall(message)
        places[:0] = [(_absolute(file), int(number), "") for file, number in found]
    sentence = f"It raised {name}: {message}" if message else f"It raised {name}."
    line = _innermost(places, own_files)
    return Failure("exception", sentence, line, name, from_compiler)


def line_in_dump(dump: str, own_files: Collection[str]) -> Line | None:
    """The reader's innermost line in the stacks that `faulthandler` wrote."""
    places = ((file, int(n), function) for file, n, function in _FRAME.findall(dump))
    return _innermost((p for p in places if p != _START_OF_CHILD), own_files)


def _absolute(file: str) -> str:
    """Numba shortens paths by making them relative."""
    return file if file.startswith("<") else os.path.abspath(file)


def _innermost(
    places: Iterable[tuple[str, int, str]], own_files: Collection[str]
) -> Line | None:
    readers = [place for place in places if is_readers(place[0])]
    own = [place for place in readers if place[0] in own_files]
    for file, number, function in own or readers:
        return Line.at(file, number, function)
    return None
