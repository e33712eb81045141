"""The implementation `tiles`: loops over panels, shared out among the threads."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from tilebook.backends import Account, Bindable
from tilebook.backends.numba.account import account, threads_in_words
from tilebook.backends.numba.intrinsics import after, call_panel, fence, scratch, words
from tilebook.backends.numba.jit import Words, compiled, helper
from tilebook.backends.numba.nest.copying import unstage
from tilebook.backends.numba.nest.tile import panel_kernel
from tilebook.backends.numba.nest.traffic import (
    by_alignment,
    can_stream,
    is_large,
    prefetches,
    staged,
    traffic,
)
from tilebook.backends.numba.nest.words import memory_in_words, tile_in_words
from tilebook.backends.numba.pool import KERNEL, count_parts, launcher
from tilebook.backends.words import epilogue_in_words, loops_in_words
from tilebook.core.storage import CACHE_LINE
from tilebook.core.text import counted
from tilebook.lowering import Declined
from tilebook.lowering.epilogue import Epilogue, copy
from tilebook.lowering.nest.loops import Nest, nests
from tilebook.lowering.nest.moves import Move
from tilebook.lowering.nest.panels import Panels, panels
from tilebook.lowering.nest.tiles import Offsets
from tilebook.problems import Problem

# The table counts its records. Each is a nest of panels: these words, each operand's
# buffer and origin, each loop's extent and strides (innermost first), and then the
# panel's own table. A staged panel has the table of its stretches before that.
# Offsets are in bytes.
_LENGTH, _CODE, _COUNT, _DEPTH, _OPERANDS, _PARAMETERS, _PANEL = range(7)
_STRETCHES, _BUFFERS = 7, 8
_UNSTREAMED = 0  # in place of an alignment


class Piece(NamedTuple):
    buffers: tuple[int, ...]
    epilogue: Epilogue
    panels: Panels
    whole: Nest | None = None  # that the panels were cut from, for a plan to show


class _Tuned(NamedTuple):
    """A piece's panels and their kernel, once it is settled how they use memory."""

    panels: Panels
    kernel: Any
    stream: bool
    stretches: list[int]  # the table of a staged panel
    prefetches: int  # for each tile


def tiled(problem: Problem, moves: Iterable[Move]) -> Bindable:
    large = is_large(problem)
    return run_panels(
        problem,
        [
            Piece(move.buffers, move.epilogue, found, nest)
            for move in moves
            for nest in nests(move)
            for found in panels(
                nest, move.epilogue, once=problem.reads_dst, large=large
            )
        ],
    )


def zeroed(problem: Problem, padding: Iterable[Nest]) -> Bindable:
    """A kernel that writes only padding."""
    words = copy(problem.dst.dtype)
    found = [found for nest in padding for found in panels(nest, words)]
    return run_panels(problem, [Piece((0,), words, each) for each in found])


def run_panels(problem: Problem, pieces: list[Piece]) -> Bindable:
    parts, large = count_parts(traffic(problem), len(pieces)), is_large(problem)

    def build(alignment: int) -> Bindable:
        table = _table(pieces, 1 + len(problem.specs), large, alignment)
        return launcher(_kernel(), table, parts, scratch=large)

    # Nothing is gained by streaming to a line that has just been read.
    kernel = (
        by_alignment(build) if large and not problem.reads_dst else build(_UNSTREAMED)
    )
    if not pieces:
        return kernel
    busiest = max(pieces, key=lambda piece: _elements(piece.panels))
    most_panels = max(piece.panels.nest.size for piece in pieces)
    # A part takes whole panels, so any further parts are empty.
    explainer = partial(_account, busiest, len(pieces), min(parts, most_panels))
    words = str(busiest.panels.tiling.tile)
    return replace(kernel, inner_loop=words, explainer=explainer)


def _account(piece: Piece, pieces: int, parts: int, problem: Problem) -> Account:
    (tile, lines, box), tiles, starts = piece.panels
    large = is_large(problem)
    alignment = CACHE_LINE if large and not problem.reads_dst else _UNSTREAMED
    tuned, facts = _tune(_in_bytes(piece), large, alignment), {}
    if pieces > 1:
        facts["pieces"] = (
            f"Inputs, blocks and edges cut the work into {pieces:,} pieces. What "
            "follows is about the largest, and the loops that it was cut from."
        )
    if piece.whole and len(piece.whole.origins) == len(lines):
        facts["loops"] = loops_in_words(problem, piece.whole, piece.buffers, box)
    facts["panels"] = (
        f"The tiles go in {counted(starts.size, 'panel')} of "
        f"{counted(len(tiles), 'tile')}. A panel is small enough to stay in the cache."
    )
    facts["tile"] = tile_in_words(problem, tile, piece.buffers)
    if tile.fetches:
        facts["epilogue"] = epilogue_in_words(problem, piece.epilogue, piece.buffers)
    facts["memory"] = memory_in_words(
        problem, tuned.prefetches, tuned.stream, bool(tuned.stretches)
    )
    facts["threads"] = threads_in_words(parts)
    return account(facts, tuned.kernel)


