"""Labelled rows of cells, with arrows between them."""

import reprlib
import textwrap
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from numbers import Integral

from tilebook.svg.canvas import CELL, LETTER, LINE, Canvas, Cell, Svg, check_text

_LABEL_LETTERS = 12
_ARROW_ROOM = 44


@dataclass(frozen=True)
class Row:
    """A row of cells, with a label on its left.

    Attributes:
        label: A few words.
        cells: The cells; None leaves a place empty.
        group: If given, each run of this many cells is framed, as a cache line is.
    """

    label: str
    cells: Sequence[Cell | None]
    group: int | None = None

    def __post_init__(self) -> None:
        check_text(self.label, "label")
        _check_list(self.cells, "cells", Cell, or_none=True)
        if self.group is not None:
            _check_count(self.group, "group")


@dataclass(frozen=True)
class Arrow:
    """An arrow between two cells, each given as (row, position in the row)."""

    source: tuple[int, int]
    target: tuple[int, int]

    def __post_init__(self) -> None:
        for name, end in (("source", self.source), ("target", self.target)):
            is_pair = isinstance(end, tuple) and len(end) == 2
            if not (is_pair and all(isinstance(n, Integral) for n in end)):
                raise TypeError(
                    f"{name} must be two integers, (row, position in the row), "
                    f"not {reprlib.repr(end)}."
                )


def draw_rows(
    title: str, rows: Sequence[Row], arrows: Sequence[Arrow] = (), *, wrap: int = 16
) -> Svg:
    """Draw `rows` one under another, starting a new line after `wrap` cells.

    The result is the picture's SVG, as a string that a notebook shows as a picture.

    >>> before = Row("before", [Cell("a", colour=0), Cell("b", colour=1)])
    >>> after = Row("after", before.cells[::-1])
    >>> swap = [Arrow((0, 0), (1, 1)), Arrow((0, 1), (1, 0))]
    >>> draw_rows("A swap", [before, after], swap).startswith("<svg")
    True
    """
    check_text(title, "title")
    _check_list(rows, "rows", Row)
    _check_list(arrows, "arrows", Arrow)
    _check_count(wrap, "wrap")
    _check_ends(arrows, rows)
    letters = max((len(c.text) for row in rows for c in row.cells if c), default=0)
    width = max(CELL, round(LETTER * letters) + 8)
    labels = [textwrap.wrap(row.label, _LABEL_LETTERS) for row in rows]
    left = max((LETTER * len(s) + 8 for label in labels for s in label), default=0)
    above_arrows = {min(a.source[0], a.target[0]) for a in arrows}

    canvas = Canvas()
    y = canvas.paragraph(0, title, bold=True) + 4
    corners: dict[tuple[int, int], tuple[float, float]] = {}
    for r, (row, label) in enumerate(zip(rows, labels, strict=True)):
        for n, line in enumerate(label):
            canvas.text(0, y + 4 + n * LINE, line)
        for i, cell in enumerate(row.cells):
            corners[r, i] = corner = (left + i % wrap * width, y + i // wrap * CELL)
            if cell:
                canvas.cell(*corner, width, cell)
            if row.group and (i % row.group == 0 or i % wrap == 0):
                run = min(row.group - i % row.group, wrap - i % wrap)
                canvas.frame(*corner, width * min(run, len(row.cells) - i))
        y += max(-(-len(row.cells) // wrap) * CELL, 4 + len(label) * LINE)
        y += _ARROW_ROOM if r in above_arrows else 6

    for arrow in arrows:
        (x0, y0), (x1, y1) = corners[arrow.source], corners[arrow.target]
        y0, y1 = (y0 + CELL + 1, y1 - 2) if y0 < y1 else (y0 - 1, y1 + CELL + 2)
        canvas.arrow(x0 + width / 2, y0, x1 + width / 2, y1)
    return canvas.finish(" ".join([f"{title}.", *map(_spoken, rows)]))


def _check_list(
    items: object, argument: str, kind: type, *, or_none: bool = False
) -> None:
    wanted = f"{argument} must be a list of {kind.__name__} objects"
    if not isinstance(items, Collection):
        raise TypeError(f"{wanted}, not {reprlib.repr(items)}.")
    for item in items:
        if not (isinstance(item, kind) or (or_none and item is None)):
            raise TypeError(f"{wanted}, but it holds {reprlib.repr(item)}.")


def _check_count(cells: int, argument: str) -> None:
    if not hasattr(cells, "__index__"):
        raise TypeError(f"{argument} must be an integer, not {reprlib.repr(cells)}.")
    if cells < 1:
        raise ValueError(f"{argument} is {cells}. Pass a number of cells, 1 or more.")


def _check_ends(arrows: Sequence[Arrow], rows: Sequence[Row]) -> None:
    for arrow in arrows:
        for r, i in (arrow.source, arrow.target):
            if not (0 <= r < len(rows) and 0 <= i < len(rows[r].cells)):
                raise ValueError(f"{arrow} needs cell {i} of row {r}; there is none.")
        if arrow.source[0] == arrow.target[0]:
            raise ValueError(f"{arrow} must join two different rows.")


def _spoken(row: Row) -> str:
    texts = [c.text or ("padding" if c.hatched else "blank") for c in row.cells if c]
    more = " and more" if len(texts) > 16 else ""
    return f"{row.label}: {', '.join(texts[:16])}{more}."
