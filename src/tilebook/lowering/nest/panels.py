"""Panels: as many tiles as fit the cache together, listed in a table."""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from tilebook.lowering.epilogue import Epilogue
from tilebook.lowering.nest.loops import Loop, Nest, added, padding_of, simplify
from tilebook.lowering.nest.tiles import CRITICAL_STRIDE, Offsets, Tiling, grid, tiling

MAX_PADDED_ROW = 32  # the padding of a longer row is written in a pass of its own

PANEL_TILES = 256
STREAMED_LONGER = 4  # times, than the stretches of a source
SCATTERED_LARGER = 4  # times, is a panel that does not start where the last one ended
EVICTED_BITS = 8 * (128 << 10)  # a source this long may not last to its next use


class Panels(NamedTuple):
    tiling: Tiling
    tiles: Offsets  # each operand's offset of each tile, within a panel
    nest: Nest  # where each panel starts


def panels(
    nest: Nest,
    epilogue: Epilogue,
    *,
    once: bool = False,
    large: bool = False,
    wide: bool = False,
) -> Iterator[Panels]:
    """Cut up a nest. Unless `once`, some elements at the edges are written twice.
    A `large` nest is one that does not fit the cache. A `wide` register holds a whole
    cache line.

    A run of 40 takes two tiles of 32. The second steps back, to end with the run:

    >>> run = Nest((0, 0), (Loop(40, (1, 1)),))
    >>> (panel,) = panels(run, Epilogue("u32", ("u32",)))
    >>> str(panel.tiling.tile), panel.tiles.tolist()
    ('1 load of 32; 1 store of 32', [[0, 0], [8, 8]])
    """
    if not nest.loops:
        nest = Nest(nest.origins, (Loop(1, (1,) * len(nest.origins)),))
    if nest.zeros and nest.loops[-1].extent + nest.zeros > MAX_PADDED_ROW:
        pieces = [Nest(nest.origins, nest.loops), simplify(padding_of(nest))]
    else:
        tiled = tiling(nest, epilogue, large, wide)
        ragged = [k for k, step in tiled.box.items() if nest.loops[k].extent % step]
        if not (once and ragged):
            yield from grouped(nest, tiled, epilogue, large)
            return
        pieces = _whole_tiles_and_rest(nest, ragged[0], tiled.box[ragged[0]])
    for piece in pieces:
        yield from panels(piece, epilogue, once=once, large=large, wide=wide)


def _whole_tiles_and_rest(nest: Nest, k: int, step: int) -> list[Nest]:
    loops, loop = nest.loops, nest.loops[k]
    whole = loop.extent - loop.extent % step
    return [
        Nest(
            added(nest.origins, loop.scaled(first)),
            (*loops[:k], Loop(extent, loop.strides), *loops[k + 1 :]),
            nest.zeros,
        )
        for first, extent in ((0, whole), (whole, loop.extent - whole))
    ]


def grouped(
    nest: Nest, tiled: Tiling, epilogue: Epilogue, large: bool
) -> Iterator[Panels]:
    """Group the tiles into equal panels, and what is left over into smaller ones."""
    steps = [tiled.box.get(k, 1) for k in range(len(nest.loops))]
    reread = _long_broadcasts(nest, epilogue.bits) if large else []
    most = PANEL_TILES * (SCATTERED_LARGER if reread else 1)
    streamed = large and tiled.tile.transposes
    sizes = _panel_sizes(nest, steps, epilogue.bits, most, streamed)
    leader = 0 if large else _leader(nest, tiled, epilogue)
    # Count each operand's lines from its first.
    start = added(nest.origins, tuple(int(lines[0]) for lines in tiled.lines))
    tiled = tiled._replace(lines=tuple(lines - lines[0] for lines in tiled.lines))
    for choice in product(*map(_chunks, nest.loops, steps, sizes)):
        origins, inner, outer = start, [], []
        for loop, step, chunk in zip(nest.loops, steps, choice, strict=True):
            first, count, size = chunk
            origins = added(origins, loop.scaled(first))
            # No masks: the last tile steps back, so that it ends at the edge.
            inner.append((loop, [*range(0, size - step, step), size - step]))
            if count > 1:
                outer.append(Loop(count, loop.scaled(size)))
        inner.sort(key=lambda pair: -abs(pair[0].strides[leader]))
        outer.sort(key=lambda loop: any(not loop.strides[k] for k in reread))
        yield Panels(tiled, grid(inner), Nest(origins, tuple(outer)))


