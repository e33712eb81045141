"""Pooling by lines: `across` folds the input lines under a window into one, and `slide`
moves the window along that. Outside the image a line holds a number that changes no
result, so `slide` has no edges."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from tilebook import simd
from tilebook.backends import Bindable
from tilebook.backends.numba.intrinsics import INT, after, words
from tilebook.backends.numba.jit import WORDS, Words, compiled, helper
from tilebook.backends.numba.pool import KERNEL
from tilebook.backends.numba.reduction import bands, folds, transfer
from tilebook.backends.numba.reduction.account import account_of_bands, decline
from tilebook.backends.numba.reduction.bands import (
    BY_LINE,
    BY_PLANE,
    CHANNELS,
    COUNTS_PAD,
    GROUP,
    LINES,
    OWN,
    READER,
    SOURCE_ITEM,
    STAGED,
    UNITS,
    WINDOWS,
)
from tilebook.backends.numba.reduction.cascade import new_place
from tilebook.backends.numba.reduction.folds import call_fold
from tilebook.backends.numba.reduction.operations import array_at, caller, evens
from tilebook.backends.numba.reduction.statistics import Parts, Statistic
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
from tilebook.lowering.rows.bands import Bands, channels_by_pixels, reach
from tilebook.lowering.rows.transfers import FIRST, SECOND, STAGE, Local, local
from tilebook.problems.pooling import Pooling

_FOLD, _MERGE, _SLIDE, _ITEM, _PITCH, _AVERAGES = range(OWN, OWN + 6)
# Scratch memory starts with a band's folded lines. No two parts start alike in a page.
_RESULTS_AT, _DIVISORS_AT = (256 << 10) + 2048, (512 << 10) + 1024
_PLANES_AT, _STAGE_AT = (1 << 20) + 3072, (5 << 19) + 512
_SLIDE_TYPES = INT, INT, INT, INT, INT, WORDS, INT
_call_slide = caller(*_SLIDE_TYPES)


def _sliding(parts: Parts, width: int) -> Callable[..., None]:
    """A line has `group` channels for each position. Vectors that run past the end of
    a result's lanes need no mask: the next store writes over what they leave."""
    combine, finish, register = parts.combine, parts.finish, parts.types.register

    def slide(
        at: int,
        lines: int,
        pitch: int,
        outputs: int,
        group: int,
        window: Words,
        to: int,
    ) -> None:
        taps, stride, gap = window[TAPS], window[STRIDE], window[DILATION] * group
        x = array_at(register, at, (lines, pitch), pitch)
        y = array_at(register, to, (lines, outputs * group), outputs * group)
        for i in range(lines):
            if (
                group == 1 and stride == 2
            ):  # the lanes are outputs, and take every other
                for j in range(0, outputs, width):
                    low, high = (
                        simd.load(x, (i, 2 * j), width),
                        simd.load(x, (i, 2 * j + width), width),
                    )
                    for t in range(2 * j + gap, 2 * j + taps * gap, gap):
                        low = combine(low, simd.load(x, (i, t), width))
                        high = combine(high, simd.load(x, (i, t + width), width))
                    simd.store(y, (i, j), finish(evens(low, high), None))
                continue
            # With a stride of 1, all outputs together are one run of lanes.
            runs, lanes = (1, outputs * group) if stride == 1 else (outputs, group)
            for o in range(runs):
                for c in range(0, lanes, width):
                    first = o * stride * group + c
                    total = simd.load(x, (i, first), width)
                    for t in range(1, taps):
                        total = combine(
                            total, simd.load(x, (i, first + t * gap), width)
                        )
                    simd.store(y, (i, o * group + c), finish(total, None))

    return slide


@cache
def _slider(statistic: Statistic) -> Any:
    lanes = folds.lanes_of(statistic) // 2
    return folds.variant_of(_sliding, _SLIDE_TYPES, statistic, lanes)


