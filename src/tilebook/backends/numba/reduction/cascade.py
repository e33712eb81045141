"""Fold any range of a block's elements, piece by piece, and add the pieces in pairs.

Partial results wait on a stack of slots in scratch memory. Like the carries of a binary
counter, two that cover as many pieces become one. So a term goes through a number of
additions that grows with the logarithm of the row's length.
"""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tilebook.backends.numba.intrinsics import address_of, after
from tilebook.backends.numba.jit import Words, helper
from tilebook.backends.numba.records import get, peek, take, variables
from tilebook.backends.numba.reduction import folds, transfer
from tilebook.backends.numba.reduction.folds import Extras, call_finish, call_fold
from tilebook.backends.numba.reduction.statistics import Statistic
from tilebook.core.storage import CACHE_LINE
from tilebook.lowering.rows.blocks import Blocks
from tilebook.lowering.rows.transfers import (
    FIRST,
    SECOND,
    STAGE,
    TERMS,
    Local,
    Transfer,
)

SOURCE = 2  # its word of the frame
# The slots start scratch memory. These two start at unlike places within a page, or
# the CPU would take loads from one to depend on stores to the other.
_STAGE_AT, _TERMS_AT = (1 << 20) + 1024, (2 << 20) + 2048
_SLACK = 128  # lanes, which whole vectors may touch past the end
_NUMBER_WORDS = 2  # hold four f32


class _Head(NamedTuple):
    """Starts the table. The four numbers follow, each statistic's `_Kernels`, and the
    tables of the two transfers."""

    reader_at: int  # in words from here
    writer_at: int
    along: int
    staged: int
    piece: int
    slot_bytes: int
    pitch: int  # of the stage and of the kept terms, in elements
    source_pitch: int
    source_item: int  # bytes
    ahead: int
    keeps_row: int


class _Kernels(NamedTuple):
    """The addresses of a statistic's kernels, or 0 for one that is not needed."""

    fold: int
    merge: int
    finish: int
    item: int  # the bytes of a partial result


@dataclass
class Place:
    """A thread's place in the work."""

    memory: int  # the address of its scratch
    row: int  # the first of its block
    rows: int
    held: int  # the partial results on the stack
    pushed: int  # the pieces that they cover
    fetched: int  # the first element of the piece in the stage, or -1


new_place = variables(Place)


