"""Explain a layout tag, such as aBcd16b or nChw16c, for a shape."""

import argparse
import math
import re
import textwrap
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from string import ascii_lowercase as LETTERS

from tilebook import Layout
from tilebook.core import tags
from tilebook.svg import draw_layout

_MAX_PLACES = 1024
_MAX_RUNS = 8


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "tag",
        metavar="TAG",
        help="a oneDNN tag or its alias, a name such as channels_last, or a descriptor "
        "from a log, such as f32::blocked:aBcd16b::f0",
    )
    parser.add_argument(
        "shape",
        metavar="SHAPE",
        nargs="+",
        help="sizes in logical order, whatever the tag: 2x17x5x4 or '(2, 17, 5, 4)'",
    )
    parser.add_argument(
        "--svg", metavar="FILE", type=Path, help="also draw the layout in this file"
    )


def run(args: argparse.Namespace) -> str:
    shape = _parse_shape(" ".join(args.shape))
    tag, strides = tags.unwrap(args.tag, len(shape))
    layout = Layout(shape, tag)
    parts = _parts(layout)
    title = f"{tag} on shape {_by(layout.shape)}"
    if layout.tag != tag:
        title = f"{tag} is {layout.tag}, on shape {_by(layout.shape)}"
    index = ", ".join(LETTERS[: len(layout.shape)])
    sections = {
        "The tag, from the slowest part to the fastest": _words(parts),
        "Size, in elements": _sizes(layout),
        f"Offset of element [{index}]": _formula(parts),
        "Start of memory": _memory(layout),
    }
    text = title
    if strides:
        text += (
            f"\nThe log's tensor has gaps, and the strides {strides}. "
            "What follows is the same tag without gaps."
        )
    for heading, lines in sections.items():
        text += f"\n\n{heading}\n" + textwrap.indent("\n".join(lines), "  ")
    if args.svg:
        svg = draw_layout(title, layout.shape, layout.span, layout.offset, layout.index)
        try:
            args.svg.write_text(svg, encoding="utf-8")
        except OSError as error:
            raise OSError(f"cannot write {args.svg}: {error.strerror}.") from error
        text += f"\n\nDrawn in {args.svg}"
    return text


def _parse_shape(text: str) -> tuple[int, ...]:
    inside = text.strip()
    if inside[:1] + inside[-1:] in ("()", "[]", "{}"):
        inside = inside[1:-1].strip()
    sizes = re.split(r"\s*[xX\u00d7,]\s*|\s+", inside.removesuffix(",").strip())
    if not all(re.fullmatch("[0-9]{1,19}", size) for size in sizes):
        raise ValueError(
            f"cannot read the shape {text!r}. "
            "Give whole numbers, 0 or more, as in 2x17x5x4 or 2,17,5,4."
        )
    return tuple(map(int, sizes))


def _by(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


@dataclass(frozen=True)
class _Part:
    """One part of a tag: a loop of `count` steps, each `stride` elements long."""

    spelling: str
    axis: int
    count: int
    stride: int
    unit: int  # how far one step moves the index
    inner: bool


def _parts(layout: Layout) -> list[_Part]:
    def unit(axis: int, start: int) -> int:
        return math.prod(n for a, n in layout.inner_blocks[start:] if a == axis)

    parts = []
    for letter in (layout.tag or "")[: len(layout.shape)]:
        axis = LETTERS.index(letter.lower())
        count = layout.padded_shape[axis] // unit(axis, 0)
        stride = layout.strides[axis]
        parts.append(_Part(letter, axis, count, stride, unit(axis, 0), inner=False))
    for after, (axis, size) in enumerate(layout.inner_blocks, 1):
        stride = math.prod(n for _, n in layout.inner_blocks[after:])
        spelling = f"{size}{LETTERS[axis]}"
        parts.append(_Part(spelling, axis, size, stride, unit(axis, after), inner=True))
    return parts


def _words(parts: list[_Part]) -> list[str]:
    def meaning(part: _Part) -> str:
        noun = ("index", "indices") if part.unit == 1 else ("block", "blocks")
        words = f"axis {part.axis}: {part.count} {noun[part.count != 1]}"
        if part.unit > 1:
            words += f" of {part.unit}"
        return words + (" within a block" if part.inner else "")

    meanings = [meaning(part) for part in parts]
    width = max(map(len, meanings))
    return [
        f"{part.spelling:5} {words:{width}}   stride {part.stride}"
        for part, words in zip(parts, meanings, strict=True)
    ]


def _sizes(layout: Layout) -> list[str]:
    padding = layout.span - math.prod(layout.shape)
    waste = f"{padding} ({padding / layout.span:.1%} of the buffer)" if padding else "0"
    return [
        f"padded shape  {_by(layout.padded_shape)}",
        f"strides       {', '.join(map(str, layout.strides))}",
        f"values        {math.prod(layout.shape)}",
        f"padding       {waste}",
        f"buffer        {layout.span} ({4 * layout.span} bytes as f32)",
    ]


def _formula(parts: list[_Part]) -> list[str]:
    def term(part: _Part) -> str:
        text = LETTERS[part.axis]
        text += f" // {part.unit}" if part.unit > 1 else ""
        text += f" % {part.count}" if part.inner else ""
        text = f"({text})" if len(text) > 1 else text
        return text if part.stride == 1 else f"{text} * {part.stride}"

    return [" + ".join(map(term, parts))]


def _memory(layout: Layout) -> list[str]:
    """The first places, gathered into runs: along one axis, or of padding."""
    held = [layout.index(i) for i in range(min(layout.span, _MAX_PLACES))]
    lines: list[str] = []
    start = 0
    while start < len(held) and len(lines) < _MAX_RUNS:
        length, contents = _run(held[start:])
        places = f"{start}-{start + length - 1}" if length > 1 else str(start)
        lines.append(f"{places:9} {contents}")
        start += length
    if start < layout.span:
        lines.append(f"and {layout.span - start} more")
    return lines or ["none: the tensor is empty"]


def _run(held: list[tuple[int, ...] | None]) -> tuple[int, str]:
    """The length of the run that `held` starts with, and its indices as a slice."""
    first = held[0]
    if first is None:
        return len(list(takewhile(lambda at: at is None, held))), "padding"
    for axis, i in enumerate(first):
        before, after = first[:axis], first[axis + 1 :]
        n = 1
        while n < len(held) and held[n] == (*before, i + n, *after):
            n += 1
        if n > 1:
            return n, f"[{', '.join(map(str, (*before, f'{i}:{i + n}', *after)))}]"
    return 1, str(list(first))
