"""Pooling by bands: `across` folds the input lines under a window into one, and `slide`
moves the window along that. Outside the image a line holds a number that changes no
result, so `slide` has no edges."""

from dataclasses import replace
from functools import cache, partial
from math import prod
from typing import Any

import numpy as np

from tilebook import simd
from tilebook.backends import Bindable
from tilebook.backends.numba.intrinsics import INT, after, words
from tilebook.backends.numba.jit import WORDS, Words, compiled, helper
from tilebook.backends.numba.nest.traffic import traffic
from tilebook.backends.numba.pool import KERNEL, in_turn
from tilebook.backends.numba.reduction import folds, transfer
from tilebook.backends.numba.reduction.account import account_of_bands, decline
from tilebook.backends.numba.reduction.cascade import SOURCE, new_place
from tilebook.backends.numba.reduction.driver import is_readable
from tilebook.backends.numba.reduction.folds import call_fold
from tilebook.backends.numba.reduction.operations import array_at, caller, evens
from tilebook.backends.numba.reduction.statistics import Statistic
from tilebook.backends.numba.reduction.transfer import share
from tilebook.backends.numba.reduction.windows import (
    BEFORE,
    DILATION,
    OUTPUTS,
    SIZE,
    STRIDE,
    TAPS,
    divisor,
    each_window,
    reads,
)
from tilebook.lowering.rows import transfers
from tilebook.lowering.rows.bands import bands, channels_by_pixels, reach, three_windows
from tilebook.lowering.rows.transfers import FIRST, SECOND, STAGE, Local, local
from tilebook.problems.pooling import Pooling

# The table has these words, then the three windows, and then the two transfers'.
_FOLD, _MERGE, _SLIDE, _READER, _WRITER, _ITEM, _SOURCE_ITEM, _UNITS = range(8)
_GROUP, _STAGED, _COLUMNS, _LINES, _CHANNELS, _PITCH, _BY_LINE = range(8, 15)
_AVERAGES, _COUNTS_PAD, _WINDOWS = range(15, 18)
# Scratch memory starts with a band's folded lines. No two parts start alike in a page.
_RESULTS_AT, _DIVISORS_AT = (256 << 10) + 2048, (512 << 10) + 1024
_PLANES_AT, _STAGE_AT = (1 << 20) + 3072, (5 << 19) + 512
_SLIDE_TYPES = INT, INT, INT, INT, INT, WORDS, INT
_call_slide = caller(*_SLIDE_TYPES)

# Each variant of `slide` is compiled with values of its own for these.
combine: Any = None
finish: Any = None
REGISTER: Any = None
WIDTH = 0


def slide(
    at: int, lines: int, pitch: int, outputs: int, group: int, window: Words, to: int
) -> None:
    """A line has `group` channels for each position. Vectors that run past the end of
    a result's lanes need no mask: the next store writes over what they leave."""
    taps, stride, gap = window[TAPS], window[STRIDE], window[DILATION] * group
    x = array_at(REGISTER, at, (lines, pitch), pitch)
    y = array_at(REGISTER, to, (lines, outputs * group), outputs * group)
    for i in range(lines):
        if group == 1 and stride == 2:  # the lanes are outputs, and take every other
            for j in range(0, outputs, WIDTH):
                low, high = (
                    simd.load(x, (i, 2 * j), WIDTH),
                    simd.load(x, (i, 2 * j + WIDTH), WIDTH),
                )
                for t in range(2 * j + gap, 2 * j + taps * gap, gap):
                    low = combine(low, simd.load(x, (i, t), WIDTH))
                    high = combine(high, simd.load(x, (i, t + WIDTH), WIDTH))
                simd.store(y, (i, j), finish(evens(low, high), None))
            continue
        # With a stride of 1, all outputs together are one run of lanes.
        runs, lanes = (1, outputs * group) if stride == 1 else (outputs, group)
        for o in range(runs):
            for c in range(0, lanes, WIDTH):
                first = o * stride * group + c
                total = simd.load(x, (i, first), WIDTH)
                for t in range(1, taps):
                    total = combine(total, simd.load(x, (i, first + t * gap), WIDTH))
                simd.store(y, (i, o * group + c), finish(total, None))


