"""Pooling where a pixel's channels fill vectors. Each lane is a channel, and a window
is a list of offsets, so a result stays in its register until it is finished."""

from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from tilebook import simd
from tilebook.backends import Bindable
from tilebook.backends.numba.intrinsics import INT, after, fence, words
from tilebook.backends.numba.jit import WORDS, Words, compiled, helper
from tilebook.backends.numba.nest.traffic import is_large
from tilebook.backends.numba.pool import KERNEL
from tilebook.backends.numba.records import peek
from tilebook.backends.numba.reduction import bands, transfer
from tilebook.backends.numba.reduction.account import account_of_pixels, decline
from tilebook.backends.numba.reduction.operations import (
    array_at,
    as_bf16,
    caller,
    on_stack,
    prefetch,
)
from tilebook.backends.numba.reduction.statistics import (
    LOADABLE,
    Statistic,
    array_type,
    parts_of,
)
from tilebook.backends.numba.reduction.transfer import share
from tilebook.backends.numba.reduction.windows import divisor, reads, run_of_windows
from tilebook.core import dtypes
from tilebook.lowering.rows import transfers
from tilebook.lowering.rows.bands import Bands, channels_by_pixels, lies_like
from tilebook.lowering.rows.blocks import RUNNING
from tilebook.lowering.rows.transfers import FIRST, Local
from tilebook.problems.pooling import Pooling

# So many vectors of results are made side by side: more where pixels lie far apart.
_FEW, _MANY, _FAR = 2, simd.REGISTERS // 2, 2048  # the last counts bytes
_AHEAD = 1024  # bytes
_DESTINATION = 1  # its word of the frame
_TYPES = INT, WORDS, INT, INT, INT, INT, INT, INT
_call_fold_windows = caller(*_TYPES)
_new_taps, _new_places = on_stack(RUNNING), on_stack(_MANY)


class _Own(NamedTuple):
    """This kernel's record in the table of `bands`."""

    fold_windows: int  # its address
    direct: int  # whether it stores to the result itself
    result_item: int  # bytes


@cache
def _window_folder(
    statistic: Statistic,
    result: str,
    lanes: int,
    vectors: int,
    prefetches: bool,
    streams: bool,
) -> Any:
    found = parts_of(statistic)
    term, combine, finish = found.term, found.combine, found.finish
    source, register, nothing = found.types.source, statistic.register, found.nothing
    loaded, stored = found.types.stored, array_type(result)

    narrow = as_bf16 if result == "bf16" else helper(lambda v: v.astype(result))

    @helper
    def average(total: Any, count: int) -> Any:
        v = total.astype("f32")
        if count & count - 1:
            return narrow(v / np.float32(count))
        return narrow(v * np.float32(1 / count))  # exact, and quicker

    finished = average if statistic.combine == "sum" else finish

    def fold_windows(
        at: int,
        taps: Words,
        count: int,
        outputs: int,
        step: int,
        group: int,
        to: int,
        divisor: int,
    ) -> None:
        """Windows that lie `step` elements apart, and have the same offsets of taps."""
        x = array_at(loaded, at, (outputs * step,), 0)
        y = array_at(stored, to, (outputs * group,), 0)
        sources, targets, output, channel = _new_places(), _new_places(), 0, 0
        while output < outputs:
            totals = simd.tile(vectors, lanes, register)
            for m in range(vectors):
                # The last vector steps back to end with the channels: no masks.
                o, c = min(output, outputs - 1), min(channel, group - lanes)
                sources[m], targets[m], totals[m] = o * step + c, o * group + c, nothing
                channel += lanes
                if channel >= group:
                    output, channel = output + 1, 0
            for t in range(count):
                for m in range(vectors):
                    v = simd.load(x, sources[m] + taps[t], lanes)
                    terms = term(v.view(source).astype(register), None)
                    if prefetches:
                        prefetch(x, sources[m] + taps[t], v, _AHEAD)
                    totals[m] = combine(totals[m], terms)
            for m in range(vectors):
                v = finished(totals[m], divisor).view(stored)
                simd.store(y, targets[m], v, stream=streams)

    variant = statistic, result, lanes, vectors, prefetches, streams
    return compiled(fold_windows, *_TYPES, variant=variant)


