"""Fold any range of a block's elements, piece by piece, and add the pieces in pairs.

Partial results wait on a stack of slots in scratch memory. Like the carries of a binary
counter, two that cover as many pieces become one. So a term goes through a number of
additions that grows with the logarithm of the row's length.
"""

import struct
from collections.abc import Sequence

from tilebook.backends.numba.intrinsics import after
from tilebook.backends.numba.jit import Words, helper
from tilebook.backends.numba.reduction import folds, transfer
from tilebook.backends.numba.reduction.folds import call_finish, call_fold
from tilebook.backends.numba.reduction.operations import on_stack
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

# The table of a reduction has these words, and then those of each statistic.
READER, WRITER, ALONG, STAGED, PIECE, SLOT, NUMBERS = range(7)
_PITCH, _SOURCE_PITCH, _SOURCE_ITEM, _AHEAD, _KEEPS_ROW, _STATISTICS = range(8, 14)
_FOLD, _MERGE, _FINISH, _ITEM, _STATISTIC_WORDS = range(5)
# A thread's place in the work. It starts with a fold's extras.
MEMORY, ROW, ROWS, _HELD, _PUSHED, _FETCHED, _PLACE_WORDS = range(4, 11)
new_place = on_stack(_PLACE_WORDS)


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
    table = [0, 0, blocks.along, blocks.staged, blocks.piece, _slot(blocks)]
    table += struct.unpack("2q", struct.pack("4f", *numbers))
    table += _pitch(blocks), by_line[1], reader.epilogue.bits[1] // 8
    table += ahead(blocks, reader), blocks.keeps_row
    for statistic in statistics:
        merge = folds.folder(statistic.merging, False).address if merges else 0
        table += folds.folder(statistic, blocks.along).address, merge
        table += folds.finisher(statistic), statistic.item
    table[READER] = len(table)
    table += transfer.table_of(reader, buffers, moves=blocks.staged)
    table[WRITER] = len(table)
    return table + transfer.table_of(writer, buffers)


@helper
def slot(table: Words, place: Words, number: int) -> int:
    return int(place[MEMORY] + number * table[SLOT])


@helper
def enter(table: Words, place: Words, row: int, stop: int) -> int:
    """Move to the block that starts with `row`, and return its number of rows."""
    run = transfer.locate(after(table, table[READER]), 1, row, 0)[1]
    rows = stop - row if table[STAGED] else min(stop - row, run)
    place[ROW], place[ROWS], place[_FETCHED] = row, rows, -1
    place[folds.KEPT_PITCH], place[folds.AHEAD] = table[_PITCH], table[_AHEAD]
    return rows


@helper
def begin(table: Words, place: Words, statistic: int) -> None:
    place[folds.GIVEN] = slot(table, place, statistic)
    place[_HELD] = place[_PUSHED] = 0


@helper
def set_aside(place: Words) -> None:
    """Further pieces are folded only for their terms, and must not touch the result."""
    place[_HELD] = 1


@helper
def fold_piece(
    table: Words, frame: Words, place: Words, statistic: int, first: int, stop: int
) -> int:
    """Fold the piece that starts at `first` onto the stack. Returns where it ends."""
    reader, row, rows = after(table, table[READER]), place[ROW], place[ROWS]
    count = min(table[PIECE], stop - first)
    if table[STAGED]:
        at, pitch = place[MEMORY] + _STAGE_AT, table[_PITCH]
        if place[_FETCHED] != first:
            transfer.run(reader, frame, place[MEMORY], row, rows, first, count)
            place[_FETCHED] = first
    else:
        offset, _, run = transfer.locate(reader, 1, row, first)
        at, pitch = frame[SOURCE] + offset * table[_SOURCE_ITEM], table[_SOURCE_PITCH]
        count = min(count, run)
    place[folds.KEPT] = place[MEMORY] + _TERMS_AT + 4 * first * table[_KEEPS_ROW]
    lines, lanes = (rows, count) if table[ALONG] else (count, rows)
    code = table[_STATISTICS + statistic * _STATISTIC_WORDS + _FOLD]
    top = slot(table, place, 1 + statistic + place[_HELD])
    call_fold(code, at, lines, lanes, pitch, top, place)
    return int(first + count)


@helper
def merge(
    table: Words, place: Words, statistic: int, at: int, count: int, pitch: int, to: int
) -> None:
    """Combine `count` partial results of each row, which lie `pitch` bytes apart."""
    own = after(table, _STATISTICS + statistic * _STATISTIC_WORDS)
    call_fold(own[_MERGE], at, count, place[ROWS], pitch // own[_ITEM], to, place)


@helper
def carry(table: Words, place: Words, statistic: int) -> None:
    """Count the piece on top of the stack, and add up the equals below it."""
    place[_HELD] += 1
    place[_PUSHED] += 1
    pushed = place[_PUSHED]
    while pushed % 2 == 0:
        place[_HELD] -= 1
        pair, pushed = slot(table, place, statistic + place[_HELD]), pushed // 2
        merge(table, place, statistic, pair, 2, table[SLOT], pair)


@helper
def settle(table: Words, place: Words, statistic: int, to: int) -> None:
    """Combine all that is on the stack."""
    bottom = slot(table, place, 1 + statistic)
    if place[_HELD] != 1 or to != bottom:
        merge(table, place, statistic, bottom, place[_HELD], table[SLOT], to)


@helper
def finish(table: Words, place: Words, statistic: int, numbers: int) -> None:
    code = table[_STATISTICS + statistic * _STATISTIC_WORDS + _FINISH]
    if code:
        call_finish(code, slot(table, place, 1 + statistic), place[ROWS], numbers)
