"""From words to cases: each problem, with each combination of the options in force."""

import re
import shlex
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from itertools import product
from math import prod
from typing import Any, NamedTuple

from tilebook.formats.benchdnn import values
from tilebook.formats.benchdnn.options import (
    COMMON,
    DRIVERS,
    NO_EFFECT,
    OTHER_DRIVERS,
    Option,
)
from tilebook.formats.benchdnn.words import NEW_COMMAND, InputError, Word, read_words

MAX_CASES = 250_000
_ANY_DRIVER = " ".join(f"--{driver}" for driver in DRIVERS)


class Value(NamedTuple):
    word: str  # the option that sets it, quoted for a shell; empty for a default
    value: Any


class Case(NamedTuple):
    driver: str
    problem: Word
    options: dict[str, Any]
    common: dict[str, Any]
    text: str  # the arguments that select this case alone


class _Problem(NamedTuple):
    word: Word
    driver: str
    lists: dict[str, list[Value]]
    common: dict[str, Any]
    match: re.Pattern[str] | None


class Batch:
    """All that a command line asks for. Iterating over it gives the cases.

    >>> [case.text for case in Batch(["--shuffle", "--dt=f32,s8", "1x4"])]
    ['--shuffle 1x4', '--shuffle --dt=s8 1x4']
    """

    def __init__(self, arguments: Iterable[str]) -> None:
        self.without_effect: dict[str, None] = {}
        self._problems: list[_Problem] = []
        self._driver, self._count = "", 0
        self._common = {name: x.read(x.default) for name, x in COMMON.items()}
        self._before_commands: dict[str, Any] = {}
        self._reset()
        unused = None
        for word in read_words(arguments):
            try:
                is_problem = self._take(word)
            except ValueError as error:
                raise word.error(error) from None
            unused = None if is_problem or word.file else word
        if not self._problems:
            raise InputError(
                "there is no problem to run. Give a driver, and then a problem or a "
                "file of them: --matmul 16x32:32x8, or --matmul --batch=FILE."
            )
        if unused:
            raise unused.error("no problem follows it. Put options before problems.")

    def __iter__(self) -> Iterator[Case]:
        for word, driver, lists, common, match in self._problems:
            problem = shlex.quote(word.text)
            for chosen in product(*lists.values()):
                words, settings = [x.word for x in chosen], [x.value for x in chosen]
                text = " ".join([f"--{driver}", *filter(None, words), problem])
                if not match or match.search(text.replace("'", "")):
                    options = dict(zip(lists, settings, strict=True))
                    yield Case(driver, word, options, common, text)

    def _reset(self) -> None:
        self._lists = _DEFAULTS.get(self._driver, {})
        self._match: re.Pattern[str] | None = None

    def _take(self, word: Word) -> bool:
        text = re.sub("^-v(?=[0-9]+$)", "--verbose=", word.text)
        if text == NEW_COMMAND:  # a whole command owes nothing to the one before it
            self._common = self._before_commands = self._before_commands or self._common
            self._reset()
            return False
        if not text.startswith("-") or (self._driver, text[:7]) == ("graph", "--case="):
            self._add(word)
            return True
        key, equals, value = text.partition("=")
        name = _plain(key.removeprefix("--"))
        if name in (*DRIVERS, *OTHER_DRIVERS) and not equals:
            if name != self._driver:
                self._driver = name
                self._reset()
        elif name == "reset" and not equals:
            self._reset()
        else:
            self._set(name, value if equals else None)
        return False

    def _set(self, name: str, text: str | None) -> None:
        own, common = _SPELLINGS.get(self._driver, {}), (*COMMON, *NO_EFFECT, "match")
        if name == "cfg" and "dt" in own and text is not None:
            name, text = "dt", ",".join(map(values.configuration, text.split(",")))
        if name not in (*own, *common) and self._driver not in OTHER_DRIVERS:
            raise ValueError(self._unknown(name, (*own, *common)))
        if text is None:
            raise ValueError(f"it needs a value. Write --{name}=VALUE, with no spaces.")
        # Problems that were read before keep the old dicts.
        if name not in common:
            name = own.get(name, name)
            option = DRIVERS[self._driver][name] if own else Option(str)
            items = [_value(name, option, item) for item in text.split(",")]
            self._lists = self._lists | {name: items}
        elif name in COMMON:
            self._common = self._common | {name: _value(name, COMMON[name], text).value}
        elif name == "match":
            self._match = values.pattern(text)
        else:
            self.without_effect[f"--{name}"] = None

    def _unknown(self, name: str, known: tuple[str, ...]) -> str:
        if not self._driver:
            return f"a driver must come first, one of {_ANY_DRIVER}."
        if name == "attr-oscale":
            return (
                "oneDNN 3.0 replaced it by scales on each argument. For common:0.5, "
                "write --attr-scales=wei:common:0.5."
            )
        near = get_close_matches(name, (*known, "batch", "reset"), 1, 0.75)
        own = " ".join(f"--{option}" for option in DRIVERS[self._driver])
        way_out = f"Did you mean --{near[0]}?" if near else f"It has {own}."
        return f"--{self._driver} has no such option. {way_out}"

    def _add(self, word: Word) -> None:
        if not self._driver:
            raise ValueError(self._unknown("", ()))
        self._count += prod(map(len, self._lists.values()))
        if self._count > MAX_CASES:
            raise ValueError(
                f"this makes {self._count:,} cases, and the limit is {MAX_CASES:,}. "
                "Shorten the lists of options, or run the files in parts."
            )
        self._problems.append(
            _Problem(word, self._driver, self._lists, self._common, self._match)
        )


def _plain(name: str) -> str:
    """Releases differ on --bia_dt and --bia-dt."""
    return name.lower().replace("_", "-")


def _value(name: str, option: Option, text: str) -> Value:
    if text in ("", option.default):
        return Value("", option.read(option.default))
    return Value(shlex.quote(f"--{name}={text}"), option.read(text))


_SPELLINGS = {key: {_plain(x): x for x in own} for key, own in DRIVERS.items()}
_DEFAULTS = {
    driver: {name: [_value(name, option, "")] for name, option in own.items()}
    for driver, own in DRIVERS.items()
}
