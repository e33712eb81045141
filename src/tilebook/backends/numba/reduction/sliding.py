"""Pooling by lines: `across` folds the input lines under a window into one, and `slide`
moves the window along that. Outside the image a line holds a number that changes no
result, so `slide` has no edges."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from tilebook import simd
from tilebook.backends import Bindable
from tilebook.backends.numba.intrinsics import INT, after, words
from tilebook.backends.numba.jit import Words, compiled, helper
from tilebook.backends.numba.pool import KERNEL
from tilebook.backends.numba.records import peek, type_of
from tilebook.backends.numba.reduction import bands, folds, transfer
from tilebook.backends.numba.reduction.account import account_of_bands, decline
from tilebook.backends.numba.reduction.folds import Extras, call_fold
from tilebook.backends.numba.reduction.operations import array_at, caller, evens
from tilebook.backends.numba.reduction.statistics import Parts, Statistic
from tilebook.backends.numba.reduction.transfer import share
from tilebook.backends.numba.reduction.windows import divisor, reads
from tilebook.lowering.rows import transfers
from tilebook.lowering.rows.bands import Bands, channels_by_pixels, reach
from tilebook.lowering.rows.transfers import FIRST, SECOND, STAGE, Local, local
from tilebook.problems.pooling import Pooling, Window

# Scratch memory starts with a band's folded lines. No two parts start alike in a page.
_RESULTS_AT, _DIVISORS_AT = (256 << 10) + 2048, (512 << 10) + 1024
_PLANES_AT, _STAGE_AT = (1 << 20) + 3072, (5 << 19) + 512
_SLIDE_TYPES = INT, INT, INT, INT, INT, type_of(Window), INT
_call_slide = caller(*_SLIDE_TYPES)


class _Own(NamedTuple):
    """This kernel's record in the table of `bands`. The first three are addresses."""

    fold: int
    merge: int
    slide: int
    item: int  # the bytes of a folded element
    pitch: int  # of the folded lines, in elements
    averages: int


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
        window: Window,
        to: int,
    ) -> None:
        taps, stride, gap = window.taps, window.stride, window.dilation * group
        x = array_at(register, at, (lines, pitch), pitch)
        y = array_at(register, to, (lines, outputs * group), outputs * group)
        for i in range(lines):
            if group == 1 and stride == 2:  # the lanes are outputs: take every other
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
    lanes = folds.lanes_of(statistic)
    pitch = (-(-reach(problem.windows[-1], cut.columns) * group // lanes) + 1) * lanes
    own = _Own(
        fold=folds.folder(statistic, False).address,
        merge=folds.folder(statistic.merging, False).address,
        slide=slider.address,
        item=statistic.item,
        pitch=pitch,
        averages=averages,
    )
    explainer = partial(account_of_bands, cut, statistic, reader, writer)
    return bands.launch(problem, _kernel(), cut, own, reader, writer, explainer)


def _pool_lines(frame: Words, first: int, stop: int, parts: int, memory: int) -> None:
    table, extras = words(frame[0]), Extras(memory, 0, 0, 0)
    job, (deep, down, across), own_at = bands.contents(table)
    own = peek(_Own, own_at)
    group, pitch, merge = job.group, own.pitch, own.merge
    line_bytes, pixel_bytes = pitch * own.item, group * own.item
    units, last = job.units, (-1, -1, -1)
    for unit in range(share(units, first, parts), share(units, stop, parts)):
        image, channel, od, oh, ow, lines, outputs = bands.band_of(table, unit)
        # Of a line's `span` positions, those from `low` to `high` are in the image.
        left = ow * across.stride - across.before
        span = (outputs - 1) * across.stride + (across.taps - 1) * across.dilation
        span += 1
        low, high = min(max(-left, 0), span), min(max(across.size - left, 0), span)
        if ow != last[2]:  # a fold of no lines gives the neutral number
            for line in range(memory, memory + job.lines * line_bytes, line_bytes):
                end = line + high * pixel_bytes
                call_fold(merge, 0, 0, low * group, 0, line, extras)
                call_fold(merge, 0, 0, (span - high) * group, 0, end, extras)
        corner, lanes = bands.corner(table, frame, image, channel), (high - low) * group
        (d, planes), w = reads(deep, od), left + low
        for i in range(lines):
            h, count = reads(down, oh + i)
            line = memory + i * line_bytes + low * pixel_bytes
            for k in range(planes):
                plane = d + k * deep.dilation
                offset = plane * job.by_plane + h * job.by_line + w * group
                at = corner + offset * job.source_item
                apart = job.by_line * down.dilation
                if job.staged:
                    pixel = bands.input_pixel(table, image, plane, h, w)
                    _stage(frame, memory, channel, pixel, count, high - low)
                    at, apart = memory + _STAGE_AT, pitch
                to = line if planes == 1 else memory + _PLANES_AT + k * line_bytes
                call_fold(own.fold, at, count, lanes, apart, to, extras)
            if planes != 1:
                at = memory + _PLANES_AT
                call_fold(merge, at, planes, lanes, pitch, line, extras)
        to = memory + _RESULTS_AT
        _call_slide(own.slide, memory, lines, pitch, outputs, group, across, to)
        if own.averages and (od, oh, ow) != last:
            _find_divisors(table, memory + _DIVISORS_AT, od, oh, ow, lines, outputs)
        last, pixel = (od, oh, ow), bands.output_pixel(table, image, od, oh, ow)
        bands.write(table, frame, memory, channel, pixel, lines * outputs)


@helper
def _stage(
    frame: Words, memory: int, channel: int, pixel: int, lines: int, width: int
) -> None:
    """Copy `width` pixels of each input line under a window, the first at `pixel`."""
    table = words(frame[0])
    job, (_, down, across), own_at = bands.contents(table)
    own = peek(_Own, own_at)
    reader, channels = after(table, job.reader_at), job.channels - channel
    for k in range(lines):
        line = memory + k * own.pitch * job.source_item
        at = pixel + k * down.dilation * across.size
        transfer.run(reader, frame, line, channel, min(channels, job.group), at, width)


@helper
def _find_divisors(
    table: Words, at: int, od: int, oh: int, ow: int, lines: int, outputs: int
) -> None:
    job, (deep, down, across), _ = bands.contents(table)
    divisors, pad = array_at(np.float32, at, (lines * outputs,), 0), job.counts_pad
    for o in range(outputs):
        divisors[o] = divisor(deep, od, pad) * divisor(across, ow + o, pad)
    for i in range(lines - 1, -1, -1):  # the first line is needed until the last
        height = np.float32(divisor(down, oh + i, pad))
        for o in range(outputs):
            divisors[i * outputs + o] = divisors[o] * height


@cache
def _kernel() -> Any:
    return compiled(_pool_lines, *KERNEL)
