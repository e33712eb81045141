"""Pooling with windows of any size: each output is a reduction of its own, whose rows
are the channels."""

from dataclasses import replace
from functools import cache, partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tilebook.backends import Bindable
from tilebook.backends.numba.intrinsics import address_of, scratch, words
from tilebook.backends.numba.jit import Words, compiled
from tilebook.backends.numba.pool import KERNEL, in_turn
from tilebook.backends.numba.records import take
from tilebook.backends.numba.reduction import cascade, folds, transfer
from tilebook.backends.numba.reduction.account import account_of_taps
from tilebook.backends.numba.reduction.driver import is_readable
from tilebook.backends.numba.reduction.operations import array_at
from tilebook.backends.numba.reduction.statistics import LENGTH, Statistic
from tilebook.backends.numba.reduction.transfer import share
from tilebook.backends.numba.reduction.windows import divisor, reads, take_windows
from tilebook.lowering.rows import transfers
from tilebook.lowering.rows.bands import (
    channels_by_pixels,
    has_channels_last,
    three_windows,
)
from tilebook.lowering.rows.blocks import blocks
from tilebook.problems.pooling import Pooling


class _Job(NamedTuple):
    """Starts the table. The three windows follow, and then the cascade's table."""

    units: int
    channels: int
    height: int  # the channels of a block
    counts_pad: int


def by_taps(problem: Pooling, statistic: Statistic) -> Bindable:
    x, windows = problem.srcs[0].layout, three_windows(problem)
    source = transfers.reading(problem, statistic.source)
    result = transfers.writing(problem, transfers.reduced(problem, statistic.result))
    read = channels_by_pixels(source.operands, x.shape)
    written = channels_by_pixels(result.operands, problem.dst.layout.shape)
    along = bool(x.span) and not has_channels_last(x)
    cut = blocks(
        *read,
        along,
        readable=is_readable(problem),
        rereads=False,
        lanes=folds.F32_LANES,
    )
    reader = transfers.transfer(source, *read, cascade.places(cut), along)
    writer = transfers.transfer(result, *written, cascade.places(cut), False)
    units = cut.total * prod(dim.size for dim in written[1])
    table = [*_Job(units, cut.rows, cut.height, problem.count_include_pad)]
    table += (word for window in windows for word in window)
    table += cascade.table_of(
        cut, [statistic], (0, 0, 0, 0), reader, writer, len(problem.specs), merges=True
    )
    taps = prod(min(window.taps, window.size) for window in windows)
    work = units * (1024 + 4 * cut.height * taps)
    kernel, parts = transfer.launch(problem, _kernel(), table, work, units)
    explainer = partial(account_of_taps, cut, statistic, reader, writer, parts)
    kernel = in_turn([kernel, *transfer.zero_padding(problem)])
    return replace(kernel, inner_loop="one window at a time", explainer=explainer)


def _pool_windows(frame: Words, first: int, stop: int, parts: int, memory: int) -> None:
    job, rest_of_table = take(_Job, words(frame[0]))
    (deep, down, across), table = take_windows(rest_of_table)
    place, numbers = cascade.new_place(), address_of(scratch())
    pad, place.memory = job.counts_pad, memory
    blocks = -(-job.channels // job.height)
    for unit in range(share(job.units, first, parts), share(job.units, stop, parts)):
        pixel, block = divmod(unit, blocks)
        rest, ow = divmod(pixel, across.outputs)
        rest, oh = divmod(rest, down.outputs)
        image, od = divmod(rest, deep.outputs)
        (d, planes), (h, lines), (w, taps) = (
            reads(deep, od),
            reads(down, oh),
            reads(across, ow),
        )
        count = (
            divisor(deep, od, pad) * divisor(down, oh, pad) * divisor(across, ow, pad)
        )
        array_at(np.float32, numbers, (1,), 0)[LENGTH] = count
        # Taps that are neighbours make one range of pixels.
        ranges, length = (1, taps) if across.dilation == 1 else (taps, 1)
        row, last = (
            block * job.height,
            min((block + 1) * job.height, job.channels),
        )
        while row < last:
            rows = cascade.enter(table, place, row, last)
            cascade.begin(place)
            for k in range(planes * lines * ranges):
                line, tap = divmod(k, ranges)
                plane = image * deep.size + d + line // lines * deep.dilation
                line = plane * down.size + h + line % lines * down.dilation
                at = line * across.size + w + tap * across.dilation
                end = at + length
                while at < end:
                    at = cascade.fold_piece(table, frame, place, 0, at, end)
                    cascade.carry(table, place, 0)
            cascade.settle(table, place, 0, cascade.slot(table, place, 1))
            cascade.finish(table, place, 0, numbers)
            transfer.run(cascade.writer_of(table), frame, memory, row, rows, pixel, 1)
            row += rows


@cache
def _kernel() -> Any:
    return compiled(_pool_windows, *KERNEL)
