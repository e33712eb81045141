"""The marks that every picture is made of: cells, text, frames and arrows.

Nothing here has an id or a style sheet, so any number of pictures can share a page.
"""

import html
import math
import re
import reprlib
import textwrap
from dataclasses import dataclass
from numbers import Integral

CELL = 24  # the side of a cell: sixteen of them fit across a phone
LINE = 16  # the height of a line of text
LETTER = 6.7  # the width of a letter; the font is monospaced, so text can be measured

_FONT = 11
_HUES = (0, 130, 215, 42, 280, 178, 325, 75)  # red, green and blue first, as channels
_LINE_LETTERS = 54  # as many as fit across a phone
_MARGIN = 3
_ZOOM = 1.3  # where there is room
_SMALLEST_FONT = 10  # on a narrow page, a picture scrolls rather than shrink below this
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Svg(str):
    """The source of one ``<svg>`` element, which a notebook shows as a picture."""

    def _repr_html_(self) -> str:
        return str(self)

    def __repr__(self) -> str:
        return f"<picture: {len(self)} characters of SVG>"


@dataclass(frozen=True)
class Cell:
    """One box in a picture.

    Attributes:
        text: What is written in it.
        colour: Equal numbers get equal colours, and None gets grey.
        hatched: Whether it is padding.
        marked: Whether it gets a heavy outline.
        hint: What appears when the pointer rests on it.
    """

    text: str = ""
    colour: int | None = None
    hatched: bool = False
    marked: bool = False
    hint: str = ""

    def __post_init__(self) -> None:
        check_text(self.text, "text")
        check_text(self.hint, "hint")
        if not isinstance(self.colour, Integral | None):
            raise TypeError(
                f"colour must be an integer or None, not {reprlib.repr(self.colour)}. "
                "Number the groups of cells that should look alike."
            )


def check_text(value: object, argument: str) -> None:
    if not isinstance(value, str):
        raise TypeError(
            f"{argument} must be a string, not {reprlib.repr(value)}. Use str()."
        )


def _escape(text: str) -> str:
    return html.escape(_NOT_XML.sub("\ufffd", text))


def _paint(colour: int | None) -> str:
    # Translucent paint takes the tone of the page, so the text stays readable on it.
    if colour is None:
        return 'fill-opacity=".08"'
    lap, step = divmod(int(colour), len(_HUES))
    hue = (_HUES[step] + 19 * lap) % 360  # each lap differs a little from the last
    return f'fill="hsl({hue},75%,52%)" fill-opacity=".32"'


class Canvas:
    """Collects marks, and grows to hold them."""

    def __init__(self) -> None:
        self._marks: list[str] = []
        self._right = 0.0
        self._bottom = 0.0

    def _add(self, mark: str, right: float, bottom: float) -> None:
        self._marks.append(mark)
        self._right = max(self._right, right)
        self._bottom = max(self._bottom, bottom)

    def text(self, x: float, y: float, text: str, *, bold: bool = False) -> None:
        """Write one line, with its top left corner at (x, y)."""
        style = 'font-weight="bold"' if bold else 'fill-opacity=".8"'
        self._add(
            f'<text x="{x:g}" y="{y + 12:g}" {style}>{_escape(text)}</text>',
            x + LETTER * len(text),
            y + LINE,
        )

    def paragraph(self, y: float, text: str, *, bold: bool = False) -> float:
        """Write wrapped text from height y down, and return the height it ends at."""
        for line in textwrap.wrap(text, _LINE_LETTERS):
            self.text(0, y, line, bold=bold)
            y += LINE
        return y

    def cell(self, x: float, y: float, width: float, cell: Cell) -> None:
        """Draw a cell, with its top left corner at (x, y)."""
        w, h = width - 2, CELL - 2
        outline = ' stroke="currentColor" stroke-width="2"' if cell.marked else ""
        mark = f"<title>{_escape(cell.hint)}</title>" if cell.hint else ""
        mark += (
            f'<rect x="1" y="1" width="{w:g}" height="{h}" rx="3" '
            f"{_paint(cell.colour)}{outline}/>"
        )
        if cell.hatched:
            strokes = "".join(
                f"M{1 + w * t:g} 1L1 {1 + h * t:g}"
                f"M{1 + w:g} {1 + h * (1 - t):g}L{1 + w * (1 - t):g} {1 + h}"
                for t in (0.4, 0.8)
            )
            mark += f'<path d="{strokes}" stroke="currentColor" stroke-opacity=".3"/>'
        if cell.text:
            size = min(_FONT, _FONT * w / (LETTER * len(cell.text)))
            mark += (
                f'<text x="{width / 2:g}" y="16" font-size="{size:.3g}" '
                f'text-anchor="middle">{_escape(cell.text)}</text>'
            )
        mark = f'<g transform="translate({x:g} {y:g})">{mark}</g>'
        self._add(mark, x + width, y + CELL)

    def frame(self, x: float, y: float, width: float) -> None:
        """Outline a run of cells."""
        self._add(
            f'<rect x="{x:g}" y="{y:g}" width="{width:g}" height="{CELL}" rx="4" '
            'fill="none" stroke="currentColor" stroke-opacity=".7"/>',
            x + width,
            y + CELL,
        )

    def arrow(self, x0: float, y0: float, x1: float, y1: float) -> None:
        """Draw an arrow from (x0, y0) to (x1, y1)."""
        back = math.atan2(y0 - y1, x0 - x1)
        barbs = "".join(
            f"M{x1:g} {y1:g}l{5 * math.cos(angle):.1f} {5 * math.sin(angle):.1f}"
            for angle in (back - 0.45, back + 0.45)
        )
        self._add(
            f'<path d="M{x0:g} {y0:g}L{x1:g} {y1:g}{barbs}" fill="none" '
            'stroke="currentColor" stroke-opacity=".65" stroke-linecap="round"/>',
            max(x0, x1),
            max(y0, y1),
        )

    def finish(self, label: str) -> Svg:
        """Wrap the marks in an element that a screen reader announces as `label`."""
        width = math.ceil(self._right) + 2 * _MARGIN
        height = math.ceil(self._bottom) + 2 * _MARGIN
        return Svg(
            '<svg xmlns="http://www.w3.org/2000/svg" role="img" '
            f'aria-label="{_escape(label)}" '
            f'viewBox="{-_MARGIN} {-_MARGIN} {width} {height}" '
            f'width="{width * _ZOOM:.0f}" height="{height * _ZOOM:.0f}" '
            f'style="min-width:{math.ceil(width * _SMALLEST_FONT / _FONT)}px;'
            'max-width:100%;height:auto;color-scheme:light dark" '
            f'fill="currentColor" font-size="{_FONT}" '
            'font-family="ui-monospace,Menlo,Consolas,monospace">'
            f"{''.join(self._marks)}</svg>"
        )
