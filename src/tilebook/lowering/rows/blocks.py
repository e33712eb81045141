"""How the matrix of a reduction is cut up.

A block is a few rows, whose statistics are found together. It is read in pieces, each
so short that a running sum of it stays accurate. If there are too few blocks for the
threads, rows are also cut into slices. Nothing here depends on the number of threads.
"""

from math import prod
from typing import NamedTuple

from tilebook.lowering.rows.matrix import Dim

RUNNING = 64  # the most terms of one running sum
MOST_ROWS = 2048  # of a block
_RUNS_IN_A_PIECE = 16
_CACHED_BYTES = 16 << 10  # of a block that is read again: the first cache holds it
_STREAMED_ELEMENTS = 1 << 15  # of a block that is read once
_STREAMS = 16  # lines that are read side by side, which the prefetcher can follow
_WIDE = 256  # rows, whose elements then make a long stretch of memory
_SHORTEST_RUN = 64  # shorter ones are first gathered in scratch memory
_SLICE_ELEMENTS = 1 << 15
_SHORTEST_SLICE = 128
_LONGEST_KEPT = 1 << 17
_ENOUGH_UNITS = 32  # of work, to share among threads; also the most slices of a row


class Blocks(NamedTuple):
    rows: int  # of the matrix
    length: int  # of a row
    along: bool  # whether the lanes of a vector are elements of one row
    staged: bool  # whether pieces are copied to scratch memory, to be read there
    height: int  # the most rows of a block
    piece: int  # the most elements
    slice: int  # its elements
    keeps_row: bool = False  # whether scratch memory holds the terms of several pieces

    @property
    def total(self) -> int:
        return -(-self.rows // self.height)

    @property
    def slices(self) -> int:
        return max(1, -(-self.length // self.slice))


def blocks(
    rows: list[Dim],
    elements: list[Dim],
    along: bool,
    *,
    readable: bool,
    rereads: bool,
    lanes: int,
    keeps: bool = False,
    item: int = 4,
) -> Blocks:
    """The dims are those of a transfer whose first source is x. Kernels that take
    `lanes` values at once can load x's type as it is if it is `readable`. `keeps`
    says that a pass leaves terms, which the results are made from. An element of x
    has `item` bytes."""
    count, length = (prod(dim.size for dim in x) for x in (rows, elements))
    run, whole = (elements[0], length) if along else (rows[0], count)
    short = run.run < min(whole, _SHORTEST_RUN if along else lanes // 2)
    staged = not readable or short or (whole > 1 and run.strides[1] != 1)
    row_run, element_run = (count, length) if staged else (rows[0].run, elements[0].run)
    room = _CACHED_BYTES // (4 if keeps or staged else max(item, 2))
    room = room if rereads or staged else _STREAMED_ELEMENTS
    if along:
        piece = min(element_run, _RUNS_IN_A_PIECE * RUNNING * lanes)
        height = room // piece
    else:
        streams = not rereads and row_run >= _WIDE
        piece = max(1, min(element_run, _STREAMS if streams else RUNNING))
        height = max(room // piece // lanes * lanes, _WIDE)
    height = _even_share(row_run, min(max(height, 1), MOST_ROWS), 1 if along else lanes)
    slices = min(
        _ENOUGH_UNITS // -(-count // height),
        height * length // _SLICE_ELEMENTS,
        length // _SHORTEST_SLICE,
    )
    # Slices would have to work the terms out twice, which costs what two threads gain.
    if keeps and along and height == 1 and length <= _LONGEST_KEPT:
        return Blocks(count, length, along, staged, 1, piece, length, keeps_row=True)
    pieces = max(1, -(-length // piece))
    span = piece * -(-pieces // max(slices, 1))
    return Blocks(count, length, along, staged, height, piece, span)


def _even_share(total: int, most: int, unit: int) -> int:
    """At most `most`, in whole units, and such that the last share is not a sliver."""
    shares = -(-total // most)
    return total if shares == 1 else min(most, -(-total // (shares * unit)) * unit)
