"""The float kernel: some rows of f32, times the values of a strip of weights.

An offset may all but cancel its scaled weight. So unlike a scale it cannot wait for the
sum, whose error would then be far larger than the values allow. Each weight gets its
value first, in a register.
"""

from functools import cache
from typing import Any

import numpy as np

from tilebook import simd
from tilebook.backends.numba.grouped import block, strip
from tilebook.backends.numba.grouped.block import WIDTH, each
from tilebook.backends.numba.grouped.strip import Form, Strip, read_words
from tilebook.backends.numba.intrinsics import INT
from tilebook.backends.numba.jit import compiled
from tilebook.backends.numba.records import get


@cache
def kernel(form: Form, rows: int) -> Any:
    bits, step, signedness = form.bits, 32 // form.bits, f"{form.weights[0]}32"
    has_zero_points = bool(form.zero_point)
    read_scales = strip.table_reader(form.scale)
    read_zero_points = strip.table_reader(form.zero_point or "s8")
    read_offsets = strip.table_reader(form.offset)

    def multiply_values(arguments: int, row: int) -> None:
        x = get(Strip, arguments, 0)
        a, sums = block.words(np.float32, x.memory), simd.tile(rows, WIDTH)
        k, word = 0, 0
        w = simd.tile(step, WIDTH)  # the values in one word of each column
        for s in range(x.stretches):
            scales = read_scales(x.scales, s >> x.scales_log)
            offsets = read_offsets(x.offsets, s >> x.offsets_log)
            if has_zero_points:
                zero_points = read_zero_points(x.zero_points, s >> x.zero_points_log)
            stop = min(k + x.stretch, x.depth)
            while k < stop:
                words = read_words(x.weights, word).view(signedness)
                for n in range(step):
                    stored = (words << 32 - bits * (n + 1) >> 32 - bits).view("s32")
                    w[n] = stored.astype("f32")
                    if has_zero_points:
                        w[n] -= zero_points.astype("f32")
                    w[n] = w[n] * scales + offsets
                    for m in range(rows):
                        sums[m] = simd.fma(each(a, row + m, k + n), w[n], sums[m])
                k, word = k + step, word + 1
        for m in range(rows):
            simd.store(block.totals(x.memory), (row + m, 0), sums[m])

    return compiled(multiply_values, INT, INT, variant=(form, rows))
