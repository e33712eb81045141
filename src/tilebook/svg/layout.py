"""A layout drawn twice: by index, as its user sees it, and in memory order."""

import itertools
import math
from collections.abc import Callable

from tilebook.svg.canvas import CELL, LETTER, LINE, Canvas, Cell, Svg

Index = tuple[int, ...]

MAX_CELLS = 256  # in each half of the picture
_MAX_LINES = 16
_MAX_PANELS = 18
_WIDTH = 16 * CELL
_GAP = 8


def draw_layout(
    title: str,
    shape: Index,
    span: int,
    offset: Callable[[Index], int],
    index: Callable[[int], Index | None],
    value: Callable[[Index], str] | None = None,
) -> Svg:
    """Draw the elements by index, and below them the memory that holds them.

    An element has the same colour and the same label in both halves. Each half
    has at most 256 cells: of a larger layout, only a corner is looked at.

    Args:
        title: The heading.
        shape: The logical shape.
        span: The length of the memory, in elements.
        offset: Where an index lies in memory.
        index: Which index an offset holds, or None if it is padding.
        value: The label of an index; by default, its offset.
    """
    canvas = Canvas()
    y = canvas.paragraph(0, title, bold=True) + 4
    if 0 in shape:
        canvas.paragraph(y, "No elements, and no memory.")
        return canvas.finish(f"{title}: no elements")

    # Channels tell an image's layouts apart; rows do so for a matrix.
    axis = 1 if len(shape) > 2 and shape[1] > 1 else _first_long_axis(shape)

    def cell(at: Index | None, place: int) -> Cell:
        if at is None:
            return Cell(hatched=True, hint=f"offset {place}: no element")
        text = value(at) if value else str(place)
        return Cell(text, at[axis] if at else 0, hint=f"{list(at)} at offset {place}")

    # Long labels need wide cells, and so fewer of them on a line.
    for columns in (16, 8, 4, 2):
        corner = _corner(shape, columns)
        grid = {
            at: cell(at, offset(at)) for at in itertools.product(*map(range, corner))
        }
        strip = [cell(index(i), i) for i in range(min(span, columns * _MAX_LINES))]
        letters = max(len(c.text) for c in (*grid.values(), *strip))
        if LETTER * letters + 2 <= _WIDTH // columns:
            break
    width = min(_WIDTH // columns, max(CELL, round(LETTER * letters) + 4))

    heading = "Values by index" if value else "Offsets by index"
    if corner != shape:
        heading += f": only a corner, {_by(corner)} of {_by(shape)}"
    y = canvas.paragraph(y, heading) + 2
    y = _draw_grid(canvas, y, corner, grid, width) + 4

    heading = "Memory"
    if len(strip) < span:
        heading += f": only the first {len(strip)} of {span:,} places"
    if any(c.hatched for c in strip):
        heading += " (hatched: padding or a gap)"
    y = canvas.paragraph(y, heading) + 2
    _draw_strip(canvas, y, strip, columns, width)
    return canvas.finish(f"{title}: the elements by index, and their order in memory")


def _first_long_axis(shape: Index) -> int:
    return next((axis for axis, size in enumerate(shape) if size > 1), 0)


def _by(shape: Index) -> str:
    return "x".join(map(str, shape))


def _corner(shape: Index, columns: int) -> Index:
    """The part of `shape` to draw: it fits the page, and has at most MAX_CELLS."""
    limits = [columns, _MAX_LINES, *[_MAX_PANELS] * len(shape)]
    corner = [min(pair) for pair in zip(reversed(shape), limits, strict=False)][::-1]
    while math.prod(corner) > MAX_CELLS or math.prod(corner[:-2]) > _MAX_PANELS:
        axes = range(len(corner) - (0 if math.prod(corner) > MAX_CELLS else 2))
        # Give up a batch first: the memory that is drawn belongs to its first image.
        batch = len(corner) > 3 and corner[0] > 1
        corner[0 if batch else max(axes, key=corner.__getitem__)] -= 1
    return tuple(corner)


def _draw_grid(
    canvas: Canvas, y: float, corner: Index, grid: dict[Index, Cell], width: int
) -> float:
    """Draw a panel of the last two axes for each index of the others."""
    rows, columns = (1, 1, *corner)[-2:]
    outers = list(itertools.product(*map(range, corner[:-2])))
    names = [f"[{','.join(map(str, outer))}]" if outer else "" for outer in outers]
    top = LINE if len(corner) > 2 else 0
    step_x = max(columns * width, LETTER * len(names[-1])) + _GAP
    step_y = top + rows * CELL + _GAP
    across = max(1, int((_WIDTH + 4 * _GAP) // step_x))

    cells = iter(grid.values())
    for n, name in enumerate(names):
        x0, y0 = n % across * step_x, y + n // across * step_y
        if name:
            canvas.text(x0, y0, name)
        for i, j in itertools.product(range(rows), range(columns)):
            canvas.cell(x0 + j * width, y0 + top + i * CELL, width, next(cells))
    return y + math.ceil(len(names) / across) * step_y


def _draw_strip(
    canvas: Canvas, y: float, strip: list[Cell], columns: int, width: int
) -> None:
    """Draw memory in lines, each followed by the offset at which it starts."""
    for place, cell in enumerate(strip):
        line, column = divmod(place, columns)
        canvas.cell(column * width, y + line * CELL, width, cell)
        if column == 0 and len(strip) > columns:
            canvas.text(columns * width + 4, y + line * CELL + 4, f"+{place}")
