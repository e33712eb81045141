"""The implementation `simple`: copy runs of bytes. One kernel serves every concat."""

from dataclasses import replace
from functools import cache
from math import prod
from typing import Any

import numpy as np
from numba import types

from tilebook.backends import Bindable
from tilebook.backends.numba import simd
from tilebook.backends.numba.intrinsics import (
    INT,
    after,
    emitted,
    fence,
    prefetch,
    words,
)
from tilebook.backends.numba.jit import Words, compiled, helper
from tilebook.backends.numba.nest.panels import zeroed
from tilebook.backends.numba.nest.traffic import is_large
from tilebook.backends.numba.pool import KERNEL, count_parts, in_turn, launcher
from tilebook.lowering.nest.runs import Runs
from tilebook.problems import Problem

BAND_BYTES = 32 << 10  # of the result, which all inputs fill while it is in the cache
_ALIGN_FROM = 512
_STREAM_FROM = 8192  # the ends of a run are stored normally, and mixing the two is slow
_AHEAD = 2048

# The table has these words, then the outer loops' extents and the destination's
# strides, innermost first. Then each run has its words, and the source's strides.
_RUNS, _DEPTH, _ROWS, _BAND, _SLICES, _LARGE, _EXTENTS = range(7)
_BUFFER, _SRC, _DST, _SIZE, _STRIDES = range(5)


def copy_runs(problem: Problem, found: Runs) -> Bindable:
    size, rows = problem.dst.dtype.itemsize, prod(found.extents)
    row = size * sum(run.length for run in found.runs)
    parts = count_parts(2 * rows * row, len(found.runs))
    slices = -(-parts // rows)  # with few outer indices, threads split each run
    table = [len(found.runs), len(found.extents), rows, BAND_BYTES // (row or 1) or 1]
    table += slices, is_large(problem), *reversed(found.extents)
    table += [size * stride for stride in reversed(found.dst_strides)]
    for source, *numbers, strides in found.runs:
        table += 2 + source, *(size * n for n in (*numbers, *reversed(strides)))
    kernels = [launcher(_kernel(), np.array(table, np.int64), parts)]
    if found.padding:
        kernels.append(zeroed(problem, found.padding))
    lengths = sorted(size * run.length for run in found.runs) or [0]
    sizes = " to ".join(map(str, sorted({lengths[0], lengths[-1]})))
    summary = f"{rows * len(found.runs)} runs of {sizes} bytes"
    return replace(in_turn(kernels), inner_loop=summary)


def _mover(size: int, stream: bool = False) -> Any:
    @emitted(types.void, INT, INT)
    def move(builder: Any, dst: Any, src: Any) -> None:
        simd.store(simd.load(builder, src, 8, size), dst, 8, stream)

    return move


_move_1, _move_4, _move_16, _move_32, _move_64 = map(_mover, (1, 4, 16, 32, 64))
_stream_64 = _mover(64, stream=True)
_prefetch = emitted(types.void, INT)(prefetch)


@helper
def _copy(dst: int, src: int, size: int, large: bool) -> None:
    """Whole vectors only: the last one steps back, and copies some bytes twice."""
    if size >= 64:
        _move_64(dst, src)
        at = 64 - dst % 64 if size >= _ALIGN_FROM else 64
        if large and size >= _STREAM_FROM:
            while at < size - 64:
                _prefetch(src + at + _AHEAD)
                _stream_64(dst + at, src + at)
                at += 64
        while at < size - 64:
            _prefetch(src + at + _AHEAD)
            _prefetch(dst + at + _AHEAD)
            _move_64(dst + at, src + at)
            at += 64
        _move_64(dst + size - 64, src + size - 64)
    elif size >= 32:
        _move_32(dst, src)
        _move_32(dst + size - 32, src + size - 32)
    elif size >= 16:
        _move_16(dst, src)
        _move_16(dst + size - 16, src + size - 16)
    elif size >= 4:
        for at in (0, 4, 8, 12):
            _move_4(dst + min(at, size - 4), src + min(at, size - 4))
    elif size:
        for at in (0, size // 2, size - 1):
            _move_1(dst + at, src + at)


@helper
def _offset(row: int, extents: Words, strides: Words, depth: int) -> int:
    offset = 0
    for k in range(depth - 1):
        row, step = divmod(row, extents[k])
        offset += step * strides[k]
    total: int = offset + row * strides[depth - 1]
    return total


def _copy_runs(frame: Words, first: int, stop: int, parts: int, unused: int) -> None:
    table = words(frame[0])
    depth, slices, large = table[_DEPTH], table[_SLICES], table[_LARGE] != 0
    extents = after(table, _EXTENTS)
    strides = after(extents, depth)
    units = table[_ROWS] * slices  # a unit is one slice of one row of the result
    unit, end = units * first // parts, units * stop // parts
    while unit < end:
        row, low = divmod(unit, slices)
        high = min(slices, low + end - unit)
        band = min(table[_BAND], end - unit, extents[0] - row % extents[0])
        rows = 1 if slices > 1 else band
        target = frame[1] + _offset(row, extents, strides, depth)
        run = after(strides, depth)
        for _ in range(table[_RUNS]):
            begin, size = 0, run[_SIZE]
            if slices > 1:
                begin = size * low // slices
                size = size * high // slices - begin
            src = frame[run[_BUFFER]] + run[_SRC] + begin
            src += _offset(row, extents, after(run, _STRIDES), depth)
            dst = target + run[_DST] + begin
            src_step, dst_step = run[_STRIDES], strides[0]
            for k in range(rows):
                _copy(dst + k * dst_step, src + k * src_step, size, large)
            run = after(run, _STRIDES + depth)
        unit += rows * (high - low)
    fence()


@cache
def _kernel() -> Any:
    return compiled(_copy_runs, *KERNEL)