def _lines(size: int) -> int:
    return -(-size // CACHE_LINE) * CACHE_LINE


def _slot(blocks: Blocks) -> int:
    return _lines(4 * (blocks.height + _SLACK))


def _pitch(blocks: Blocks) -> int:
    return -(-(blocks.piece if blocks.along else blocks.height) // 32) * 32


def places(blocks: Blocks) -> dict[int, Local]:
    """Slot 0 has the first statistic's given numbers, and the results follow."""
    strides = (_pitch(blocks), 1) if blocks.along else (1, _pitch(blocks))
    return {
        STAGE: Local(_STAGE_AT, *strides),
        TERMS: Local(_TERMS_AT, *strides),
        FIRST: Local(_slot(blocks), 1, 0),
        SECOND: Local(2 * _slot(blocks), 1, 0),
    }


def ahead(blocks: Blocks, reader: Transfer) -> int:
    """The bytes from an element of the source to the one that is a block further on."""
    if blocks.staged or (blocks.along and blocks.length > blocks.piece):
        return 0
    return blocks.height * reader.row_strides[1] * reader.epilogue.bits[1] // 8


def table_of(
    blocks: Blocks,
    statistics: Sequence[Statistic],
    numbers: tuple[float, float, float, float],
    reader: Transfer,
    writer: Transfer,
    buffers: int,
    merges: bool,
) -> list[int]:
    """`numbers` are those of a finish, and the first statistic's given number."""
    by_line = reader.row_strides if blocks.along else reader.element_strides
    body = list(struct.unpack(f"{_NUMBER_WORDS}q", struct.pack("4f", *numbers)))
    for statistic in statistics:
        body += _Kernels(
            fold=folds.folder(statistic, blocks.along).address,
            merge=folds.folder(statistic.merging, False).address if merges else 0,
            finish=folds.finisher(statistic),
            item=statistic.item,
        )
    reading = transfer.table_of(reader, buffers, moves=blocks.staged)
    reader_at = len(_Head._fields) + len(body)
    head = _Head(
        reader_at=reader_at,
        writer_at=reader_at + len(reading),
        along=blocks.along,
        staged=blocks.staged,
        piece=blocks.piece,
        slot_bytes=_slot(blocks),
        pitch=_pitch(blocks),
        source_pitch=by_line[1],
        source_item=reader.epilogue.bits[1] // 8,
        ahead=ahead(blocks, reader),
        keeps_row=blocks.keeps_row,
    )
    return [*head, *body, *reading, *transfer.table_of(writer, buffers)]


@helper
def numbers_at(table: Words) -> int:
    return int(address_of(take(_Head, table)[1]))


@helper
def writer_of(table: Words) -> Words:
    return after(table, peek(_Head, table).writer_at)


@helper
def _kernels_of(table: Words, statistic: int) -> _Kernels:
    found: _Kernels = get(_Kernels, numbers_at(table) + 8 * _NUMBER_WORDS, statistic)
    return found


@helper
def slot(table: Words, place: Place, number: int) -> int:
    return int(place.memory + number * peek(_Head, table).slot_bytes)


@helper
def enter(table: Words, place: Place, row: int, stop: int) -> int:
    """Move to the block that starts with `row`, and return its number of rows."""
    head = peek(_Head, table)
    run = transfer.locate(after(table, head.reader_at), 1, row, 0)[1]
    rows = stop - row if head.staged else min(stop - row, run)
    place.row, place.rows, place.fetched = row, rows, -1
    return rows


@helper
def begin(place: Place) -> None:
    place.held = place.pushed = 0


@helper
def set_aside(place: Place) -> None:
    """Further pieces are folded only for their terms, and must not touch the result."""
    place.held = 1


@helper
def fold_piece(
    table: Words, frame: Words, place: Place, statistic: int, first: int, stop: int
) -> int:
    """Fold the piece that starts at `first` onto the stack. Returns where it ends."""
    head = peek(_Head, table)
    reader, row, rows = after(table, head.reader_at), place.row, place.rows
    count = min(head.piece, stop - first)
    if head.staged:
        at, pitch = place.memory + _STAGE_AT, head.pitch
        if place.fetched != first:
            transfer.run(reader, frame, place.memory, row, rows, first, count)
            place.fetched = first
    else:
        offset, _, run = transfer.locate(reader, 1, row, first)
        at, pitch = frame[SOURCE] + offset * head.source_item, head.source_pitch
        count = min(count, run)
    kept = place.memory + _TERMS_AT + 4 * first * head.keeps_row
    extras = Extras(slot(table, place, statistic), kept, head.pitch, head.ahead)
    lines, lanes = (rows, count) if head.along else (count, rows)
    code = _kernels_of(table, statistic).fold
    top = slot(table, place, 1 + statistic + place.held)
    call_fold(code, at, lines, lanes, pitch, top, extras)
    return int(first + count)


@helper
def merge(
    table: Words, place: Place, statistic: int, at: int, count: int, pitch: int, to: int
) -> None:
    """Combine `count` partial results of each row, which lie `pitch` bytes apart."""
    own, extras = _kernels_of(table, statistic), Extras(place.memory, 0, 0, 0)
    call_fold(own.merge, at, count, place.rows, pitch // own.item, to, extras)


@helper
def carry(table: Words, place: Place, statistic: int) -> None:
    """Count the piece on top of the stack, and add up the equals below it."""
    place.held += 1
    place.pushed += 1
    pushed, pitch = place.pushed, peek(_Head, table).slot_bytes
    while pushed % 2 == 0:
        place.held -= 1
        pair, pushed = slot(table, place, statistic + place.held), pushed // 2
        merge(table, place, statistic, pair, 2, pitch, pair)


@helper
def settle(table: Words, place: Place, statistic: int, to: int) -> None:
    """Combine all that is on the stack."""
    bottom, pitch = slot(table, place, 1 + statistic), peek(_Head, table).slot_bytes
    if place.held != 1 or to != bottom:
        merge(table, place, statistic, bottom, place.held, pitch, to)


@helper
def finish(table: Words, place: Place, statistic: int, numbers: int) -> None:
    code = _kernels_of(table, statistic).finish
    if code:
        call_finish(code, slot(table, place, 1 + statistic), place.rows, numbers)
