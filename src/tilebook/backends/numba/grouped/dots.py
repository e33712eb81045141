"""The integer kernel: some rows of bytes, times a strip of weights, along all of K."""

from functools import cache
from typing import Any

import numpy as np

from tilebook import simd
from tilebook.backends.numba.grouped import block, strip
from tilebook.backends.numba.grouped.block import WIDTH, each
from tilebook.backends.numba.grouped.strip import Form, Strip, read_words
from tilebook.backends.numba.intrinsics import INT
from tilebook.backends.numba.jit import compiled, helper
from tilebook.backends.numba.records import get


@cache
def kernel(form: Form, rows: int) -> Any:
    is_narrow, step, to_bytes = form.bits == 4, 32 // form.bits, strip.byte_maker(form)
    dot = strip.small_dot if is_narrow else simd.dot
    has_zero_points, has_offsets = bool(form.zero_point), bool(form.offset)
    read_scales = strip.table_reader(form.scale)
    read_zero_points = strip.table_reader(form.zero_point or "s8")
    read_offsets = strip.table_reader(form.offset or "f32")

    @helper
    def add_products(sums: Any, w: Any, x: Strip, row: int, k: int) -> None:
        """Each lane of `w` has four k of a column. All meet the same four of a."""
        a = block.words(np.int32, x.memory)
        for m in range(rows):
            sums[m] = dot(sums[m], w, each(a, row + m, k >> 2).view("s8"))

    def multiply(arguments: int, row: int) -> None:
        x = get(Strip, arguments, 0)
        starts = block.notes(np.int32, x.memory + block.STARTS)
        a_sums = block.notes(np.int32, x.memory + block.SUMS)
        a_scales = block.notes(np.float32, x.memory + block.SCALES)
        scaled_sums = block.notes(np.float32, x.memory + block.SCALED_SUMS)
        totals, k, word = block.totals(x.memory), 0, 0
        for m in range(rows):
            simd.store(totals, (row + m, 0), simd.full(WIDTH, -0.0))
        for s in range(x.stretches):
            # The exact sums of one stretch.
            sums, stop = simd.tile(rows, WIDTH, "s32"), min(k + x.stretch, x.depth)
            for m in range(rows):
                sums[m] = each(starts, s, row + m)
            while True:
                words = read_words(x.weights, word)
                add_products(sums, to_bytes(words), x, row, k)
                if is_narrow:
                    add_products(sums, to_bytes(words >> 4), x, row, k + 4)
                k, word = k + step, word + 1
                if k >= stop:
                    break
            if has_zero_points:
                zero_points = read_zero_points(x.zero_points, s >> x.zero_points_log)
                for m in range(rows):
                    sums[m] -= zero_points * each(a_sums, s, row + m)
            # Their values, rounded at each step as the definition has it.
            scales = read_scales(x.scales, s >> x.scales_log)
            if has_offsets:
                offsets = read_offsets(x.offsets, s >> x.offsets_log)
            for m in range(rows):
                total = simd.load(totals, (row + m, 0), WIDTH)
                total += sums[m].astype("f32") * each(a_scales, s, row + m) * scales
                if has_offsets:
                    total += each(scaled_sums, s, row + m) * offsets
                simd.store(totals, (row + m, 0), total)

    return compiled(multiply, INT, INT, variant=(form, rows))