def tiled_call(move: Move, once: bool) -> tuple[Any, Offsets]:
    """A kernel and its table, for a frame that has only this move's operands."""
    pieces = [
        Piece(move.buffers, move.epilogue, found)
        for nest in nests(move)
        for found in panels(nest, move.epilogue, once=once)
    ]
    return _kernel(), _table(pieces, 1 + len(move.buffers), False, _UNSTREAMED)


def _table(
    pieces: list[Piece], parameters: int, large: bool, alignment: int
) -> Offsets:
    pieces = [_in_bytes(piece) for piece in pieces]  # may decline: before any compiling
    records = [_record(piece, parameters, large, alignment) for piece in pieces]
    return np.concatenate([[len(records)], *records], dtype=np.int64)


def _elements(found: Panels) -> int:
    tile = found.tiling.tile
    return tile.rows * sum(tile.real) * len(found.tiles) * found.nest.size


def _in_bytes(piece: Piece) -> Piece:
    (tile, lines, _), tiles, nest = piece.panels
    operands = len(lines)
    bits = np.array(piece.epilogue.bits[:operands])

    def to_bytes(elements: Any, bits: Any = bits) -> Offsets:
        whole, rest = np.divmod(np.multiply(elements, bits), 8)
        if rest.any():
            raise Declined("a row of four-bit values starts or ends within a byte")
        return np.asarray(whole)

    to_bytes([len(tile.real), *(fetch.length for fetch in tile.fetches)])
    loops = [x._replace(strides=tuple(to_bytes(x.strides))) for x in nest.loops]
    found = Panels(
        piece.panels.tiling._replace(lines=tuple(map(to_bytes, lines, bits))),
        to_bytes(tiles),
        Nest(tuple(to_bytes(nest.origins)), tuple(loops)),
    )
    steps = piece.epilogue if operands > 1 else Epilogue(f"u{bits[0]}")
    return Piece(piece.buffers[:operands], steps, found)


def _tune(piece: Piece, large: bool, alignment: int) -> _Tuned:
    found, bits = piece.panels, piece.epilogue.bits
    row_bytes = len(found.tiling.tile.real) * bits[0] // 8
    may_stream = alignment != _UNSTREAMED
    stream = may_stream and can_stream(found, row_bytes, alignment)
    stretches: list[int] = []
    if may_stream and not stream:
        found, stretches = staged(found, row_bytes) or (found, [])
    ahead: tuple[int, ...] = ()
    if large:
        ahead, offsets = prefetches(found, bits)
        found = found._replace(tiles=np.hstack([found.tiles, offsets]))
    kernel = panel_kernel(found.tiling.tile, piece.epilogue, stream, ahead)
    return _Tuned(found, kernel, stream, stretches, len(ahead))


def _record(piece: Piece, parameters: int, large: bool, alignment: int) -> Offsets:
    tuned = _tune(piece, large, alignment)
    (_, lines, _), tiles, nest = tuned.panels
    code, stretches = tuned.kernel.address, tuned.stretches
    loops = [word for x in reversed(nest.loops) for word in (x.extent, *x.strides)]
    head = [0, code, nest.size, len(nest.loops), len(lines), parameters, 0, 0]
    head += [*(1 + buffer for buffer in piece.buffers), *nest.origins, *loops]
    head[_STRETCHES] = len(head) if stretches else 0
    head += stretches
    head[_PANEL] = len(head)
    record = np.concatenate(
        [head, [len(tiles)], *(x[1:] for x in lines), tiles.ravel()]
    )
    record[_LENGTH] = len(record)
    return record


@helper
def _locate(frame: Words, record: Words, panel: int, origins: Words) -> None:
    """Each operand's address of a panel: its number, read as digits of the loops."""
    operands = record[_OPERANDS]
    for k in range(operands):
        origins[k] = frame[record[_BUFFERS + k]] + record[_BUFFERS + operands + k]
    loop = after(record, _BUFFERS + 2 * operands)
    for _ in range(record[_DEPTH]):
        panel, step = divmod(panel, loop[0])
        for k in range(operands):
            origins[k] += step * loop[1 + k]
        loop = after(loop, 1 + operands)


def _run_panels(frame: Words, first: int, stop: int, parts: int, stage: int) -> None:
    # A part takes the same fraction of every nest. Nests that share cache lines, as a
    # block and its tail do, then visit them at about the same time.
    table, origins, following = words(frame[0]), scratch(), scratch()
    for part in range(first, stop):
        record = after(table, 1)
        for _ in range(table[0]):
            panel = after(record, record[_PANEL])
            parameters = after(frame, record[_PARAMETERS])
            low = record[_COUNT] * part // parts
            high = record[_COUNT] * (part + 1) // parts
            _locate(frame, record, low, origins)
            for number in range(low, high):
                _locate(frame, record, number + 1, following)
                target = origins[0]
                if record[_STRETCHES]:
                    origins[0] = stage
                call_panel(record[_CODE], panel, origins, parameters, following)
                if record[_STRETCHES]:
                    unstage(after(record, record[_STRETCHES]), target, stage)
                origins, following = following, origins
            record = after(record, record[_LENGTH])
    fence()


@cache
def _kernel() -> Any:
    return compiled(_run_panels, *KERNEL)
