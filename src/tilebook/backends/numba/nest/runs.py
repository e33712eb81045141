"""The implementation `simple`: copy runs of bytes. One kernel serves every concat."""

from dataclasses import replace
from functools import cache, partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tilebook.backends import Account, Bindable
from tilebook.backends.numba.account import account, threads_in_words
from tilebook.backends.numba.caches import cache_sizes
from tilebook.backends.numba.intrinsics import after, fence, words
from tilebook.backends.numba.jit import Words, compiled, helper
from tilebook.backends.numba.nest.copying import copy_run
from tilebook.backends.numba.nest.panels import zeroed
from tilebook.backends.numba.nest.traffic import by_size
from tilebook.backends.numba.pool import KERNEL, count_parts, in_turn, launcher
from tilebook.backends.numba.records import take
from tilebook.core.text import counted
from tilebook.lowering.nest.runs import Runs
from tilebook.problems import Problem

# Of the result, which all inputs fill while it is in the cache. In a shorter band, the
# CPU would hardly have begun to fetch one input ahead when the next has its turn.
BAND_BYTES = cache_sizes().second // 4


class _Head(NamedTuple):
    """Starts the table. The outer loops' extents and the result's strides follow,
    innermost first, and then each `_Run`."""

    runs: int
    loops: int
    rows: int
    band: int  # the rows that one input fills before the next has its turn
    slices: int  # of each run, where there are fewer rows than parts
    is_large: int


class _Run(NamedTuple):
    """In bytes. The source's stride in each outer loop follows."""

    buffer_at: int  # in the frame
    src: int
    dst: int
    size: int


def copy_runs(problem: Problem, found: Runs) -> Bindable:
    return by_size(problem, partial(_launch, problem, found))


def _launch(problem: Problem, found: Runs, large: bool) -> Bindable:
    size, rows = problem.dst.dtype.itemsize, prod(found.extents)
    row = size * sum(run.length for run in found.runs)
    parts = count_parts(2 * rows * row, len(found.runs))
    head = _Head(
        runs=len(found.runs),
        loops=len(found.extents),
        rows=rows,
        band=BAND_BYTES // (row or 1) or 1,
        slices=-(-parts // rows),
        is_large=large,
    )
    table = [*head, *reversed(found.extents)]
    table += [size * stride for stride in reversed(found.dst_strides)]
    for run in found.runs:
        table += _Run(2 + run.source, size * run.src, size * run.dst, size * run.length)
        table += [size * stride for stride in reversed(run.src_strides)]
    kernels = [launcher(_kernel(), np.array(table, np.int64), parts)]
    if found.padding:
        kernels.append(zeroed(problem, found.padding))
    lengths = sorted(size * run.length for run in found.runs) or [0]
    sizes = " to ".join(map(str, sorted({lengths[0], lengths[-1]})))
    summary = f"{rows * len(found.runs)} runs of {sizes} bytes"
    explainer = partial(_account, rows, len(found.runs), sizes, head.band, parts)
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
    head, extents = take(_Head, words(frame[0]))
    strides, slices = after(extents, head.loops), head.slices
    units = head.rows * slices  # a unit is one slice of one row of the result
    unit, end = units * first // parts, units * stop // parts
    while unit < end:
        row, low = divmod(unit, slices)
        high = min(slices, low + end - unit)
        band = min(head.band, end - unit, extents[0] - row % extents[0])
        rows = 1 if slices > 1 else band
        target = frame[1] + _offset(row, extents, strides, head.loops)
        rest = after(strides, head.loops)
        for _ in range(head.runs):
            run, src_strides = take(_Run, rest)
            begin, size = 0, run.size
            if slices > 1:
                begin = size * low // slices
                size = size * high // slices - begin
            src = frame[run.buffer_at] + run.src + begin
            src += _offset(row, extents, src_strides, head.loops)
            dst = target + run.dst + begin
            src_step, dst_step, large = src_strides[0], strides[0], head.is_large != 0
            for k in range(rows):
                copy_run(dst + k * dst_step, src + k * src_step, size, large)
            rest = after(src_strides, head.loops)
        unit += rows * (high - low)
    fence()


@cache
def _kernel() -> Any:
    return compiled(_copy_runs, *KERNEL)
