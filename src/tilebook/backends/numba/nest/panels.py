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
from tilebook.backends.numba.nest.tile import panel_kernel, panel_table
from tilebook.backends.numba.nest.traffic import (
    by_alignment,
    by_size,
    can_stream,
    is_large,
    prefetches,
    staged,
    traffic,
)
from tilebook.backends.numba.nest.words import memory_in_words, tile_in_words
from tilebook.backends.numba.pool import KERNEL, count_parts, launcher
from tilebook.backends.numba.records import take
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
from tilebook.simd._emit import isa

_WIDE = 4 * isa.LANES == CACHE_LINE
_UNSTREAMED = 0  # in place of an alignment


class _Head(NamedTuple):
    """The table counts its nests of panels, and each starts with this record. An
    `_Operand` for each operand follows, and then each loop's extent and strides,
    innermost first. Strides and origins are in bytes."""

    words: int  # from here to the next nest
    kernel: int  # the address of the code that moves one panel
    panels: int
    loops: int
    operands: int
    parameters_at: int  # in the frame
    tiles_at: int  # the kernel's own table, in words from here
    stretches_at: int  # likewise that of a staged panel; else 0


class _Operand(NamedTuple):
    buffer_at: int  # in the frame
    origin: int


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


def tiled(problem: Problem, moves: list[Move]) -> Bindable:
    whole, once = [(x, nest) for x in moves for nest in nests(x)], problem.reads_dst

    def build(large: bool) -> Bindable:
        pieces = [
            Piece(move.buffers, move.epilogue, found, nest)
            for move, nest in whole
            for found in panels(nest, move.epilogue, once=once, large=large, wide=_WIDE)
        ]
        return run_panels(problem, pieces, large)

    return by_size(problem, build)


def zeroed(problem: Problem, padding: Iterable[Nest]) -> Bindable:
    """A kernel that writes only padding."""
    words = copy(problem.dst.dtype)
    found = [found for nest in padding for found in panels(nest, words)]
    pieces = [Piece((0,), words, each) for each in found]
    return run_panels(problem, pieces, is_large(problem))


def run_panels(problem: Problem, pieces: list[Piece], large: bool) -> Bindable:
    parts = count_parts(traffic(problem), len(pieces))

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
    explainer = partial(_account, busiest, len(pieces), min(parts, most_panels), large)
    words = str(busiest.panels.tiling.tile)
    return replace(kernel, inner_loop=words, explainer=explainer)


def _account(
    piece: Piece, pieces: int, parts: int, large: bool, problem: Problem
) -> Account:
    (tile, lines, box), tiles, starts = piece.panels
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
        problem, large, tuned.prefetches, tuned.stream, bool(tuned.stretches)
    )
    facts["threads"] = threads_in_words(parts)
    return account(facts, tuned.kernel)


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
    (_, lines, _), _, nest = tuned.panels
    operands = map(_Operand, (1 + buffer for buffer in piece.buffers), nest.origins)
    body = [word for operand in operands for word in operand]
    body += [word for x in reversed(nest.loops) for word in (x.extent, *x.strides)]
    of_tiles = panel_table(tuned.panels)
    stretches_at = len(_Head._fields) + len(body)
    tiles_at = stretches_at + len(tuned.stretches)
    head = _Head(
        words=tiles_at + len(of_tiles),
        kernel=tuned.kernel.address,
        panels=nest.size,
        loops=len(nest.loops),
        operands=len(lines),
        parameters_at=parameters,
        tiles_at=tiles_at,
        stretches_at=stretches_at if tuned.stretches else 0,
    )
    return np.concatenate([[*head, *body, *tuned.stretches], of_tiles])


@helper
def _locate(frame: Words, nest: Words, panel: int, origins: Words) -> None:
    """Each operand's address of a panel: its number, read as digits of the loops."""
    head, rest = take(_Head, nest)
    for k in range(head.operands):
        operand, rest = take(_Operand, rest)
        origins[k] = frame[operand.buffer_at] + operand.origin
    for _ in range(head.loops):
        extent, strides = rest[0], after(rest, 1)
        panel, step = divmod(panel, extent)
        for k in range(head.operands):
            origins[k] += step * strides[k]
        rest = after(strides, head.operands)


def _run_panels(frame: Words, first: int, stop: int, parts: int, stage: int) -> None:
    # A part takes the same fraction of every nest. Nests that share cache lines, as a
    # block and its tail do, then visit them at about the same time.
    table, origins, following = words(frame[0]), scratch(), scratch()
    for part in range(first, stop):
        nest = after(table, 1)
        for _ in range(table[0]):
            head, _rest = take(_Head, nest)
            tiles = after(nest, head.tiles_at)
            parameters = after(frame, head.parameters_at)
            low, high = head.panels * part // parts, head.panels * (part + 1) // parts
            _locate(frame, nest, low, origins)
            for number in range(low, high):
                _locate(frame, nest, number + 1, following)
                target = origins[0]
                if head.stretches_at:
                    origins[0] = stage
                call_panel(head.kernel, tiles, origins, parameters, following)
                if head.stretches_at:
                    unstage(after(nest, head.stretches_at), target, stage)
                origins, following = following, origins
            nest = after(nest, head.words)
    fence()


@cache
def _kernel() -> Any:
    return compiled(_run_panels, *KERNEL)