def by_pixels(
    problem: Pooling, cut: Bands, statistic: Statistic, vectors: bool
) -> Bindable:
    x, dst, result = problem.srcs[0].layout, problem.dst, statistic.result
    if statistic.combine == "sum" and statistic.source in ("s8", "u8"):
        statistic = statistic._replace(register="s16")  # it holds RUNNING of them
    # With nothing left to do but convert, the kernel stores to the result itself.
    name = dtypes.name(dst.dtype)
    converts = name == result or (statistic.combine == "sum" and name in LOADABLE)
    plain = converts and not (problem.chain or dst.scaling or problem.srcs[0].scaling)
    if plain and lies_like(dst.layout, cut.group):
        cut, result = cut._replace(direct=True), name
    source = transfers.reading(problem, statistic.source)
    line, places = transfers.writing(problem, transfers.reduced(problem, result)), {}
    places[transfers.STAGE] = places[FIRST] = Local(0, 1, cut.group)
    reader, writer = (
        transfers.transfer(a, *channels_by_pixels(a.operands, shape), places, False)
        for a, shape in ((source, x.shape), (line, dst.layout.shape))
    )
    if vectors:
        decline(problem, [writer])
    lanes = min(
        32 * simd.LANES // reader.epilogue.bits[1], 1 << cut.group.bit_length() - 1
    )
    item = dtypes.BY_NAME[result].itemsize
    far, large = cut.group * problem.srcs[0].dtype.itemsize >= _FAR, is_large(problem)
    streams = cut.direct and large and cut.group % lanes == 0
    # Keys take so many instructions that the CPU does not look far ahead by itself.
    prefetches = large or (statistic.term == "key" and not far)
    side_by_side = (
        _MANY // -(-lanes * statistic.item // (4 * simd.LANES)) if far else _FEW
    )
    code = _window_folder(statistic, result, lanes, side_by_side, prefetches, streams)
    explainer = partial(account_of_pixels, cut, statistic, lanes, writer, code)
    own = _Own(code.address, cut.direct, item)
    return bands.launch(problem, _kernel(), cut, own, reader, writer, explainer)


@helper
def _list_taps(table: Words, taps: Words, planes: int, height: int, width: int) -> int:
    """Write each one's offset from the first, and return their number."""
    job, (deep, down, across), _ = bands.contents(table)
    count = 0
    for k in range(planes):
        for i in range(height):
            line = k * deep.dilation * job.by_plane
            line += i * down.dilation * job.by_line
            for j in range(width):
                taps[count] = line + j * across.dilation * job.group
                count += 1
    return count


def _pool_pixels(frame: Words, first: int, stop: int, parts: int, memory: int) -> None:
    table, taps = words(frame[0]), _new_taps()
    job, (deep, down, across), own_at = bands.contents(table)
    own = peek(_Own, own_at)
    group, pad, code = job.group, job.counts_pad, own.fold_windows
    units, step = job.units, across.stride * group
    pixel_bytes = group * own.result_item
    for unit in range(share(units, first, parts), share(units, stop, parts)):
        image, channel, od, oh, ow, lines, outputs = bands.band_of(table, unit)
        pixel, to = bands.output_pixel(table, image, od, oh, ow), memory
        if own.direct:
            offset = transfer.locate(after(table, job.writer_at), 0, channel, pixel)[0]
            to = frame[_DESTINATION] + offset * own.result_item
        corner = bands.corner(table, frame, image, channel)
        d, planes = reads(deep, od)
        line = oh
        while line < oh + lines:  # in rectangles of windows that are alike
            (h, height), o = reads(down, line), ow
            alike = min(run_of_windows(down, line), oh + lines - line)
            area = divisor(deep, od, pad) * divisor(down, line, pad)
            while o < ow + outputs:
                w, width = reads(across, o)
                count = _list_taps(table, taps, planes, height, width)
                run = min(run_of_windows(across, o), ow + outputs - o)
                whole = int(area * divisor(across, o, pad))
                for i in range(alike):
                    offset = d * job.by_plane + w * group
                    offset += (h + i * down.stride) * job.by_line
                    at = corner + offset * job.source_item
                    y = to + ((line + i - oh) * outputs + o - ow) * pixel_bytes
                    _call_fold_windows(
                        code, at, taps, count, run, step, group, y, whole
                    )
                o += run
            line += alike
        if not own.direct:
            bands.write(table, frame, memory, channel, pixel, lines * outputs)
    fence()


@cache
def _kernel() -> Any:
    return compiled(_pool_pixels, *KERNEL)
