"""Finding scales on Numba: fold a bundle of blocks in the order of memory, and then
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
from typing import Any, NamedTuple

import numpy as np
from numba import types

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
from tilebook.backends.numba.pool import KERNEL, count_parts, launcher
from tilebook.backends.numba.records import get, peek, take
from tilebook.backends.numba.reduction import folds, transfer
from tilebook.backends.numba.reduction.folds import Extras, call_fold
from tilebook.backends.numba.reduction.statistics import LOADABLE, Statistic
from tilebook.backends.numba.scale_formula import scale_and_zero_point
from tilebook.core import dtypes
from tilebook.core.storage import HostBuffer
from tilebook.lowering.nest.bundles import (
    MAX_BLOCKS,
    GroupedAxis,
    bundle_width,
    grouped_axes,
    plain,
    sliced,
)
from tilebook.problems.scales import FindScales
from tilebook.simd._emit import vec
from tilebook.simd._emit.llvm import I64

_TABLE, _SCALES, _SOURCE, _ZERO_POINTS = range(4)  # the frame
# Scratch memory has lines of words: the high ends, the low ends, and a fold's results.
# Then comes the stage, for a source that has to be converted or gathered.
_LINE = 4 * (MAX_BLOCKS + 64)  # bytes
_FOLDED, _STAGE = 2 * _LINE, 3 * _LINE
_RUN, _LINES = 4096, 16  # the most that one fold takes; the first cache holds a run
_AHEAD = 4096  # bytes
_LANES = 16
_BOTH_ENDS = ("signed_bits", "s32"), ("unsigned_bits", "u32")  # terms and registers
_SIZE_END = (("size_bits", "s32"),)


class _Head(NamedTuple):
    """Starts the table. An `_End` for each end follows, and then each `_Axis`."""

    finish: int  # the address of the code that turns ranges into scales
    bundles: int
    rank: int
    origin: int
    convert: int  # the address of the code that fills the stage, or 0
    item: int  # bytes
    ends: int
    axes_at: int  # in words from here


class _End(NamedTuple):
    """The addresses of the kernels that find one end of the ranges."""

    fold: int
    merge: int


class _Axis(NamedTuple):
    """Its digits follow, the lowest first."""

    words: int  # from here to the next axis
    size: int
    group: int
    step: int
    span: int  # the indices that one bundle covers
    bundles: int
    digits: int


class _Digit(NamedTuple):
    extent: int
    stride: int


def _build(problem: FindScales) -> Kernel:
    src, blocks = problem.srcs[0], problem.dst.layout.span
    if not blocks:
        return lambda buffers, parameters: None
    name, origin = dtypes.name(src.dtype), src.skip + src.layout._origin
    finish = _finisher(
        problem.stored, problem.symmetric, dtypes.name(problem.dst.dtype)
    )
    axes, slices = sliced(grouped_axes(problem), blocks)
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
    axes: list[GroupedAxis], name: str, origin: int, symmetric: bool, finish: Any
) -> Bindable:
    spans = [axes[0].group * bundle_width(axes), *(x.group for x in axes[1:])]
    counts = [max(1, -(-x.size // span)) for x, span in zip(axes, spans, strict=True)]
    bits, convert = dtypes.bits(dtypes.BY_NAME[name]), 0
    dense = axes[0].digits[0].stride == 1 and bits > 4
    if not (dense and name in LOADABLE):
        convert, name = transfer.converter(name, dense).address, "f32"
    ends = _SIZE_END if symmetric else _BOTH_ENDS
    table: list[int] = []
    for term, register in ends:
        end = Statistic(name, term, "max", "", register, prefetches=True)
        fold = folds.folder(end, axes[0].group > 1)
        table += _End(fold.address, folds.folder(end.merging, False).address)
    head = _Head(
        finish=finish.address,
        bundles=prod(counts),
        rank=len(axes),
        origin=origin,
        convert=convert,
        item=bits // 8,
        ends=len(ends),
        axes_at=len(_Head._fields) + len(table),
    )
    for x, span, count in zip(axes, spans, counts, strict=True):
        digits = [word for d in x.digits for word in _Digit(d.extent, d.stride)]
        length = len(_Axis._fields) + len(digits)
        table += _Axis(length, x.size, x.group, x.step, span, count, len(x.digits))
        table += digits
    parts = count_parts(4 * prod(x.size for x in axes), 1)
    parts = min(parts, prod(counts))
    return launcher(_kernel(), np.array([*head, *table], np.int64), parts, scratch=True)


@helper
def _offset(table: Words, index: int) -> int:
    """Of an index of the axis at the start of this table."""
    (axis, rest), offset = take(_Axis, table), 0
    for _ in range(axis.digits - 1):
        digit, rest = take(_Digit, rest)
        index, value = divmod(index, digit.extent)
        offset += value * digit.stride
    return int(offset + index * peek(_Digit, rest).stride)


def _scan_bundles(frame: Words, first: int, stop: int, parts: int, memory: int) -> None:
    table, bundle = words(frame[_TABLE]), words(memory)
    head, starts, lengths = peek(_Head, table), scratch(), scratch()
    row_at = after(table, head.axes_at)
    row = peek(_Axis, row_at)
    column_at = after(row_at, row.words)
    # Where each lane is a block of its own, one fold takes several lines.
    most = _LINES if row.group == 1 and peek(_Axis, column_at).digits == 1 else 1
    for number in range(head.bundles * first // parts, head.bundles * stop // parts):
        axis_at, rest, entry, planes = row_at, number, 0, 1
        for a in range(head.rank):
            axis = peek(_Axis, axis_at)
            rest, k = divmod(rest, axis.bundles)
            starts[a] = k * axis.span
            lengths[a] = min(axis.span, axis.size - starts[a])
            entry += starts[a] // axis.group * axis.step
            planes *= lengths[a] if a > 1 else 1
            axis_at = after(axis_at, axis.words)
        blocks = (lengths[0] + row.group - 1) // row.group
        for k in range((blocks + _LANES - 1) // _LANES * _LANES // 2):
            bundle[k] = bundle[_LINE // 8 + k] = 0  # every range holds 0
        for plane in range(planes):
            axis_at, base, rest = column_at, head.origin, plane
            for a in range(2, head.rank):
                axis_at = after(axis_at, peek(_Axis, axis_at).words)
                rest, k = divmod(rest, lengths[a])
                base += _offset(axis_at, starts[a] + k)
            end = starts[1] + lengths[1]
            for line in range(starts[1], end, most):
                origin, lines = base + _offset(column_at, line), min(most, end - line)
                _scan(frame, memory, origin, lines, starts[0], lengths[0])
        call_kernel(head.finish, frame, blocks, entry, row.step, memory)


@helper
def _scan(
    frame: Words, memory: int, origin: int, lines: int, index: int, length: int
) -> None:
    """Widen the ranges by some lines, in runs that each have a single stride."""
    head, ends = take(_Head, words(frame[_TABLE]))
    row_at = after(words(frame[_TABLE]), head.axes_at)
    row, row_digits = take(_Axis, row_at)
    column_digits = take(_Axis, after(row_at, row.words))[1]
    lowest, apart = peek(_Digit, row_digits), peek(_Digit, column_digits).stride
    group, extras, done = row.group, Extras(memory, 0, 0, _AHEAD), 0
    while done < length:
        run, offset = min(length - done, _RUN), origin + _offset(row_at, index + done)
        if row.digits > 1:
            run = min(run, lowest.extent - (index + done) % lowest.extent)
        # It is either whole blocks, or a part of one.
        block, within = divmod(done, group)
        width = min(run, group - within)
        blocks = run // group if width == group else 1
        at, pitch, run = frame[_SOURCE] + offset * head.item, apart, blocks * width
        if head.convert:
            at, pitch, source = memory + _STAGE, run, frame[_SOURCE]
            strides = apart, lowest.stride
            transfer.convert(head.convert, source, offset, strides, at, lines, run)
        shape = (lines, blocks, pitch) if group == 1 else (blocks, width, group)
        for k in range(head.ends):
            fold, merge = get(_End, address_of(ends), k)
            ranges, folded = memory + k * _LINE + 4 * block, memory + _FOLDED
            call_fold(fold, at, shape[0], shape[1], shape[2], folded, extras)
            call_fold(merge, ranges, 2, blocks, (folded - ranges) // 4, ranges, extras)
        done += run


def _address(builder: Any, memory: Any, slot: Any, end: int) -> Any:
    first = builder.add(memory, I64(end * _LINE))
    return builder.add(first, builder.mul(slot, I64(4)))


@cache
def _kernel() -> Any:
    return compiled(_scan_bundles, *KERNEL)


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

    def finish_bundle(
        frame: Words, blocks: int, entry: int, step: int, memory: int
    ) -> None:
        for slot in range(0, blocks, _LANES):
            finish_vector(memory, slot)
        for slot in range(blocks):
            store_entry(memory, slot, frame, entry + slot * step)

    return compiled(finish_bundle, *KERNEL, variant=(stored, symmetric, scale_type))


IMPLEMENTATIONS = (Implementation("bundles", _build),)
