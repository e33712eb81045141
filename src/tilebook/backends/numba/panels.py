"""The implementation `tiles`: loops over panels, shared out among the threads."""

import os
from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np

from tilebook.backends import Kernel
from tilebook.backends.numba.intrinsics import (
    INT,
    address_of,
    after,
    call_at,
    fence,
    words,
)
from tilebook.backends.numba.jit import WORDS, Words, compiled
from tilebook.backends.numba.pool import count_parts, launcher
from tilebook.backends.numba.tile import panel_kernel
from tilebook.core.dtypes import DType
from tilebook.lowering import Declined
from tilebook.lowering.epilogue import Epilogue, epilogue
from tilebook.lowering.moves import Move
from tilebook.lowering.nest import Nest, nests
from tilebook.lowering.tiles import Offsets, Panels, panels

# A record for each nest of panels: these words, then (extent, src, dst) of each loop,
# innermost first, then the panel's own table. The first word counts the records.
_LENGTH, _CODE, _BUFFER, _SRC, _DST, _COUNT, _DEPTH, _LOOPS = range(8)


def tiled(moves: list[Move], inputs: int) -> Kernel:
    cut = [
        (move, found)
        for move in moves
        for nest in nests(move)
        for found in panels(nest, move.epilogue)
    ]
    return run_panels(cut, inputs)


def zeroed(padding: Iterable[Nest], dtype: DType, inputs: int) -> Kernel:
    """A kernel that writes only padding."""
    move = Move(-1, 0, 0, (), epilogue(dtype, dtype))
    return run_panels(
        [(move, found) for nest in padding for found in panels(nest, move.epilogue)],
        inputs,
    )


def run_panels(cut: list[tuple[Move, Panels]], inputs: int) -> Kernel:
    traffic = sum(_traffic(found, move.epilogue) for move, found in cut)
    records = [_record(found, move) for move, found in cut]
    table = np.concatenate([[len(records)], *records], dtype=np.int64)
    return launcher(_kernel(), table, inputs, count_parts(traffic, len(records)))


def _traffic(found: Panels, epilogue: Epilogue) -> int:
    tile = found.tile
    bits = tile.loads * tile.length * epilogue.src_bits
    bits += tile.stores * len(tile.real) * epilogue.dst_bits
    return bits * len(found.tiles) * found.nest.size // 8


def _record(found: Panels, move: Move) -> Offsets:
    tile, nest, epilogue = found.tile, found.nest, move.epilogue
    bits = epilogue.src_bits, epilogue.dst_bits
    _bytes([tile.length, len(tile.real)], bits)
    loops = np.array(nest.loops[::-1], np.int64).reshape(-1, 3)
    loops[:, 1:] = _bytes(loops[:, 1:], bits)
    tiles = _bytes(found.tiles, bits)
    lines = _bytes(found.src_lines, bits[0]), _bytes(found.dst_lines, bits[1])
    start = _bytes([nest.src, nest.dst], bits)
    ahead = 0
    stream = int(os.environ.get("ST", 0)) and not any(
        (x % 16).any()
        for x in (
            loops[:, 2],
            tiles[:, 1],
            lines[1],
            start[1:],
            np.array([len(tile.real) * bits[1] // 8]),
        )
    )
    if int(os.environ.get("PF", 0)) and tile.loads:
        touched = (tiles[:, :1] + lines[0]).reshape(-1, 1) + np.arange(
            0, tile.length * bits[0] // 8, 64
        )
        wanted = np.unique(touched // 64) * 64
        ahead = -(-len(wanted) // len(tiles))
        picks = np.arange(ahead * len(tiles)) * len(wanted) // (ahead * len(tiles))
        tiles = np.hstack([tiles, wanted[picks].reshape(len(tiles), ahead)])
    code = panel_kernel(tile, epilogue, bool(stream), ahead).address
    head = [0, code, 2 + move.source, *start, nest.size, len(loops)]
    record = np.concatenate([head, loops.ravel(), [len(tiles)], *lines, tiles.ravel()])
    record[_LENGTH] = len(record)
    return record


def _bytes(elements: Any, bits: int | tuple[int, int]) -> Offsets:
    whole, rest = np.divmod(np.multiply(elements, bits, dtype=np.int64), 8)
    if rest.any():
        raise Declined(
            "a row of four-bit values starts or ends in the middle of a byte"
        )
    return np.asarray(whole)


def _run_panels(frame: Words, first: int, stop: int, parts: int) -> None:
    # A part takes the same fraction of every nest. Nests that share cache lines, as a
    # block and its tail do, then visit them at about the same time.
    table = words(frame[0])
    for part in range(first, stop):
        record = after(table, 1)
        for _ in range(table[0]):
            count, depth = record[_COUNT], record[_DEPTH]
            panel = after(record, _LOOPS + 3 * depth)
            low, high = count * part // parts, count * (part + 1) // parts
            src, dst = 0, 0
            for number in range(low, high + 1 if high > low else low):
                ahead, next_dst = (
                    frame[record[_BUFFER]] + record[_SRC],
                    frame[1] + record[_DST],
                )
                rest = number
                for at in range(_LOOPS, _LOOPS + 3 * depth, 3):
                    rest, step = divmod(rest, record[at])
                    ahead += step * record[at + 1]
                    next_dst += step * record[at + 2]
                if number > low:
                    call_at(record[_CODE], panel, src, dst, ahead)
                src, dst = ahead, next_dst
            record = after(record, record[_LENGTH])
    fence()


@cache
def _kernel() -> Any:
    return compiled(_run_panels, WORDS, INT, INT, INT)
