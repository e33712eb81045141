"""Cut a nest into tiles that fit a CPU's registers, and panels that fit its cache."""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tilebook.lowering.epilogue import Epilogue
from tilebook.lowering.nest import Loop, Nest

LANES = 16  # the width of a transposed tile, and the most lines that a tile has
MAX_PADDED_ROW = 32
RUN_BITS = 1024
PANEL_TILES = 128

Offsets: TypeAlias = NDArray[np.int64]


class Tile(NamedTuple):
    """What one step of the inner loop moves. Only this and the epilogue are compiled.

    It loads `loads` lines of `length` neighbours, and stores `stores` lines of
    `len(real)` neighbours. The loaded elements fill the real lanes in the order they
    came, or column by column if `transposed`. The other lanes are padding.
    """

    loads: int
    length: int
    stores: int
    real: tuple[bool, ...]
    transposed: bool = False
    packed_src: bool = False  # each loaded line starts where the one before it ends
    packed_dst: bool = False


class Panels(NamedTuple):
    """Loops over a panel: a list of tiles, which may overlap each other's edges."""

    tile: Tile
    src_lines: Offsets  # where each line starts, within a tile
    dst_lines: Offsets
    tiles: Offsets  # (src, dst) of each tile, within the panel
    nest: Nest  # where each panel starts


# How many steps of each loop a tile or a panel covers, by the loop's place in its nest.
Box: TypeAlias = dict[int, int]


def panels(nest: Nest, epilogue: Epilogue) -> Iterator[Panels]:
    if not nest.loops:
        nest = nest._replace(loops=(Loop(1, 1, 1),))
    *outer, row = nest.loops
    if nest.zeros and row.extent + nest.zeros > MAX_PADDED_ROW:
        zeros = (*outer, Loop(nest.zeros, 0, 1))
        yield from panels(nest._replace(zeros=0), epilogue)
        yield from panels(Nest(0, nest.dst + row.extent, zeros, fill=True), epilogue)
        return
    shaped = _transposed_tile(nest, epilogue) or _straight_tile(nest, epilogue)
    yield from cut(nest, *shaped, epilogue)


