"""The inner loop: move one tile through the registers, for each tile of a panel."""

from functools import cache
from itertools import count
from typing import Any

from numba import types

from tilebook.backends.numba import simd
from tilebook.backends.numba.convert import run_epilogue
from tilebook.backends.numba.intrinsics import I64, INT, after, emitted, prefetch
from tilebook.backends.numba.jit import WORDS, Words, compiled
from tilebook.backends.numba.simd import Vec
from tilebook.lowering.epilogue import Epilogue
from tilebook.lowering.tiles import Tile


def move_tile(
    builder: Any,
    tile: Tile,
    epilogue: Epilogue,
    src: list[Any],
    dst: list[Any],
    stream: bool,
) -> None:
    """Emit the moves from the lines at the addresses `src` to those at `dst`."""
    if not tile.loads:
        rows = [simd.zeros(builder, epilogue.dst_bits, len(tile.real))] * tile.stores
    else:
        real = tile.real * tile.stores if tile.packed_dst else tile.real
        rows = _gather_rows(builder, tile, epilogue.src_bits, src)
        # Padding goes in last, so that it is zero whatever the epilogue makes of 0.
        rows = [_pad(run_epilogue(row, epilogue), real) for row in rows]
    for row, address in zip(rows, dst, strict=False):
        simd.store(row, address, epilogue.dst_bits, stream)


def _gather_rows(builder: Any, tile: Tile, bits: int, src: list[Any]) -> list[Vec]:
    """Load the tile, and arrange it as the rows that the destination wants."""
    loads, length = tile.loads, tile.length
    if tile.packed_src:
        lines = [simd.load(builder, src[0], bits, loads * length)]
    else:
        lines = [simd.load(builder, address, bits, length) for address in src]
    if not tile.transposed:
        each = loads // tile.stores
        return [simd.join(lines[k : k + each]) for k in range(0, loads, each)]
    columns = [range(k, loads * length, length) for k in range(length)]
    if tile.packed_dst:  # a few long lines, interleaved
        return [simd.join(lines).pick(lane for column in columns for lane in column)]
    if tile.packed_src:  # the reverse
        return [lines[0].pick(column) for column in columns]
    return simd.transpose(lines)


def _pad(row: Vec, real: tuple[bool, ...]) -> Vec:
    lanes = count()
    return row.pick(next(lanes) if is_real else row.lanes for is_real in real)


step: Any = None
LINES = AHEAD = 0


def move_panel(table: Words, src: int, dst: int, ahead: int) -> None:
    tiles = after(table, 1 + LINES)
    for _ in range(table[0]):
        for line in range(AHEAD):
            prefetch(ahead + tiles[2 + line])
        step(after(table, 1), src + tiles[0], dst + tiles[1])
        tiles = after(tiles, 2 + AHEAD)


@cache
def panel_kernel(tile: Tile, epilogue: Epilogue, stream: bool, ahead: int) -> Any:
    variant = tile, epilogue, stream, ahead
    return compiled(
        move_panel,
        WORDS,
        INT,
        INT,
        INT,
        variant=variant,
        step=_step(tile, epilogue, stream),
        LINES=tile.loads + tile.stores,
        AHEAD=ahead,
    )


def _step(tile: Tile, epilogue: Epilogue, stream: bool) -> Any:
    @emitted(types.void, WORDS, INT, INT)
    def step(builder: Any, lines: Any, src: Any, dst: Any) -> None:
        starts = [src] * tile.loads + [dst] * tile.stores
        addresses = [
            builder.add(start, read_constant(builder, lines, k))
            if k not in (0, tile.loads)
            else start
            for k, start in enumerate(starts)
        ]
        move_tile(
            builder,
            tile,
            epilogue,
            addresses[: tile.loads],
            addresses[tile.loads :],
            stream,
        )

    return step


def read_constant(builder: Any, table: Any, at: int) -> Any:
    word = builder.load(builder.gep(table, [I64(at)]))
    word.set_metadata("invariant.load", builder.module.add_metadata([]))
    return word
