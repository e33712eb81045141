"""The inner loop: move one tile through the registers, for each tile of a panel."""

from collections.abc import Iterator
from functools import cache
from itertools import count
from typing import Any

from numba import types

from tilebook.backends.numba.epilogue.stages import Picked, run_epilogue
from tilebook.backends.numba.intrinsics import after, constant, emitted
from tilebook.backends.numba.jit import WORDS, Words, compiled
from tilebook.lowering.epilogue import Epilogue
from tilebook.lowering.nest.tiles import Fetch, Tile
from tilebook.simd._emit import vec
from tilebook.simd._emit.llvm import prefetch
from tilebook.simd._emit.vec import Vec


def emit_tile(
    builder: Any,
    tile: Tile,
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
    tile: Tile, epilogue: Epilogue, stream: bool, ahead: tuple[int, ...]
) -> Any:
    """The loop over a panel's tiles, compiled for this tile or loaded from the disk."""
    line_counts = [tile.rows, *(fetch.lines for fetch in tile.fetches)]

    @emitted(types.void, WORDS, WORDS, WORDS, WORDS, WORDS)
    def move_tile(
        builder: Any,
        origins: Any,
        offsets: Any,
        lines: Any,
        parameters: Any,
        following: Any,
    ) -> None:
        for at, k in enumerate(ahead, len(line_counts)):
            prefetch(
                builder,
                builder.add(
                    constant(builder, following, k), constant(builder, offsets, at)
                ),
            )
        addresses, line = [], count()
        for k, line_count in enumerate(line_counts):
            start = builder.add(
                constant(builder, origins, k), constant(builder, offsets, k)
            )
            # The first line starts at 0, and needs no register to say so.
            others = [
                constant(builder, lines, next(line)) for _ in range(line_count - 1)
            ]
            addresses.append([start, *(builder.add(start, other) for other in others)])
        emit_tile(builder, tile, epilogue, addresses, parameters, stream)

    line_words = sum(line_counts) - len(line_counts)
    tile_words = len(line_counts) + len(ahead)

    def move_panel(
        table: Words, origins: Words, parameters: Words, following: Words
    ) -> None:
        """The table counts the tiles, says where each line of a tile starts, and then
        lists the tiles: each operand's offset, and lines of the next panel to fetch."""
        lines, offsets = after(table, 1), after(table, 1 + line_words)
        for _ in range(table[0]):
            move_tile(origins, offsets, lines, parameters, following)
            offsets = after(offsets, tile_words)

    variant = tile, epilogue, stream, ahead
    return compiled(move_panel, WORDS, WORDS, WORDS, WORDS, variant=variant)
