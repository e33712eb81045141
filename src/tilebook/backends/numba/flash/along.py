"""The step for a few queries, as when a model writes its next token. They could not
fill the lanes, so those run along the features, and for the softmax along the keys."""

from functools import cache
from typing import Any

import numpy as np

from tilebook import simd
from tilebook.backends.numba.flash import block as b
from tilebook.backends.numba.flash.block import LANES, MOST_KEYS
from tilebook.backends.numba.flash.convert import STORED, widener
from tilebook.backends.numba.jit import WORDS, Words, compiled, helper
from tilebook.backends.numba.reduction.operations import array_at, exp_to_one
from tilebook.core.storage import CACHE_LINE

_CHAINS = 4  # sums that do not wait for each other
# While the first row uses a block of narrow keys and values, it asks for the next.
# That does not help f32, which the CPU's own prefetcher brings in time.
_AHEAD = MOST_KEYS
_WIDE, _HALF, _ROUNDS = _CHAINS * LANES, LANES // 2, LANES.bit_length() - 1


@helper
def _sum_each(lines: Any, first: int) -> Any:
    """Lane m is the sum of line `first + m`. It is a transpose that adds as it goes."""
    square = simd.tile(LANES, LANES)
    for m in range(LANES):
        square[m] = simd.load(lines, (first + m, 0), LANES)
    for round in range(_ROUNDS):
        half = _HALF >> round
        for m in range(_HALF):
            if m < half:
                one, other = square[m], square[m + half]
                square[m] = simd.zip_low(one, other) + simd.zip_high(one, other)
    return square[0]


@helper
def _soften(block: Words, row: int, products: Any, weights: Any) -> Any:
    """From products to weights. Returns the factor by which older sums fade."""
    tops, totals = b.vector(block, b.TOP), b.vector(block, b.TOTAL)
    bias = b.matrix(block, b.BIAS, block[b.ROWS], MOST_KEYS)
    seen = int(b.vector(block, b.SEEN)[row]) if block[b.IS_CUT] else block[b.COUNT]
    highest = before = simd.full(LANES, tops[row])
    for j in range(0, block[b.COUNT], LANES):
        scores = _sum_each(products, j)
        if block[b.IS_MASKED]:
            scores = b.biased(scores, simd.load(bias, (row, j), LANES))
        scores = simd.where(simd.arange(LANES) < seen - j, scores, -np.inf)
        simd.store(weights, j, scores)
        highest = b.larger(scores, highest)
    top, total = highest.max(), simd.full(LANES, 0.0)
    for j in range(0, block[b.COUNT], LANES):
        some = exp_to_one(simd.load(weights, j, LANES) - top)
        simd.store(weights, j, some)
        total += some
    fade = exp_to_one(before - top).max()
    tops[row], totals[row] = top, totals[row] * fade + total.sum()
    return fade


@cache
def _multiplier(name: str) -> Any:
    stored, widen, is_narrow = STORED[name], widener(name), name != "f32"

    @helper
    def multiply(block: Words, row: int, products: Any) -> None:
        """For each key, a vector whose lanes add up to its score."""
        count, features = block[b.COUNT], block[b.FEATURES]
        keys = array_at(stored, block[b.KEYS], (count, features), block[b.KEY_PITCH])
        queries = b.matrix(block, b.QUERIES, block[b.ROWS], features)
        whole = features // LANES * LANES
        for j in range(0, count, _CHAINS):
            sums = simd.tile(_CHAINS, LANES)
            for d in range(0, whole, LANES):
                query = simd.load(queries, (row, d), LANES)
                for m in range(_CHAINS):
                    key = simd.load(keys, (min(j + m, count - 1), d), LANES)
                    if is_narrow and row == 0:
                        simd.prefetch(keys, (min(j + m, count - 1) + _AHEAD, d))
                    sums[m] = simd.fma(widen(key), query, sums[m])
            if whole < features:
                query, left = simd.load(queries, (row, whole), LANES), features - whole
                for m in range(_CHAINS):
                    key = simd.load(keys, (min(j + m, count - 1), whole), LANES, left)
                    sums[m] = simd.fma(widen(key), query, sums[m])
            for m in range(_CHAINS):
                simd.store(products, (j + m, 0), sums[m])

    return multiply


@cache
def _mixer(name: str) -> Any:
    stored, widen, is_narrow = STORED[name], widener(name), name != "f32"
    line = CACHE_LINE // np.dtype(stored).itemsize

    @helper
    def mix(block: Words, row: int, weights: Any, fade: Any) -> None:
        count, width = block[b.COUNT], block[b.WIDTH]
        values = array_at(stored, block[b.VALUES], (count, width), block[b.VALUE_PITCH])
        mixed = b.matrix(block, b.MIXED, block[b.ROWS], width)
        for d in range(0, width, _WIDE):
            sums, left = simd.full(_WIDE, 0.0), width - d
            if left >= _WIDE:
                for j in range(count):
                    value = widen(simd.load(values, (j, d), _WIDE))
                    if is_narrow and row == 0:
                        for at in range(0, _WIDE, line):
                            simd.prefetch(values, (j + _AHEAD, d + at))
                    sums = simd.fma(weights[j], value, sums)
            else:
                for j in range(count):
                    value = widen(simd.load(values, (j, d), _WIDE, left))
                    sums = simd.fma(weights[j], value, sums)
            old = simd.load(mixed, (row, d), _WIDE, 0 if block[b.IS_FIRST] else left)
            simd.store(mixed, (row, d), simd.fma(old, fade, sums), left)

    return mix


@cache
def step(key_type: str, value_type: str) -> Any:
    multiply, mix = _multiplier(key_type), _mixer(value_type)

    def step_along(block: Words) -> None:
        products = b.matrix(block, b.SCORES, MOST_KEYS, LANES)
        weights = array_at(np.float32, block[b.MEMORY] + b.TURNED_BIAS, (MOST_KEYS,), 0)
        for row in range(block[b.ROWS]):
            multiply(block, row, products)
            mix(block, row, weights, _soften(block, row, products, weights))

    return compiled(step_along, WORDS, variant=(key_type, value_type))
