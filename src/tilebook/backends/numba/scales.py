"""Finding scales on Numba: fold a strip of blocks in the order of memory, and then
turn all their ranges into scales at once.

A range is two words that hold the bits of f32 values. As signed integers, positive
floats keep their order and beat all negative ones, so a signed maximum finds the high
end. As unsigned integers the negative floats win, and the farthest from 0 most, so an
unsigned maximum finds the low end. Both keep infinity and NaN, which have the largest
patterns. A symmetric scale needs only the high end of the absolute values.
"""

from collections.abc import Sequence
from functools import cache
from math import prod
from typing import Any

import numpy as np
from numba import types

from tilebook.backends import Bindable, Implementation, Kernel
from tilebook.backends.numba.intrinsics import (
    INT,
    after,
    call_kernel,
    constant,
    emitted,
    scratch,
    words,
)
from tilebook.backends.numba.jit import WORDS, Words, compiled, helper
from tilebook.backends.numba.pool import KERNEL, count_parts, launcher
from tilebook.backends.numba.reduction import folds, transfer
from tilebook.backends.numba.reduction.cascade import new_place
from tilebook.backends.numba.reduction.folds import call_fold
from tilebook.backends.numba.reduction.statistics import LOADABLE, Statistic
from tilebook.backends.numba.scale_formula import scale_and_zero_point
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
_FINISH, _STRIPS, _RANK, _ORIGIN, _CONVERT, _ITEM, _ENDS, _FOLDS = range(8)
_AXES = _FOLDS + 4  # each end has a fold and a merge
_LENGTH, _SIZE, _GROUP, _STEP, _SPAN, _COUNT, _DIGITS = range(7)
# Scratch memory has lines of words: the high ends, the low ends, and a fold's results.
# Then comes the stage, for a source that has to be converted or gathered.
_LINE = 4 * (MAX_BLOCKS + 64)  # bytes
_FOLDED, _STAGE = 2 * _LINE, 3 * _LINE
_RUN, _LINES = 4096, 16  # the most that one fold takes; the first cache holds a run
_AHEAD = 4096  # bytes
_LANES = 16
_BOTH_ENDS = ("signed_bits", "s32"), ("unsigned_bits", "u32")  # terms and registers
_SIZE_END = (("size_bits", "s32"),)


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
        return _pass(axes, name, origin, problem.symmetric, finish)
    # The range of a block is the range of the ends of its slices.
    first = _pass(axes, name, origin, problem.symmetric, _finisher(None, False, "f32"))
    ends = [plain(blocks, 1, 1, 1), plain(2 * slices, 2 * slices, 0, blocks)]
    second, size = _pass(ends, "f32", 0, problem.symmetric, finish), 4 * slices * blocks

    def kernel(buffers: Sequence[HostBuffer], parameters: Sequence[float]) -> None:
        partial = HostBuffer.allocate(2 * size)
        first([partial, buffers[1], partial.part(size, size)], ())
        second([buffers[0], partial, *buffers[2:]], ())

    return kernel


