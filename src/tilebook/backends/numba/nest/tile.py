"""The inner loop: move one tile through the registers, for each tile of a panel."""

from collections.abc import Iterator
from functools import cache
from itertools import count
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from tilebook.backends.numba.epilogue.stages import Picked, run_epilogue
from tilebook.backends.numba.intrinsics import after, constant, emitted, loop, opaque
from tilebook.backends.numba.jit import WORDS, Words, compiled
from tilebook.lowering.epilogue import Epilogue
from tilebook.lowering.nest.panels import Panels, trains
from tilebook.lowering.nest.tiles import Fetch, Offsets, TileShape
from tilebook.simd._emit import vec
from tilebook.simd._emit.llvm import prefetch
from tilebook.simd._emit.vec import Vec


def emit_tile(
    builder: Any,
    tile: TileShape,
    epilogue: Epilogue,
    addresses: list[list[Any]],
    parameters: Any,
    stream: bool,
) -> None:
    """Load, rearrange, compute and store. Each operand has an address for each line."""
    (targets, *sources), (dst_bits, *src_bits) = addresses, epilogue.bits
    fetched = [
        _rows(fetch, [vec.load(builder, line, bits, fetch.length) for line in lines])
        for fetch, lines, bits in zip(tile.fetches, sources, src_bits, strict=False)
    ]
    for target in targets:
        row = vec.zeros(builder, dst_bits, len(tile.real))
        if fetched:
            values = run_epilogue(
                [next(rows) for rows in fetched], epilogue, parameters
            )
            # Padding goes in last, so it is zero whatever the epilogue makes of 0.
            lanes = count()
            row = values.pick(
                next(lanes) if real else values.lanes for real in tile.real
            )
        vec.store(row, target, dst_bits, stream)


def _rows(fetch: Fetch, lines: list[Vec]) -> Iterator[Vec]:
    """One source's loads, arranged as the rows of the destination."""
    if fetch.picks is None:
        yield from vec.transpose(lines)
        return
    if fetch.repeats:
        yield from (Picked(vec.join(lines), picks) for picks in fetch.picks)
        return
    for picks in fetch.picks:
        first, last = min(picks) // fetch.length, max(picks) // fetch.length
        loaded = vec.join(lines[first : last + 1])
        yield loaded.pick(pick - first * fetch.length for pick in picks)


@cache
def panel_kernel(
    tile: TileShape, epilogue: Epilogue, stream: bool, ahead: tuple[int, ...]
) -> Any:
    """The loop over a panel's tiles, compiled for this tile or loaded from the disk.
    `ahead` has the operand of each line of the next panel that a tile prefetches."""
    line_counts = [tile.rows, *(fetch.lines for fetch in tile.fetches)]
    operands, has_trains = len(line_counts), goes_in_trains(tile)
    columns, line_words = operands + len(ahead), sum(line_counts) - operands

    def emit_at(builder: Any, places: list[Any], lines: Any, parameters: Any) -> None:
        for place in places[operands:]:
            prefetch(builder, place)
        addresses, line = [], count()
        for start, line_count in zip(places, line_counts, strict=False):
            # The first line starts at 0, and needs no register to say so.
            others = [
                constant(builder, lines, next(line)) for _ in range(line_count - 1)
            ]
            addresses.append([start, *(builder.add(start, other) for other in others)])
        emit_tile(builder, tile, epilogue, addresses, parameters, stream)

    @emitted(types.void, WORDS, WORDS, WORDS, WORDS, WORDS, WORDS)
    def move_train(builder: Any, *tables: Any) -> None:
        train, steps, lines, origins, following, parameters = tables
        bases = [constant(builder, origins, k) for k in range(operands)]
        bases += [constant(builder, following, k) for k in ahead]
        firsts = [
            builder.add(base, constant(builder, train, k))
            for k, base in enumerate(bases)
        ]
        if not has_trains:
            emit_at(builder, firsts, lines, parameters)
            return
        cursors = [cgutils.alloca_once_value(builder, first) for first in firsts]
        with loop(builder, constant(builder, train, columns)):
            places = [builder.load(cursor) for cursor in cursors]
            emit_at(builder, places, lines, parameters)
            for k, (place, cursor) in enumerate(zip(places, cursors, strict=True)):
                moved = builder.add(place, constant(builder, steps, k))
                builder.store(opaque(builder, moved), cursor)

    def move_panel(
        table: Words, origins: Words, parameters: Words, following: Words
    ) -> None:
        trains, steps = table[0], after(table, 1)
        lines = after(steps, columns)
        train = after(lines, line_words)
        for _ in range(trains):
            move_train(train, steps, lines, origins, following, parameters)
            train = after(train, columns + has_trains)

    variant = tile, epilogue, stream, ahead
    return compiled(move_panel, WORDS, WORDS, WORDS, WORDS, variant=variant)


def goes_in_trains(tile: TileShape) -> bool:
    """A long table competes with the tensors for the first cache, and a simple tile
    then waits for its offsets. A transpose has no registers to spare for a train."""
    return not tile.transposes


def panel_table(panels: Panels) -> Offsets:
    """What `panel_kernel` reads: the number of trains, the steps within one, where a
    tile's further lines start, and then each train's first tile and its length. Tiles
    that do not go in trains are listed singly, with no length."""
    (tile, lines, _), tiles, _ = panels
    steps, listed = np.zeros_like(tiles[0]), tiles
    if goes_in_trains(tile):
        steps, firsts, lengths = trains(tiles)
        listed = np.column_stack([firsts, lengths])
    further = (starts[1:] for starts in lines)
    return np.concatenate([[len(listed)], steps, *further, listed.ravel()])
