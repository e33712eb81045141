"""Finding scales on Numba: read a strip of blocks in the order of memory, with their
ranges on the stack, and then turn all those ranges into scales at once."""

from collections.abc import Sequence
from functools import cache
from math import prod
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from tilebook.backends import Bindable, Implementation, Kernel
from tilebook.backends.numba.intrinsics import (
    INT,
    address_of,
    after,
    call_kernel,
    constant,
    emitted,
    scratch,
    words,
)
from tilebook.backends.numba.jit import WORDS, Words, compiled, helper
from tilebook.backends.numba.nest import ranges
from tilebook.backends.numba.nest.ranges import ENDS, LANES
from tilebook.backends.numba.pool import KERNEL, count_parts, launcher
from tilebook.core import dtypes
from tilebook.core.storage import HostBuffer
from tilebook.lowering.nest.strips import (
    MAX_BLOCKS,
    Cut,
    cuts,
    plain,
    sliced,
    strip_width,
)
from tilebook.problems.scales import FindScales
from tilebook.simd._emit import vec
from tilebook.simd._emit.llvm import I64

_TABLE, _SCALES, _SOURCE, _ZERO_POINTS = range(4)  # the frame
# The table has these words and then the axes. A strip covers `_SPAN` indices of an
# axis, which has `_COUNT` such strips; its digits follow as (extent, stride).
_SCAN, _FINISH, _STRIPS, _RANK, _ORIGIN, _AXES = range(6)
_LENGTH, _SIZE, _GROUP, _STEP, _SPAN, _COUNT, _DIGITS = range(7)
_FRAME = MAX_BLOCKS  # on the stack, the frame's address follows a strip's ranges

# Each variant of a kernel is compiled with values of its own for these.
widen_one: Any = None
widen_each: Any = None
widen_by_all: Any = None
finish_vector: Any = None
store_entry: Any = None
WHOLE_BYTES = True


def _build(problem: FindScales) -> Kernel:
    src, blocks = problem.srcs[0], problem.dst.layout.span
    if not blocks:
        return lambda buffers, parameters: None
    name, origin = dtypes.name(src.dtype), src.skip + src.layout._origin
    finish = _finisher(
        problem.stored, problem.symmetric, dtypes.name(problem.dst.dtype)
    )
    axes, slices = sliced(cuts(problem), blocks)
    if slices == 1:
        return _pass(axes, name, origin, finish)
    # The range of a block is the range of the ends of its slices.
    first = _pass(axes, name, origin, _finisher(None, False, "f32"))
    ends = [plain(blocks, 1, 1, 1), plain(2 * slices, 2 * slices, 0, blocks)]
    second, size = _pass(ends, "f32", 0, finish), 4 * slices * blocks

    def kernel(buffers: Sequence[HostBuffer], parameters: Sequence[float]) -> None:
        partial = HostBuffer.allocate(2 * size)
        first([partial, buffers[1], partial.part(size, size)], ())
        second([buffers[0], partial, *buffers[2:]], ())

    return kernel