def _long_broadcasts(nest: Nest, bits: tuple[int, ...]) -> list[int]:
    """The sources that are read several times, and are too long to stay in the cache.
    Panels that use the same piece of one should follow each other."""
    return [
        k
        for k in range(1, len(nest.origins))
        if EVICTED_BITS
        <= bits[k] * prod(loop.extent for loop in nest.loops if loop.strides[k])
        < bits[k] * nest.size
    ]


def _leader(nest: Nest, tiled: Tiling, epilogue: Epilogue) -> int:
    """The operand in whose order a panel's tiles run. It finishes each of its cache
    lines at once, while the others' lines must wait in the cache for later tiles."""
    fetches = list(enumerate(tiled.tile.fetches, 1))
    source = next((k for k, fetch in fetches if fetch.picks is None), 0)
    if not source:
        short = tiled.box.get(len(nest.loops) - 1) == nest.loops[-1].extent
        return int(bool(fetches) and short and all(x.strides[1] for x in nest.loops))
    dst, src = (
        abs(int(tiled.lines[k][1] - tiled.lines[k][0])) * epilogue.bits[k]
        for k in (0, source)
    )
    if src % CRITICAL_STRIDE == 0:
        return source
    return 0 if dst % CRITICAL_STRIDE == 0 or dst < src else source


def _panel_sizes(
    nest: Nest, steps: list[int], bits: tuple[int, ...], most: int, streamed: bool
) -> list[int]:
    """From one tile, keep doubling the shortest stretch of memory that the panel
    touches: long stretches use whole cache lines, and let the CPU fetch ahead."""
    loops, sizes = nest.loops, list(steps)
    if streamed and bits[0] == max(bits):  # the ends of a streamed stretch are slow
        bits = bits[0], *(STREAMED_LONGER * each for each in bits[1:])
    # A broadcast operand is small, and stays in the cache whatever the order.
    whole = [k for k in range(len(nest.origins)) if all(x.strides[k] for x in loops)]
    while prod(-(-n // step) for n, step in zip(sizes, steps, strict=True)) < most:
        stretches = [
            (abs(loop.strides[operand]) * sizes[k] * bits[operand], k)
            for k, loop in enumerate(loops)
            for operand in whole
            if sizes[k] < loop.extent
        ]
        if not stretches:
            break
        _, k = min(stretches)
        sizes[k] = 2 * sizes[k] if 3 * sizes[k] < loops[k].extent else loops[k].extent
    return sizes


class Trains(NamedTuple):
    """A train is some successive tiles, each the same `steps` from the one before."""

    steps: Offsets  # of each operand
    firsts: Offsets  # each train's first tile
    lengths: Offsets


def trains(tiles: Offsets) -> Trains:
    """A panel's table of tiles, shortened. Here the last tile steps back:

    >>> steps, firsts, lengths = trains(np.array([[0], [32], [64], [70]]))
    >>> steps.tolist(), firsts.tolist(), lengths.tolist()
    ([32], [[0], [70]], [3, 1])
    """
    gaps = np.diff(tiles, axis=0, prepend=tiles[:1])
    steps = gaps[min(1, len(tiles) - 1)]
    starts = np.flatnonzero(np.append(True, (gaps[1:] != steps).any(axis=1)))
    return Trains(steps, tiles[starts], np.diff(starts, append=len(tiles)))


class _Chunks(NamedTuple):
    """Equal stretches of one loop, each of which belongs to one panel."""

    first: int
    repeats: int
    size: int


def _chunks(loop: Loop, step: int, size: int) -> list[_Chunks]:
    """The whole chunks, and a last one that is long enough to hold a tile."""
    repeats, left = divmod(loop.extent, size)
    if 0 < left < step:
        repeats, left = repeats - 1, left + size
    both = _Chunks(0, repeats, size), _Chunks(repeats * size, 1, left)
    return [chunks for chunks in both if chunks.repeats and chunks.size]
