"""A command line as one stream of words, with its batch files spliced in."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

# These count every inclusion, since a few files can include each other very often.
MAX_CHARACTERS = 2**22
MAX_INCLUDES = 10_000
MAX_DEPTH = 32
MAX_WORD = 4096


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
    return _Reader().splice(map(Word, arguments), ())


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
    for number, line in enumerate(text.split("\n"), 1):
        for part in line.split():
            if part.startswith("#"):
                break
            if parts and not goes_on and part != "\\":
                yield Word("".join(parts), file, start)
                parts = []
            start = start if parts else number
            goes_on = part.endswith("\\")
            parts.append(part.removesuffix("\\"))
    if parts:
        yield Word("".join(parts), file, start)
