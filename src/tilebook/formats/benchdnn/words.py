"""A command line as one stream of words, with its batch files spliced in."""

import re
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

# These count every inclusion, since a few files can include each other very often.
MAX_CHARACTERS = 2**22
MAX_INCLUDES = 10_000
MAX_DEPTH = 32
MAX_WORD = 4096

NEW_COMMAND = "benchdnn"  # the word that stands for the program, whatever its path
_PROGRAM = re.compile(r"(?!-)(\S*[/\\])?benchdnn(\.exe)?", re.IGNORECASE)
_REPRO = "__REPRO:"  # in a report, the command that repeats a case follows this


class InputError(ValueError):
    """A word that cannot be understood, and where it stands."""


class Word(NamedTuple):
    text: str
    file: str = ""  # none on the command line
    line: int = 0

    def error(self, why: object) -> InputError:
        place = f"{self.file}:{self.line}: " if self.file else ""
        shown = self.text if len(self.text) <= 120 else f"{self.text[:117]}..."
        return InputError(f"{place}{shown!r}: {why}")


def read_words(arguments: Iterable[str]) -> Iterator[Word]:
    """An argument may also be a whole command, which was pasted between quotes."""
    return _Reader().splice(_arguments(arguments), ())


def _arguments(arguments: Iterable[str]) -> Iterator[Word]:
    for text in arguments:
        if re.search(r"(^|\s)--[a-z]+\s+\S", text):  # a driver, and more
            yield from _split(text, "")
        else:
            yield Word(NEW_COMMAND if _PROGRAM.fullmatch(text) else text)


class _Reader:
    def __init__(self) -> None:
        self.characters, self.includes = MAX_CHARACTERS, MAX_INCLUDES

    def splice(self, words: Iterable[Word], within: tuple[Path, ...]) -> Iterator[Word]:
        for word in words:
            if len(word.text) > MAX_WORD:
                raise word.error(f"a word may have {MAX_WORD} characters at most.")
            if not word.text.isprintable():
                raise word.error("it has a character that cannot be printed.")
            key, _, name = word.text.partition("=")
            if key.lower() == "--batch":
                path, text = self._read(word, name.strip("\"'"), within)
                yield from self.splice(_split(text, str(path)), (*within, path))
            else:
                yield word

    def _read(
        self, word: Word, name: str, within: tuple[Path, ...]
    ) -> tuple[Path, str]:
        self.includes -= 1
        if not name:
            raise word.error("it names no file. Write --batch=FILE.")
        if self.includes < 0 or len(within) >= MAX_DEPTH:
            raise word.error(
                f"one command may include {MAX_INCLUDES:,} files, nested {MAX_DEPTH} "
                "deep. Run them in parts."
            )
        folders = [*(outer.parent for outer in reversed(within)), Path()]
        places = [folder / name for folder in folders]
        try:
            path = next((place for place in places if place.exists()), places[0])
            if any(path.samefile(outer) for outer in within):
                chain = " -> ".join(map(str, (*within, path)))
                raise word.error(f"a file includes itself: {chain}.")
            with open(path, encoding="utf-8-sig", errors="replace") as stream:
                text = stream.read(self.characters + 1)
        except OSError as error:
            raise word.error(f"cannot read {name}: {error.strerror}.") from None
        if "\0" in text:
            raise word.error(f"{path} is not UTF-8 text. Save it as UTF-8.")
        self.characters -= len(text)
        if self.characters < 0:
            raise word.error(
                f"one command may read {MAX_CHARACTERS:,} characters. Run it in parts."
            )
        return path, text


def _split(text: str, file: str) -> Iterator[Word]:
    """A word that ends in a backslash, or is followed by one, goes on in the next."""
    parts: list[str] = []
    start, goes_on = 0, False
    for number, line in _lines(text):
        for part in line:
            if parts and not goes_on and part != "\\":
                yield Word(_unquoted("".join(parts)), file, start)
                parts = []
            start = start if parts else number
            goes_on = part.endswith("\\")
            parts.append(part.removesuffix("\\"))
    if parts:
        yield Word(_unquoted("".join(parts)), file, start)


def _lines(text: str) -> Iterator[tuple[int, list[str]]]:
    """The words of each line, less comments and what stands before the program.

    >>> list(_lines("$ OMP_NUM_THREADS=1 ./benchdnn --ip ic8oc8 # slow"))
    [(1, ['benchdnn', '--ip', 'ic8oc8'])]
    """
    lines = [
        list(takewhile(lambda word: not word.startswith("#"), line.split()))
        for line in text.split("\n")
    ]
    is_report = any(_REPRO in words for words in lines)
    in_command = False
    for number, words in enumerate(lines, 1):
        if is_report and _REPRO not in words:
            continue
        marks = [k for k, x in enumerate(words) if x == _REPRO or _PROGRAM.fullmatch(x)]
        if marks:
            words, in_command = [NEW_COMMAND, *words[marks[-1] + 1 :]], True
        goes_on = bool(words) and words[-1].endswith("\\")
        # There a backslash only ends the line, as in a shell, unless a list goes on.
        if in_command and goes_on and not "".join(words).endswith(",\\"):
            words = " ".join(words).removesuffix("\\").split()
        in_command &= goes_on
        yield number, words


def _unquoted(word: str) -> str:
    """What a shell would make of quotes around a word, or around an option's value."""
    return re.sub(r"""^(--[\w-]+=)?(["'])(.*)\2$""", r"\1\3", word)