@cache
def _slider(statistic: Statistic) -> Any:
    lanes = folds.lanes_of(statistic) // 2
    return folds.variant_of(slide, _SLIDE_TYPES, statistic, WIDTH=lanes)


def by_bands(problem: Pooling, statistic: Statistic, vectors: bool) -> Bindable:
    x, windows = problem.srcs[0].layout, three_windows(problem)
    (deep, down, across), averages = windows, problem.op == "avg"
    cut = group, staged, columns, lines = bands(problem, is_readable(problem))
    places = {
        STAGE: Local(_STAGE_AT, 1, group),
        FIRST: Local(_RESULTS_AT, 1, group),
        SECOND: Local(_DIVISORS_AT, 0, 1),
    }
    division = [("div", local(SECOND, "f32"))] * averages
    result = transfers.writing(problem, local(FIRST, statistic.result), *division)
    reader, writer = (
        transfers.transfer(
            line, *channels_by_pixels(line.operands, shape), places, group == 1
        )
        for line, shape in (
            (transfers.reading(problem, statistic.source), x.shape),
            (result, problem.dst.layout.shape),
        )
    )
    if vectors:
        decline(problem, [reader] * staged + [writer])
    # The writer divides, and a sum's lines are f32 whatever the source.
    sliding = statistic.merging if averages else statistic
    code = folds.folder(statistic, False), folds.folder(statistic.merging, False)
    counts = -(-across.outputs // columns), -(-down.outputs // lines), deep.outputs
    units = prod(counts) * -(-x.shape[1] // group) * x.shape[0]
    lanes = folds.lanes_of(statistic)
    pitch = (-(-reach(across, columns) * group // lanes) + 1) * lanes
    by_line = x.strides[-2] if len(x.shape) > 3 else 0
    table = [*(kernel.address for kernel in (*code, _slider(sliding))), 0, 0]
    table += statistic.item, reader.epilogue.bits[0] // 8, units, *cut, x.shape[1]
    table += pitch, by_line, averages, problem.count_include_pad
    table += (word for window in windows for word in window)
    table[_READER] = len(table)
    table += transfer.table_of(reader, len(problem.specs), moves=staged)
    table[_WRITER] = len(table)
    table += transfer.table_of(writer, len(problem.specs))
    work = max(traffic(problem), prod(x.shape))
    kernel, parts = transfer.launch(problem, _kernel(), table, work, units)
    explainer = partial(account_of_bands, cut, statistic, reader, writer, parts)
    words = "lanes across channels" if group > 1 else "lanes along each line"
    kernel = in_turn([kernel, *transfer.zero_padding(problem)])
    return replace(kernel, inner_loop=words, explainer=explainer)


@helper
def _fold_lines(
    frame: Words, memory: int, channel: int, pixel: int, lines: int, width: int, to: int
) -> None:
    """Fold `width` pixels of the input lines under one window, the first at `pixel`."""
    table, extras = words(frame[0]), new_place()
    _, down, across = each_window(after(table, _WINDOWS))
    reader, group = after(table, table[_READER]), table[_GROUP]
    at, pitch = memory + _STAGE_AT, table[_PITCH]
    if table[_STAGED]:
        channels, apart = (
            min(group, table[_CHANNELS] - channel),
            down[DILATION] * across[SIZE],
        )
        for k in range(lines):
            line = memory + k * pitch * table[_SOURCE_ITEM]
            transfer.run(
                reader, frame, line, channel, channels, pixel + k * apart, width
            )
    else:
        offset = transfer.locate(reader, channel, pixel)[0]
        at = frame[SOURCE] + offset * table[_SOURCE_ITEM]
        pitch = table[_BY_LINE] * down[DILATION]
    call_fold(table[_FOLD], at, lines, width * group, pitch, to, extras)


def _pool_bands(frame: Words, first: int, stop: int, parts: int, memory: int) -> None:
    table, extras = words(frame[0]), new_place()
    deep, down, across = each_window(after(table, _WINDOWS))
    group, pitch, merge = table[_GROUP], table[_PITCH], table[_MERGE]
    line_bytes, pixel_bytes = pitch * table[_ITEM], group * table[_ITEM]
    stretches = -(-across[OUTPUTS] // table[_COLUMNS])
    bands = -(-down[OUTPUTS] // table[_LINES])
    groups, last_stretch, last_band = -(-table[_CHANNELS] // group), -1, -1
    for unit in range(
        share(table[_UNITS], first, parts), share(table[_UNITS], stop, parts)
    ):
        rest, band = divmod(unit, stretches * bands * deep[OUTPUTS])
        image, channel = rest // groups, rest % groups * group
        rest, stretch = divmod(band, stretches)
        od, oh, ow = (
            rest // bands,
            rest % bands * table[_LINES],
            stretch * table[_COLUMNS],
        )
        lines = min(table[_LINES], down[OUTPUTS] - oh)
        outputs = min(table[_COLUMNS], across[OUTPUTS] - ow)
        # The line's positions from `low` to `high` are in the image.
        left = ow * across[STRIDE] - across[BEFORE]
        span = (
            (outputs - 1) * across[STRIDE] + (across[TAPS] - 1) * across[DILATION] + 1
        )
        low, high = min(max(-left, 0), span), min(max(across[SIZE] - left, 0), span)
        if stretch != last_stretch:  # a fold of no lines gives the neutral number
            for i in range(table[_LINES]):
                line = memory + i * line_bytes
                call_fold(merge, 0, 0, low * group, 0, line, extras)
                call_fold(
                    merge,
                    0,
                    0,
                    (span - high) * group,
                    0,
                    line + high * pixel_bytes,
                    extras,
                )
        d, planes = reads(deep, od)
        for i in range(lines):
            h, count = reads(down, oh + i)
            line = memory + i * line_bytes + low * pixel_bytes
            for k in range(planes):
                plane = image * deep[SIZE] + d + k * deep[DILATION]
                pixel = (plane * down[SIZE] + h) * across[SIZE] + left + low
                to = line if planes == 1 else memory + _PLANES_AT + k * line_bytes
                _fold_lines(frame, memory, channel, pixel, count, high - low, to)
            if planes != 1:
                at, lanes = memory + _PLANES_AT, (high - low) * group
                call_fold(merge, at, planes, lanes, pitch, line, extras)
        to = memory + _RESULTS_AT
        _call_slide(table[_SLIDE], memory, lines, pitch, outputs, group, across, to)
        if table[_AVERAGES] and band != last_band:
            _find_divisors(table, memory + _DIVISORS_AT, od, oh, ow, lines, outputs)
        last_stretch, last_band = stretch, band
        pixel = ((image * deep[OUTPUTS] + od) * down[OUTPUTS] + oh) * across[
            OUTPUTS
        ] + ow
        writer, channels = (
            after(table, table[_WRITER]),
            min(group, table[_CHANNELS] - channel),
        )
        transfer.run(writer, frame, memory, channel, channels, pixel, lines * outputs)


@helper
def _find_divisors(
    table: Words, at: int, od: int, oh: int, ow: int, lines: int, outputs: int
) -> None:
    deep, down, across = each_window(after(table, _WINDOWS))
    divisors, pad = array_at(np.float32, at, (lines * outputs,), 0), table[_COUNTS_PAD]
    for i in range(lines):
        area = divisor(deep, od, pad) * divisor(down, oh + i, pad)
        for o in range(outputs):
            divisors[i * outputs + o] = area * divisor(across, ow + o, pad)


@cache
def _kernel() -> Any:
    return compiled(_pool_bands, *KERNEL)