def _pass(axes: list[Cut], name: str, origin: int, finish: Any) -> Bindable:
    spans = [axes[0].group * strip_width(axes), *(cut.group for cut in axes[1:])]
    counts = [max(1, -(-x.size // span)) for x, span in zip(axes, spans, strict=True)]
    table = [_scanner(name).address, finish.address, prod(counts), len(axes), origin]
    for cut, span, count in zip(axes, spans, counts, strict=True):
        digits = [word for digit in cut.digits for word in digit[1:]]
        table += _DIGITS + len(digits), *cut[:3], span, count, *digits
    parts = count_parts(4 * prod(cut.size for cut in axes), 1)
    return launcher(_kernel(), np.array(table, np.int64), min(parts, prod(counts)))


@helper
def _offset(axis: Words, index: int) -> int:
    offset, last = 0, axis[_LENGTH] - 1
    for at in range(_DIGITS, last - 1, 2):
        index, digit = divmod(index, axis[at])
        offset += digit * axis[at + 1]
    return int(offset + index * axis[last])


@emitted(WORDS)
def _strip_on_stack(builder: Any) -> Any:
    strip = cgutils.alloca_once(builder, I64, size=_FRAME + 1)
    strip.align = 64
    return strip


def _scan_strips(frame: Words, first: int, stop: int, parts: int, _: int) -> None:
    table, strip = words(frame[_TABLE]), _strip_on_stack()
    row, starts, lengths = after(table, _AXES), scratch(), scratch()
    column, strips = after(row, row[_LENGTH]), table[_STRIPS]
    strip[_FRAME] = address_of(frame)
    for number in range(strips * first // parts, strips * stop // parts):
        axis, rest, entry, planes = row, number, 0, 1
        for a in range(table[_RANK]):
            rest, k = divmod(rest, axis[_COUNT])
            starts[a] = k * axis[_SPAN]
            lengths[a] = min(axis[_SPAN], axis[_SIZE] - starts[a])
            entry += starts[a] // axis[_GROUP] * axis[_STEP]
            planes *= lengths[a] if a > 1 else 1
            axis = after(axis, axis[_LENGTH])
        blocks = (lengths[0] + row[_GROUP] - 1) // row[_GROUP]
        for k in range((blocks + LANES - 1) // LANES * LANES // 2):
            strip[k] = strip[MAX_BLOCKS // 2 + k] = 0  # every range holds 0
        for plane in range(planes):
            axis, base, rest = column, table[_ORIGIN], plane
            for a in range(2, table[_RANK]):
                axis = after(axis, axis[_LENGTH])
                rest, k = divmod(rest, lengths[a])
                base += _offset(axis, starts[a] + k)
            for line in range(starts[1], starts[1] + lengths[1]):
                origin = base + _offset(column, line)
                call_kernel(table[_SCAN], strip, origin, starts[0], lengths[0], 0)
        call_kernel(table[_FINISH], strip, blocks, entry, row[_STEP], 0)


def _scan_row(strip: Words, origin: int, index: int, length: int, _: int) -> None:
    """Widen the ranges by one row, in runs that each have a single stride."""
    frame = words(strip[_FRAME])
    source, row = frame[_SOURCE], after(words(frame[_TABLE]), _AXES)
    group, stride, blocked = row[_GROUP], row[_DIGITS + 1], row[_LENGTH] > _DIGITS + 2
    dense = WHOLE_BYTES and stride == 1
    end, slot, left = index + length, 0, group
    while index < end:
        run, at = end - index, origin + _offset(row, index)
        if blocked:
            run = min(run, row[_DIGITS] - index % row[_DIGITS])
        index += run
        if group == 1 and dense and run >= LANES:  # each lane is in a block of its own
            for k in range(0, run - LANES, LANES):
                widen_each(strip, slot + k, source, at + k)
            widen_each(strip, slot + run - LANES, source, at + run - LANES)
            slot += run
            continue
        while run:  # the part of one block that lies in the run
            count = min(run, left)
            if dense and count >= LANES:
                widen_by_all(strip, slot, source, at, count)
            else:
                for k in range(count):
                    widen_one(strip, slot, source, at + k * stride)
            run, at, left = run - count, at + count * stride, left - count
            if not left:
                slot, left = slot + 1, group


def _finish_strip(
    strip: Words, blocks: int, entry: int, step: int, unused: int
) -> None:
    frame = words(strip[_FRAME])
    for slot in range(0, blocks, LANES):
        finish_vector(strip, slot)
    for slot in range(blocks):
        store_entry(strip, slot, frame, entry + slot * step)


def _address(builder: Any, strip: Any, slot: Any, start: int = 0) -> Any:
    first = builder.add(builder.ptrtoint(strip, I64), I64(start))
    return builder.add(first, builder.mul(slot, I64(4)))


@cache
def _kernel() -> Any:
    return compiled(_scan_strips, *KERNEL)


@cache
def _scanner(name: str) -> Any:
    def by_lane(lanes: int) -> Any:
        @emitted(types.void, WORDS, INT, INT, INT)
        def widen(builder: Any, strip: Any, slot: Any, source: Any, at: Any) -> None:
            x = ranges.values(builder, name, source, at, lanes)
            ranges.widen(_address(builder, strip, slot), [x, x])

        return widen

    @emitted(types.void, WORDS, INT, INT, INT, INT)
    def by_all(builder: Any, strip: Any, slot: Any, *run: Any) -> None:
        ends = ranges.reduced(builder, name, *run)
        ranges.widen(_address(builder, strip, slot), ends)

    return compiled(
        _scan_row,
        *KERNEL,
        variant=name,
        widen_one=by_lane(1),
        widen_each=by_lane(LANES),
        widen_by_all=by_all,
        WHOLE_BYTES=dtypes.bits(dtypes.BY_NAME[name]) > 4,
    )


@cache
def _finisher(stored: str | None, symmetric: bool, scale_type: str) -> Any:
    """With no stored type, the two tables take the ends of the ranges as they are."""
    tables = [(_SCALES, dtypes.bits(dtypes.BY_NAME[scale_type]))]
    tables += [(_ZERO_POINTS, 8 if stored else 32)] * (not symmetric)

    @emitted(types.void, WORDS, INT)
    def finish(builder: Any, strip: Any, slot: Any) -> None:
        if stored:
            places = [_address(builder, strip, slot, start) for _, start in ENDS]
            high, low = (vec.load(builder, at, 32, LANES) for at in places)
            found = ranges.scale_and_zero_point(
                high, low, stored, symmetric, scale_type
            )
            for x, at in zip(found, places, strict=False):
                vec.store(x.resize(32, signed=stored[0] == "s"), at, 32)

    @emitted(types.void, WORDS, INT, WORDS, INT)
    def store(builder: Any, strip: Any, slot: Any, frame: Any, entry: Any) -> None:
        for (buffer, bits), (_, start) in zip(tables, ENDS, strict=False):
            x = vec.load(builder, _address(builder, strip, slot, start), 32, 1)
            table = constant(builder, frame, buffer)
            vec.store_one(x.resize(bits), table, entry, bits)

    return compiled(
        _finish_strip,
        *KERNEL,
        variant=(stored, symmetric, scale_type),
        finish_vector=finish,
        store_entry=store,
    )


IMPLEMENTATIONS = (Implementation("strips", _build),)
