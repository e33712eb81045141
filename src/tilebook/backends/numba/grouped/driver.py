"""The loops around the kernel. They are compiled once, for all types.

A *unit* of work is one block of rows of a, times one strip of weights. A thread takes
neighbouring units, so one prepared block serves many strips.
"""

from functools import cache
from typing import Any, NamedTuple

from tilebook.backends.numba.grouped import block
from tilebook.backends.numba.grouped.block import TILE_ROWS, WIDTH
from tilebook.backends.numba.grouped.strip import Strip
from tilebook.backends.numba.intrinsics import INT, address_of, after, words
from tilebook.backends.numba.jit import Words, compiled, helper
from tilebook.backends.numba.pool import KERNEL
from tilebook.backends.numba.records import put, take
from tilebook.backends.numba.reduction import transfer
from tilebook.backends.numba.reduction.operations import caller, on_stack


class Job(NamedTuple):
    """The start of the table. A Place follows for the weights, and for each of their
    scales, zero points and offsets."""

    rows: int
    columns: int
    depth: int
    stretch: int
    stretches: int
    blocks: int
    strips: int
    bits: int  # of a weight
    shift: int  # what the kernel adds to each
    is_doubled: int  # whether it doubles each before that
    a_groups: int  # the scales of a row of bytes; 0 if a is multiplied as floats
    a_scales_log: int
    tile_rows: int
    tile_kernel: int
    row_kernel: int
    # Where in the table these transfers start.
    fetch: int
    fetch_scales: int
    finish: int


class Place(NamedTuple):
    """Where the strips of the weights, or of one of their tables, lie."""

    buffer: int = 0
    origin: int = 0  # in bytes
    stride: int = 0  # from strip to strip, in bytes
    log: int = 0  # a table has a row for every 2**log stretches


_new_strip, _call_kernel = on_stack(len(Strip._fields)), caller(INT, INT)


@helper
def _address(frame: Words, place: Place, strip: int) -> int:
    return int(frame[1 + place.buffer] + place.origin + strip * place.stride)


@helper
def _top(job: Job, number: int) -> int:
    """The first row of a block. The blocks share the tiles evenly."""
    tiles = (job.rows + TILE_ROWS - 1) // TILE_ROWS
    return min(transfer.share(tiles, number, job.blocks) * TILE_ROWS, job.rows)


@helper
def _fetch(frame: Words, job: Job, memory: int, top: int, rows: int) -> None:
    table = words(frame[0])
    transfer.run(after(table, job.fetch), frame, memory, top, rows, 0, job.depth)
    if job.a_groups:
        scales = after(table, job.fetch_scales)
        transfer.run(scales, frame, memory, top, rows, 0, job.a_groups)
        block.prepare_bytes(memory, rows, job)
    else:
        block.prepare_values(memory, rows, job)


def _loops(frame: Words, first: int, stop: int, parts: int, memory: int) -> None:
    table, arguments = words(frame[0]), address_of(_new_strip())
    job, rest = take(Job, table)
    weights, rest = take(Place, rest)
    scales, rest = take(Place, rest)
    zero_points, rest = take(Place, rest)
    offsets, rest = take(Place, rest)
    units, prepared = job.blocks * job.strips, -1
    # Rounding up gives the most to the caller's thread, which starts first.
    begin = units - transfer.share(units, parts - first, parts)
    end = units - transfer.share(units, parts - stop, parts)
    for unit in range(begin, end):
        number, strip = divmod(unit, job.strips)
        if number != prepared:
            top = _top(job, number)
            prepared, rows = number, _top(job, number + 1) - top
            _fetch(frame, job, memory, top, rows)
        this = Strip(
            memory,
            job.stretches,
            job.stretch,
            job.depth,
            _address(frame, weights, strip),
            _address(frame, scales, strip),
            scales.log,
            _address(frame, zero_points, strip),
            zero_points.log,
            _address(frame, offsets, strip),
            offsets.log,
        )
        put(arguments, 0, this)
        tiled = rows - rows % TILE_ROWS
        for row in range(0, tiled, TILE_ROWS):
            _call_kernel(job.tile_kernel, arguments, row)
        for row in range(tiled, rows):
            _call_kernel(job.row_kernel, arguments, row)
        left = strip * WIDTH
        columns = min(WIDTH, job.columns - left)
        transfer.run(after(table, job.finish), frame, memory, top, rows, left, columns)


@cache
def loops() -> Any:
    return compiled(_loops, *KERNEL)
