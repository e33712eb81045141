"""The verdict on an exercise: a picture in a notebook, and text elsewhere."""

import math
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field
from html import escape
from itertools import zip_longest
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tilebook.svg import Cell, Row, draw_rows
from tilebook.testing.difference import mismatches

_ACCENTS = {"correct": "#2e9e5b", "wrong": "#d9534f", "not attempted": "#8a8f98"}
_MAX_CELLS = 128
_MAX_LETTERS = 600


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """What `check` found.

    Attributes:
        name: The exercise.
        verdict: "correct", "wrong" or "not attempted".
        diagnosis: Why. An error's message keeps its line breaks.
        inputs: The arguments of the smallest failing call, by name.
        results: Its "wanted" result and, unless it raised, its "actual" one.
        score: In an exercise on speed, a right attempt's share of the limit.
        line: Where it failed, with that line of source, if that can be known.
        caveat: What could not be checked, if anything.
        hint: With ``show="hint"``, the exercise's hint.
        solution: With ``show="solution"``, the source of the book's solution.
        next_step: How to get more help, if there is more to get.
    """

    name: str
    verdict: Literal["correct", "wrong", "not attempted"]
    diagnosis: str
    inputs: Mapping[str, Any] = field(default_factory=dict)
    results: Mapping[str, Any] = field(default_factory=dict)
    score: float | None = field(default=None, kw_only=True)
    line: str | None = field(default=None, kw_only=True)
    caveat: str | None = field(default=None, kw_only=True)
    hint: str | None = field(default=None, kw_only=True)
    solution: str | None = field(default=None, kw_only=True)
    next_step: str | None = field(default=None, kw_only=True)

    @property
    def ok(self) -> bool:
        """Whether the attempt is right."""
        return self.verdict == "correct"

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        lines = [f"{self.name}: {self.verdict}. {self.diagnosis}"]
        lines += filter(None, (self.line, self.caveat))
        if self.results:
            lines += ["The smallest input that fails:"]
            lines += [textwrap.indent(self._arguments(), "  ")]
            columns = [
                [self._title(key), *_text(value).splitlines()]
                for key, value in self.results.items()
            ]
            width = max(map(len, columns[0])) + 3
            for parts in zip_longest(*columns, fillvalue=""):
                lines.append("".join(part.ljust(width) for part in parts).rstrip())
        if self.hint:
            lines += [textwrap.fill(f"Hint: {self.hint}", 88)]
        if self.solution:
            lines += ["A solution:", self.solution]
        return "\n".join(filter(None, (*lines, self.next_step)))

    def _repr_html_(self) -> str:
        accent = _ACCENTS[self.verdict]
        first, _, rest = self.diagnosis.partition("\n")
        body = (
            f'<svg role="img" aria-label="{self.verdict}" width="10" height="10">'
            f'<circle cx="5" cy="5" r="5" fill="{accent}"/></svg> '
            f"<b>{escape(self.name)}: {self.verdict}.</b> {escape(first)}"
        )
        body += "".join(map(_pre, filter(None, (rest, self.line))))
        if self.caveat:
            body += f"<div>{escape(self.caveat)}</div>"
        if self.results:
            panels = "".join(f"<div>{self._panel(key)}</div>" for key in self.results)
            body += (
                f"<div>The smallest input that fails:</div>{_pre(self._arguments())}"
                f'<div style="display:flex;flex-wrap:wrap;gap:.5em 2em">{panels}</div>'
            )
        if self.hint:
            body += _paragraph(f"<b>Hint.</b> {_with_code(self.hint)}")
        if self.solution:
            body += _paragraph("<b>A solution.</b>") + _pre(self.solution)
        if self.next_step:
            body += _paragraph(_with_code(self.next_step))
        return (
            f'<div style="border-left:4px solid {accent};'
            f'padding:.3em .8em">{body}</div>'
        )

    def _arguments(self) -> str:
        return "\n".join(
            f"{name} = " + _text(value).replace("\n", "\n" + " " * (len(name) + 3))
            for name, value in self.inputs.items()
        )

    def _title(self, key: str) -> str:
        """With the type, if that is all that tells the two results apart."""
        arrays = [x for x in self.results.values() if isinstance(x, np.ndarray)]
        if len({x.dtype for x in arrays}) > 1:
            return f"{key} ({self.results[key].dtype})"
        return key

    def _panel(self, key: str) -> str:
        value = self.results[key]
        if not _drawable(value):
            return f"<b>{escape(self._title(key))}</b>{_pre(_text(value))}"
        other = self.results.get("actual" if key == "wanted" else "wanted", value)
        if not (_drawable(other) and other.shape == value.shape):
            other = value
        return _draw(self._title(key), value, mismatches(value, other))


def _text(value: Any) -> str:
    text = str(value) if isinstance(value, np.ndarray | np.generic) else repr(value)
    return text if len(text) <= _MAX_LETTERS else text[:_MAX_LETTERS] + " ..."


def _pre(text: str) -> str:
    style = "margin:.4em 0;padding:0;border:0;background:none;color:inherit"
    style += ";overflow-x:auto"
    return f'<pre style="{style}">{escape(text)}</pre>'


def _paragraph(html: str) -> str:
    return f'<div style="margin-top:.4em">{html}</div>'


def _with_code(text: str) -> str:
    """As HTML, with what stands between backticks as code."""
    parts = enumerate(escape(text).split("`"))
    return "".join(f"<code>{part}</code>" if n % 2 else part for n, part in parts)


def _drawable(value: Any) -> bool:
    return (
        isinstance(value, np.ndarray)
        and value.dtype.kind in "iuf"
        and value.ndim > 0
        and 0 < value.size <= _MAX_CELLS
    )


def _draw(title: str, array: NDArray[Any], wrong: NDArray[np.bool_]) -> str:
    """A row for each run of the last axis. A number keeps its colour as it moves."""

    def cell(at: tuple[int, ...]) -> Cell:
        number = float(array[at])
        colour = int(number) if number and math.isfinite(number) else None
        digits = str(array[at]).removesuffix(".0")  # enough to tell it from any other
        return Cell(digits, colour, marked=bool(wrong[at]))

    rows = [
        Row(
            str(list(outer)) if outer else "",
            [cell(outer + at) for at in np.ndindex(array.shape[-1:])],
        )
        for outer in np.ndindex(array.shape[:-1])
    ]
    return draw_rows(title, rows, wrap=8)