def by_lines(
    problem: Pooling, cut: Bands, statistic: Statistic, vectors: bool
) -> Bindable:
    group, averages = cut.group, problem.op == "avg"
    places = {
        STAGE: Local(_STAGE_AT, 1, group),
        FIRST: Local(_RESULTS_AT, 1, group),
        SECOND: Local(_DIVISORS_AT, 0, 1),
    }
    division = [("div", local(SECOND, "f32"))] * averages
    source = transfers.reading(problem, statistic.source)
    result = transfers.writing(
        problem, transfers.reduced(problem, statistic.result), *division
    )
    read = channels_by_pixels(source.operands, problem.srcs[0].layout.shape)
    written = channels_by_pixels(result.operands, problem.dst.layout.shape)
    reader = transfers.transfer(source, *read, places, group == 1)
    writer = transfers.transfer(result, *written, places, group == 1)
    if vectors:
        decline(problem, [reader] * cut.staged + [writer])
    # The writer divides, and a sum's lines are f32 whatever the source.
    slider = _slider(statistic.merging if averages else statistic)
    code = (
        folds.folder(statistic, False),
        folds.folder(statistic.merging, False),
        slider,
    )
    lanes = folds.lanes_of(statistic)
    pitch = (-(-reach(problem.windows[-1], cut.columns) * group // lanes) + 1) * lanes
    own = [*(kernel.address for kernel in code), statistic.item, pitch, averages]
    explainer = partial(account_of_bands, cut, statistic, reader, writer)
    return bands.launch(problem, _kernel(), cut, own, reader, writer, explainer)


def _pool_lines(frame: Words, first: int, stop: int, parts: int, memory: int) -> None:
    table, extras = words(frame[0]), new_place()
    deep, down, across = each_window(after(table, WINDOWS))
    group, pitch, merge = table[GROUP], table[_PITCH], table[_MERGE]
    line_bytes, pixel_bytes = pitch * table[_ITEM], group * table[_ITEM]
    units, last, extras[folds.GIVEN] = table[UNITS], (-1, -1, -1), memory
    for unit in range(share(units, first, parts), share(units, stop, parts)):
        image, channel, od, oh, ow, lines, outputs = bands.band_of(table, unit)
        # Of a line's `span` positions, those from `low` to `high` are in the image.
        left = ow * across[STRIDE] - across[BEFORE]
        span = (outputs - 1) * across[STRIDE] + (across[TAPS] - 1) * across[DILATION]
        span += 1
        low, high = min(max(-left, 0), span), min(max(across[SIZE] - left, 0), span)
        if ow != last[2]:  # a fold of no lines gives the neutral number
            for line in range(memory, memory + table[LINES] * line_bytes, line_bytes):
                end = line + high * pixel_bytes
                call_fold(merge, 0, 0, low * group, 0, line, extras)
                call_fold(merge, 0, 0, (span - high) * group, 0, end, extras)
        corner, lanes = bands.corner(table, frame, image, channel), (high - low) * group
        (d, planes), w = reads(deep, od), left + low
        for i in range(lines):
            h, count = reads(down, oh + i)
            line = memory + i * line_bytes + low * pixel_bytes
            for k in range(planes):
                plane = d + k * deep[DILATION]
                offset = plane * table[BY_PLANE] + h * table[BY_LINE] + w * group
                at = corner + offset * table[SOURCE_ITEM]
                apart = table[BY_LINE] * down[DILATION]
                if table[STAGED]:
                    pixel = bands.pixel_of(table, SIZE, image, plane, h, w)
                    _stage(frame, memory, channel, pixel, count, high - low)
                    at, apart = memory + _STAGE_AT, pitch
                to = line if planes == 1 else memory + _PLANES_AT + k * line_bytes
                call_fold(table[_FOLD], at, count, lanes, apart, to, extras)
            if planes != 1:
                at = memory + _PLANES_AT
                call_fold(merge, at, planes, lanes, pitch, line, extras)
        to = memory + _RESULTS_AT
        _call_slide(table[_SLIDE], memory, lines, pitch, outputs, group, across, to)
        if table[_AVERAGES] and (od, oh, ow) != last:
            _find_divisors(table, memory + _DIVISORS_AT, od, oh, ow, lines, outputs)
        last, pixel = (od, oh, ow), bands.pixel_of(table, OUTPUTS, image, od, oh, ow)
        bands.write(table, frame, memory, channel, pixel, lines * outputs)


@helper
def _stage(
    frame: Words, memory: int, channel: int, pixel: int, lines: int, width: int
) -> None:
    """Copy `width` pixels of each input line under a window, the first at `pixel`."""
    table = words(frame[0])
    _, down, across = each_window(after(table, WINDOWS))
    reader, channels = after(table, table[READER]), table[CHANNELS] - channel
    for k in range(lines):
        line = memory + k * table[_PITCH] * table[SOURCE_ITEM]
        at = pixel + k * down[DILATION] * across[SIZE]
        transfer.run(
            reader, frame, line, channel, min(channels, table[GROUP]), at, width
        )


@helper
def _find_divisors(
    table: Words, at: int, od: int, oh: int, ow: int, lines: int, outputs: int
) -> None:
    deep, down, across = each_window(after(table, WINDOWS))
    divisors, pad = array_at(np.float32, at, (lines * outputs,), 0), table[COUNTS_PAD]
    for o in range(outputs):
        divisors[o] = divisor(deep, od, pad) * divisor(across, ow + o, pad)
    for i in range(lines - 1, -1, -1):  # the first line is needed until the last
        height = np.float32(divisor(down, oh + i, pad))
        for o in range(outputs):
            divisors[i * outputs + o] = divisors[o] * height


@cache
def _kernel() -> Any:
    return compiled(_pool_lines, *KERNEL)