def _pass(
    axes: list[Cut], name: str, origin: int, symmetric: bool, finish: Any
) -> Bindable:
    spans = [axes[0].group * strip_width(axes), *(cut.group for cut in axes[1:])]
    counts = [max(1, -(-x.size // span)) for x, span in zip(axes, spans, strict=True)]
    bits, convert = dtypes.bits(dtypes.BY_NAME[name]), 0
    dense = axes[0].digits[0].stride == 1 and bits > 4
    if not (dense and name in LOADABLE):
        convert, name = transfer.converter(name, dense).address, "f32"
    ends = _SIZE_END if symmetric else _BOTH_ENDS
    table = [finish.address, prod(counts), len(axes), origin, convert, bits // 8]
    table.append(len(ends))
    for term, register in ends:
        end = Statistic(name, term, "max", "", register, prefetches=True)
        table.append(folds.folder(end, axes[0].group > 1).address)
        table.append(folds.folder(end.merging, False).address)
    table += [0] * (_AXES - len(table))
    for cut, span, count in zip(axes, spans, counts, strict=True):
        digits = [word for digit in cut.digits for word in digit[1:]]
        table += _DIGITS + len(digits), *cut[:3], span, count, *digits
    parts = count_parts(4 * prod(cut.size for cut in axes), 1)
    parts = min(parts, prod(counts))
    return launcher(_kernel(), np.array(table, np.int64), parts, scratch=True)


@helper
def _offset(axis: Words, index: int) -> int:
    offset, last = 0, axis[_LENGTH] - 1
    for at in range(_DIGITS, last - 1, 2):
        index, digit = divmod(index, axis[at])
        offset += digit * axis[at + 1]
    return int(offset + index * axis[last])


def _scan_strips(frame: Words, first: int, stop: int, parts: int, memory: int) -> None:
    table, strip = words(frame[_TABLE]), words(memory)
    row, starts, lengths = after(table, _AXES), scratch(), scratch()
    column, strips = after(row, row[_LENGTH]), table[_STRIPS]
    # Where each lane is a block of its own, one fold takes several lines.
    most = _LINES if row[_GROUP] == 1 and column[_LENGTH] == _DIGITS + 2 else 1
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
        for k in range((blocks + _LANES - 1) // _LANES * _LANES // 2):
            strip[k] = strip[_LINE // 8 + k] = 0  # every range holds 0
        for plane in range(planes):
            axis, base, rest = column, table[_ORIGIN], plane
            for a in range(2, table[_RANK]):
                axis = after(axis, axis[_LENGTH])
                rest, k = divmod(rest, lengths[a])
                base += _offset(axis, starts[a] + k)
            end = starts[1] + lengths[1]
            for line in range(starts[1], end, most):
                origin, lines = base + _offset(column, line), min(most, end - line)
                _scan(frame, memory, origin, lines, starts[0], lengths[0])
        call_kernel(table[_FINISH], frame, blocks, entry, row[_STEP], memory)


@helper
def _scan(
    frame: Words, memory: int, origin: int, lines: int, index: int, length: int
) -> None:
    """Widen the ranges by some lines, in runs that each have a single stride."""
    table, extras = words(frame[_TABLE]), new_place()
    row = after(table, _AXES)
    group, apart = row[_GROUP], after(row, row[_LENGTH])[_DIGITS + 1]
    extras[folds.GIVEN], extras[folds.AHEAD], done = memory, _AHEAD, 0
    while done < length:
        run, offset = min(length - done, _RUN), origin + _offset(row, index + done)
        if row[_LENGTH] > _DIGITS + 2:
            run = min(run, row[_DIGITS] - (index + done) % row[_DIGITS])
        # It is either whole blocks, or a part of one.
        block, within = divmod(done, group)
        width = min(run, group - within)
        blocks = run // group if width == group else 1
        at, pitch, run = frame[_SOURCE] + offset * table[_ITEM], apart, blocks * width
        if table[_CONVERT]:
            at, pitch, source = memory + _STAGE, run, frame[_SOURCE]
            strides = apart, row[_DIGITS + 1]
            transfer.convert(table[_CONVERT], source, offset, strides, at, lines, run)
        shape = (lines, blocks, pitch) if group == 1 else (blocks, width, group)
        for k in range(table[_ENDS]):
            fold, merge = table[_FOLDS + 2 * k], table[_FOLDS + 2 * k + 1]
            ranges, folded = memory + k * _LINE + 4 * block, memory + _FOLDED
            call_fold(fold, at, shape[0], shape[1], shape[2], folded, extras)
            call_fold(merge, ranges, 2, blocks, (folded - ranges) // 4, ranges, extras)
        done += run


def _address(builder: Any, memory: Any, slot: Any, end: int) -> Any:
    first = builder.add(memory, I64(end * _LINE))
    return builder.add(first, builder.mul(slot, I64(4)))


@cache
def _kernel() -> Any:
    return compiled(_scan_strips, *KERNEL)


@cache
def _finisher(stored: str | None, symmetric: bool, scale_type: str) -> Any:
    """With no stored type, the two tables take the ends of the ranges as they are."""
    tables = [(_SCALES, dtypes.bits(dtypes.BY_NAME[scale_type]))]
    tables += [(_ZERO_POINTS, 8 if stored else 32)] * (not symmetric)

    @emitted(types.void, INT, INT)
    def finish_vector(builder: Any, memory: Any, slot: Any) -> None:
        if stored:
            places = [_address(builder, memory, slot, end) for end in range(2)]
            high, low = (vec.load(builder, at, 32, _LANES) for at in places)
            found = scale_and_zero_point(high, low, stored, symmetric, scale_type)
            for x, at in zip(found, places, strict=False):
                vec.store(x.resize(32, signed=stored[0] == "s"), at, 32)

    @emitted(types.void, INT, INT, WORDS, INT)
    def store_entry(
        builder: Any, memory: Any, slot: Any, frame: Any, entry: Any
    ) -> None:
        for end, (buffer, bits) in enumerate(tables):
            x = vec.load(builder, _address(builder, memory, slot, end), 32, 1)
            table = constant(builder, frame, buffer)
            vec.store_one(x.resize(bits), table, entry, bits)

    def finish_strip(
        frame: Words, blocks: int, entry: int, step: int, memory: int
    ) -> None:
        for slot in range(0, blocks, _LANES):
            finish_vector(memory, slot)
        for slot in range(blocks):
            store_entry(memory, slot, frame, entry + slot * step)

    return compiled(finish_strip, *KERNEL, variant=(stored, symmetric, scale_type))


IMPLEMENTATIONS = (Implementation("strips", _build),)
