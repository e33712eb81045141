"""The kernel: some rows of a, times one strip of packed weights, along all of K."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tilebook import simd
from tilebook.backends.numba.grouped import block
from tilebook.backends.numba.grouped.block import MOST_ROWS, WIDTH
from tilebook.backends.numba.grouped.widening import byte_maker, table_reader
from tilebook.backends.numba.intrinsics import INT
from tilebook.backends.numba.jit import compiled, helper
from tilebook.backends.numba.records import get
from tilebook.backends.numba.reduction.operations import array_at
from tilebook.core.storage import CACHE_LINE

_LINE = CACHE_LINE // 4  # in words
_AHEAD = 1024  # words of weights that are asked for before they are needed


class Form(NamedTuple):
    """What is compiled in: the types of the weights and of their tables."""

    dot_bytes: str
    weights: str
    scales: str
    zero_points: str | None = None
    offsets: str | None = None


class Strip(NamedTuple):
    """The kernel's arguments. A table has a row for every 2**`_log` stretches."""

    memory: int  # the thread's, with the block of a
    stretches: int
    stretch: int  # in quads, which are fours of k
    depth: int  # likewise
    weights: int
    scales: int
    scales_log: int
    zero_points: int
    zero_points_log: int
    offsets: int
    offsets_log: int


@helper
def _each(array: Any, i: int, j: int) -> Any:
    """array[i, j] in every lane. Numba's own index would test for a negative one."""
    return simd.full(WIDTH, simd.load(array, (i, j), 1).sum())


@cache
def kernel(form: Form, rows: int) -> Any:
    quads = 1 if form.weights in ("s8", "u8") else 2  # in a word of weights
    to_bytes = byte_maker(form.weights, form.dot_bytes)
    has_zero_points, has_offsets = bool(form.zero_points), bool(form.offsets)
    scales_of = table_reader(form.scales, WIDTH)
    zero_points_of = table_reader(form.zero_points or "s8", WIDTH)
    offsets_of = table_reader(form.offsets or "f32", WIDTH)

    def multiply(arguments: int, row: int) -> None:
        x = get(Strip, arguments, 0)
        a = block.quads(x.memory)
        starts = block.notes(np.int32, x.memory + block.STARTS)
        a_sums = block.notes(np.int32, x.memory + block.SUMS)
        a_scales = block.notes(np.float32, x.memory + block.SCALES)
        scaled_sums = block.notes(np.float32, x.memory + block.SCALED_SUMS)
        weights = array_at(np.uint32, x.weights, (x.depth * WIDTH,), 0)
        totals, k, at = simd.tile(rows, WIDTH), 0, 0
        for m in range(rows):
            totals[m] = simd.full(WIDTH, -0.0)
        for s in range(x.stretches):
            sums, stop = simd.tile(rows, WIDTH, "s32"), min(k + x.stretch, x.depth)
            for m in range(rows):
                sums[m] = _each(starts, s, row + m)
            while k < stop:
                for line in range(0, WIDTH, _LINE):
                    simd.prefetch(weights, at + _AHEAD + line)
                words = simd.load(weights, at, WIDTH)
                for quad in range(quads):
                    w = to_bytes(words, quad)
                    for m in range(rows):
                        four = _each(a, row + m, k + quad).view("s8")
                        sums[m] = simd.dot(sums[m], w, four)
                k, at = k + quads, at + WIDTH
            if has_zero_points:
                zero_points = zero_points_of(x.zero_points, s >> x.zero_points_log)
                for m in range(rows):
                    sums[m] -= zero_points * _each(a_sums, s, row + m)
            scales = scales_of(x.scales, s >> x.scales_log)
            for m in range(rows):
                a_scale = _each(a_scales, s, row + m)
                totals[m] += sums[m].astype("f32") * a_scale * scales
                if has_offsets:
                    offsets = offsets_of(x.offsets, s >> x.offsets_log)
                    totals[m] += _each(scaled_sums, s, row + m) * offsets
        results = array_at(np.float32, x.memory, (MOST_ROWS, WIDTH), WIDTH)
        for m in range(rows):
            simd.store(results, (row + m, 0), totals[m])

    return compiled(multiply, INT, INT, variant=(form, rows))
