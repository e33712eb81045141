"""The implementation `simple`: copy runs of bytes. One kernel serves every concat."""

from dataclasses import replace
from functools import cache, partial
from math import prod
from typing import Any

import numpy as np

from tilebook.backends import Account, Bindable
from tilebook.backends.numba.account import account, threads_in_words
from tilebook.backends.numba.intrinsics import after, fence, words
from tilebook.backends.numba.jit import Words, compiled, helper
from tilebook.backends.numba.nest.copying import copy_run
from tilebook.backends.numba.nest.panels import zeroed
from tilebook.backends.numba.nest.traffic import is_large
from tilebook.backends.numba.pool import KERNEL, count_parts, in_turn, launcher
from tilebook.core.text import counted
from tilebook.lowering.nest.runs import Runs
from tilebook.problems import Problem

BAND_BYTES = 32 << 10  # of the result, which all inputs fill while it is in the cache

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
    explainer = partial(_account, rows, len(found.runs), sizes, table[_BAND], parts)
    return replace(in_turn(kernels), inner_loop=summary, explainer=explainer)


def _account(
    rows: int, inputs: int, sizes: str, band: int, parts: int, problem: Problem
) -> Account:
    filled = counted(min(band, rows), "row")
    facts = {
        "loops": f"The result has {counted(rows, 'row')}: the indices of the axes that "
        f"lie outside the joined one. A row takes one dense run of {sizes} bytes from "
        f"each of {counted(inputs, 'input')}.",
        "blocks": f"The inputs take turns to fill {filled} at a time, in the cache.",
        "copies": "A run moves in vectors of up to 64 bytes. The last one steps back "
        "to end with the run, so there is no tail.",
        "threads": threads_in_words(parts),
    }
    layout = problem.dst.layout
    if layout.padded_shape != layout.shape:
        facts["copies"] += " The padding is zeroed afterwards."
    return account(facts, _kernel())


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
                copy_run(dst + k * dst_step, src + k * src_step, size, large)
            run = after(run, _STRIDES + depth)
        unit += rows * (high - low)
    fence()


@cache
def _kernel() -> Any:
    return compiled(_copy_runs, *KERNEL)
