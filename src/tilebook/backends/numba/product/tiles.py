"""Which micro-kernels a stage of a schedule needs: one for each shape of tile."""

from functools import cache
from math import prod
from typing import NamedTuple

from tilebook.lowering.product.blocks import WORD
from tilebook.lowering.product.method import corrects_a, shift_of
from tilebook.lowering.product.micro import Micro, Read
from tilebook.lowering.product.schedule import Schedule, Stage
from tilebook.lowering.product.views import Matrices, View, across, depth_walk, moves

FAR_BYTES = 16 << 20  # an a and a result so large come from memory
SHORT_SUM = 256  # products
PIXELS_AHEAD, STRIP_AHEAD = 6 << 10, 2 << 10  # bytes, found by trying


class TileSet(NamedTuple):
    tiles: tuple[Micro, ...]  # the loops take the first that fits
    views: list[View]  # of a tile's factors and results


def tile_set(plan: Schedule, stage: Stage) -> TileSet:
    m, (term, method, _, a, b) = plan.matrices, stage
    dot, width = method.dot, method.width
    tables: list[tuple[str, View]] = []  # which are read with each run of the sum
    if term.a.scale and m.integer and method.scales_runs:
        tables.append(("a_scale", term.a.scale))
    if term.b.scale and method.scales_runs:
        tables.append(("b_scale", term.b.scale))
    if term.b.zero_point and not method.copies_b:
        tables.append(("b_zero_point", term.b.zero_point))
    results: list[tuple[str, View]] = []
    if term.a.zero_point and corrects_a(term, dot):
        results.append(("a_zero_point", term.a.zero_point))
    if plan.fused and stage is plan.stages[-1]:
        results += [("dst", m.results[0]), *[("source", x) for x in m.results[1:]]]

    views = [x for _, x in tables + results]
    if width > dot.lanes and "gather" in [across(m, x, width) for x in views]:
        width = dot.lanes
    of_tables = [_read(m, *x, width) for x in tables]
    along_k = method.lanes == "k"
    # One offset serves a register of columns, unless some operand is gathered.
    gathers = along_k or "gather" in [x.columns for x in of_tables]
    stride = depth_walk(b, method.b_group).stride
    gapless = method.lanes == "columns" and stride == width * method.b_group
    full = Micro(
        dot,
        dot.rows,
        1,
        width,
        (
            Read("a", a.type, "dense" if m.depthwise else "broadcast"),
            Read("b", b.type, "gather" if along_k else "dense", by_row=False),
            *of_tables,
        ),
        (
            Read("sums", plan.sums.type, "dense"),
            *[_read(m, *x, width) for x in results],
        ),
        m.epilogue,
        method.b_group,
        column_step=1 if gathers else dot.lanes,
        lanes=method.lanes,
        gapless=gapless,
        prefetch=_prefetch(m, stage, gapless),
        integer=m.integer,
        shift=shift_of(term.a.data.type, dot),
        scales_runs=method.scales_runs,
    )
    views.insert(len(tables), plan.sums)
    return TileSet(_shaped(full, _shapes(plan, full)), [a, b, *views])


def _read(m: Matrices, role: str, x: View, width: int) -> Read:
    if role == "dst":
        return Read(role, x.type, "dense")
    way = across(m, x, width) if moves(x.columns) else "broadcast"
    if role == "source":
        return Read(role, x.type, way, any(map(moves, x.rows)))
    return Read(role, x.type, way, by_row=role not in ("b_scale", "b_zero_point"))


def waits_for_memory(m: Matrices, stage: Stage) -> bool:
    """Whether a and the result outgrow the caches, with little work on each."""
    if m.taps * stage.term.depth > SHORT_SUM:
        return False
    depth = m.columns if m.depthwise else stage.term.depth
    bits = prod([axis.length for axis in m.axes]) * depth * stage.term.a.data.bits
    bits += m.batch * m.rows * m.columns * m.results[0].bits
    return m.groups * bits > 8 * FAR_BYTES


def _prefetch(m: Matrices, stage: Stage, gapless: bool) -> int:
    """The CPU fetches several streams ahead by itself, but one alone too timidly."""
    method = stage.method
    if method.lanes == "channels":  # past the pixels that a tile reads itself
        return PIXELS_AHEAD if waits_for_memory(m, stage) and not method.copies_a else 0
    if method.lanes == "k":
        return 0
    # Down a packed strip; or else along b's rows, to a later strip.
    return STRIP_AHEAD if gapless else 4 * WORD * method.width


def _shapes(plan: Schedule, full: Micro) -> tuple[tuple[int, int], ...]:
    """The rows and columns of those of a small, fixed set of tiles that this product
    can use, shortest and then widest first. `next_columns` counts on finding one that
    is tall enough for any columns that are left."""
    m, dot, width = plan.matrices, full.dot, full.dot.width
    along_k = full.lanes == "k"
    tallest = dot.rows * dot.vectors // 4 if along_k and full.width > 1 else dot.rows
    if dot.is_amx:
        heights = [dot.lanes] if m.rows <= dot.lanes else [tallest]
    elif m.rows == 1:
        heights = [1]
    else:  # the last three tiles of a region share their rows, so each is 2/3 full
        heights = list(range(2 * tallest // 3, tallest + 1))
        if any([axis.has_padding for axis in m.axes]):
            heights = [1, *heights]  # for the corners of an image
        elif m.rows <= tallest:
            heights = [max(m.rows, heights[0])]
        elif m.rows % tallest == 0 and len(m.axes) == 1:
            heights = [tallest]
    if along_k:
        return tuple((rows, full.width) for rows in heights)

    # One row has registers to spare, unless it unpacks eight k at a time.
    widest, shapes = 4 * (width if full.b_group < 8 else dot.lanes), []
    if m.rows == 1 and plan.tasks.columns.longest >= widest > width:
        shapes.append((1, widest))
    whole, rest = divmod(m.columns, width)
    if whole:
        shapes += [(rows, width) for rows in heights]
    if dot.lanes < width // 2 <= rest:
        shapes.append((tallest, width // 2))
        rest -= width // 2
    if rest:
        shapes.append((tallest, dot.lanes))
    return tuple(shapes)


@cache  # there are about as few of these as there are kernels
def _shaped(full: Micro, shapes: tuple[tuple[int, int], ...]) -> tuple[Micro, ...]:
    tiles, dot = [], full.dot
    for rows, columns in shapes:
        width = min(full.width, columns)
        masked = columns == dot.lanes or full.lanes == "k"
        tile = full._replace(rows=rows, strips=columns // width, width=width)
        if full.lanes == "columns" and columns != dot.width:
            # Several strips need no prefetch, and an edge serves any layout of b.
            tile = tile._replace(
                gapless=full.gapless and columns > dot.width, prefetch=0
            )
        tiles.append(tile._replace(masked=masked))
    return tuple(tiles)