def _transposed_tile(
    nest: Nest, epilogue: Epilogue
) -> tuple[Tile, Offsets, Offsets, Box] | None:
    """A tile for a nest in which neighbours in the source end up far apart."""
    loops, last = nest.loops, len(nest.loops) - 1
    down = next((k for k, loop in enumerate(loops) if loop.src == 1), last)
    if nest.fill or down == last or loops[last].dst != 1 or loops[last].src == 1:
        return None
    height = min(LANES, max(4, 128 // epilogue.src_bits))
    rows = _neighbours([loop.src for loop in loops], nest, height, taken={last})
    columns = _neighbours([loop.dst for loop in loops], nest, LANES, taken=set(rows))
    src_lines = _offsets(nest, columns)[:, 0]
    dst_lines = _offsets(nest, rows)[:, 1]
    real = _real_lanes(nest, columns)
    tile = Tile(
        len(src_lines),
        len(dst_lines),
        len(dst_lines),
        real,
        transposed=True,
        packed_src=len(dst_lines) <= 4 and _packed(src_lines, len(dst_lines)),
        packed_dst=len(real) <= 4 and _packed(dst_lines, len(real)),
    )
    return tile, src_lines, dst_lines, rows | columns


def _straight_tile(
    nest: Nest, epilogue: Epilogue
) -> tuple[Tile, Offsets, Offsets, Box]:
    """A tile of runs that are neighbours on both sides. A run may be one element."""
    loops, last = nest.loops, len(nest.loops) - 1
    row = loops[last]
    lanes = RUN_BITS // max(epilogue.src_bits, epilogue.dst_bits, 8)
    run: Box = {}
    if row.dst == 1 and (row.src == 1 or nest.fill):
        run = {last: row.extent if nest.zeros else _step(row.extent, lanes)}
    length = run.get(last, 1)
    lanes = min(lanes, LANES * length)
    box = _neighbours([loop.dst for loop in loops], nest, lanes, taken=set())
    several = {k: steps for k, steps in box.items() if k not in run}
    real = _real_lanes(nest, box)
    more: Box = {}
    if (k := last - len(box)) >= 0 and 2 * len(
        real
    ) <= lanes:  # too little for one step
        more = {k: _step(loops[k].extent, min(4, lanes // len(real)))}
    src_lines = _offsets(nest, more | several)[:, 0]
    dst_lines = _offsets(nest, more)[:, 1]
    if nest.fill:
        src_lines, length, real = src_lines[:0], 0, (False,) * len(real)
    tile = Tile(len(src_lines), length, len(dst_lines), real)
    return tile, src_lines, dst_lines, box | more


def _neighbours(strides: list[int], nest: Nest, lanes: int, taken: set[int]) -> Box:
    """Up to `lanes` elements that lie side by side, from as many loops as it takes."""
    box: Box = {}
    width = 1
    while not box or 2 * width <= lanes:
        free = (k for k in range(len(strides)) if k not in taken and k not in box)
        k = max((k for k in free if strides[k] == width), default=None)
        if k is None:
            break
        extent = nest.loops[k].extent
        zeros = nest.zeros if k == len(strides) - 1 else 0
        box = {k: extent if zeros else _step(extent, lanes // width)} | box
        if box[k] < extent:
            break
        width *= extent + zeros
    return box


def _step(extent: int, most: int) -> int:
    """A power of two, so that few tiles need compiling; but three colours stay whole."""
    return 3 if extent == 3 <= most else 1 << min(extent, most).bit_length() - 1


def _real_lanes(nest: Nest, box: Box) -> tuple[bool, ...]:
    row = box.get(len(nest.loops) - 1, 1)
    return ((True,) * row + (False,) * nest.zeros) * (prod(box.values()) // row)


def _packed(lines: Offsets, length: int) -> bool:
    return bool((np.diff(lines) == length).all())


def _offsets(nest: Nest, box: Box) -> Offsets:
    """(src, dst) of each element of a box, with its last loop running fastest."""

    return _grid([(nest.loops[k], range(steps)) for k, steps in box.items()])


def _grid(loops: list[tuple[Loop, range | list[int]]]) -> Offsets:
    offsets = np.zeros((1, 2), np.int64)
    for loop, steps in loops:
        moves = np.multiply.outer(np.array(steps, np.int64), (loop.src, loop.dst))
        offsets = (offsets[:, None] + moves).reshape(-1, 2)
    return offsets


def cut(
    nest: Nest,
    tile: Tile,
    src_lines: Offsets,
    dst_lines: Offsets,
    box: Box,
    epilogue: Epilogue,
) -> Iterator[Panels]:
    """Group the tiles into equal panels, and what is left over into smaller ones."""
    steps = [box.get(k, 1) for k in range(len(nest.loops))]
    sizes = _panel_sizes(nest, steps, epilogue)
    for choice in product(*map(_chunks, nest.loops, steps, sizes)):
        src, dst, inner, outer = nest.src, nest.dst, [], []
        for loop, step, (first, count, size) in zip(
            nest.loops, steps, choice, strict=True
        ):
            src, dst = src + first * loop.src, dst + first * loop.dst
            # No masks: the last tile steps back to end at the edge, and moves some twice.
            inner.append((loop, [*range(0, size - step, step), size - step]))
            if count > 1:
                outer.append(Loop(count, size * loop.src, size * loop.dst))
        tiles = _grid([*inner])
        yield Panels(tile, src_lines, dst_lines, tiles, Nest(src, dst, tuple(outer)))


def _panel_sizes(nest: Nest, steps: list[int], epilogue: Epilogue) -> list[int]:
    """Grow from one tile, always on the side whose stretch of memory is shorter."""
    loops, sizes = nest.loops, list(steps)
    sides = [([loop.dst for loop in loops], epilogue.dst_bits)]
    if not nest.fill:
        sides.append(([abs(loop.src) for loop in loops], epilogue.src_bits))
    while growing := [k for k, loop in enumerate(loops) if sizes[k] < loop.extent]:
        if (
            prod(-(-n // step) for n, step in zip(sizes, steps, strict=True))
            >= PANEL_TILES
        ):
            break
        _, k = min(
            (strides[k] * sizes[k] * bits, k)
            for strides, bits in sides
            for k in [min(growing, key=lambda k: strides[k] * sizes[k])]
        )
        sizes[k] = 2 * sizes[k] if 3 * sizes[k] < loops[k].extent else loops[k].extent
    return sizes


def _chunks(loop: Loop, step: int, size: int) -> list[tuple[int, int, int]]:
    """(first, count, size) of whole chunks, and of a last one that holds a tile."""
    count, left = divmod(loop.extent, size)
    if 0 < left < step:
        count, left = count - 1, left + size
    chunks = [(0, count, size), (count * size, 1, left)]
    return [chunk for chunk in chunks if chunk[1] and chunk[2]]
