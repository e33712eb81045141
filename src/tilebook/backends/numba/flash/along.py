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

MOST_TOGETHER = 4  # rows that share each load of a key or a value
_FADE = MOST_KEYS  # a row's weights are followed by the factor for its older sums
_HALF, _ROUNDS = LANES // 2, LANES.bit_length() - 1


def _chains(together: int) -> int:
    """For each row, how many sums do not wait for each other."""
    return 4 if 4 * together <= simd.REGISTERS // 2 else 2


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
def _soften(block: Words, row: int, products: Any, first: int, weights: Any) -> Any:
    """From products to weights. Returns the factor by which older sums fade."""
    tops, totals = b.vector(block, b.TOP), b.vector(block, b.TOTAL)
    bias = b.matrix(block, b.BIAS, block[b.ROWS], MOST_KEYS)
    seen = int(b.vector(block, b.SEEN)[row]) if block[b.IS_CUT] else block[b.COUNT]
    highest = before = simd.full(LANES, tops[row])
    for j in range(0, block[b.COUNT], LANES):
        scores = _sum_each(products, first + j)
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
def _multiplier(name: str, together: int) -> Any:
    stored, widen, chains = STORED[name], widener(name), _chains(together)
    size = together * chains

    @helper
    def multiply(block: Words, row: int, products: Any, values: Any) -> None:
        """For each of some rows and each key, a vector whose lanes add up to a score.
        Meanwhile it asks for the values, which `mix` needs next."""
        count, features = block[b.COUNT], block[b.FEATURES]
        keys = array_at(stored, block[b.KEYS], (count, features), block[b.KEY_PITCH])
        queries = b.matrix(block, b.QUERIES, block[b.ROWS], features)
        whole = features // LANES * LANES
        for j in range(0, count, chains):
            sums = simd.tile(size, LANES)
            for d in range(0, whole, LANES):
                for m in range(chains):
                    line = min(j + m, count - 1)
                    key = widen(simd.load(keys, (line, d), LANES))
                    simd.prefetch(values, (line, d))
                    for r in range(together):
                        query = simd.load(queries, (row + r, d), LANES)
                        sums[r * chains + m] = simd.fma(
                            key, query, sums[r * chains + m]
                        )
            if whole < features:
                for m in range(chains):
                    line = min(j + m, count - 1)
                    key = widen(simd.load(keys, (line, whole), LANES, features - whole))
                    for r in range(together):
                        query = simd.load(queries, (row + r, whole), LANES)
                        sums[r * chains + m] = simd.fma(
                            key, query, sums[r * chains + m]
                        )
            for r in range(together):
                for m in range(chains):
                    simd.store(
                        products, (r * MOST_KEYS + j + m, 0), sums[r * chains + m]
                    )

    return multiply


@cache
def _mixer(name: str, together: int) -> Any:
    widen, wide = widener(name), _chains(together) * LANES
    line = CACHE_LINE // np.dtype(STORED[name]).itemsize

    @helper
    def mix(block: Words, row: int, weights: Any, values: Any, keys: Any) -> None:
        """Add the weighted values to some rows, and ask for the next block's keys."""
        count, width = values.shape
        mixed = b.matrix(block, b.MIXED, block[b.ROWS], width)
        for d in range(0, width, wide):
            sums, left = simd.tile(together, wide), width - d
            if left >= wide:
                for j in range(count):
                    value = widen(simd.load(values, (j, d), wide))
                    for at in range(0, wide, line):
                        simd.prefetch(keys, (j + count, d + at))
                    for r in range(together):
                        sums[r] = simd.fma(weights[r, j], value, sums[r])
            else:
                for j in range(count):
                    value = widen(simd.load(values, (j, d), wide, left))
                    for r in range(together):
                        sums[r] = simd.fma(weights[r, j], value, sums[r])
            for r in range(together):
                kept = 0 if block[b.IS_FIRST] else left
                old, fade = (
                    simd.load(mixed, (row + r, d), wide, kept),
                    weights[r, _FADE],
                )
                simd.store(mixed, (row + r, d), simd.fma(old, fade, sums[r]), left)

    return mix


@cache
def step(key_type: str, value_type: str, together: int) -> Any:
    multiply, mix = _multiplier(key_type, together), _mixer(value_type, together)
    key_word, value_word = STORED[key_type], STORED[value_type]

    def step_along(block: Words) -> None:
        count, pitch = block[b.COUNT], _FADE + LANES
        keys = array_at(key_word, block[b.KEYS], (count, 0), block[b.KEY_PITCH])
        shape = count, block[b.WIDTH]
        values = array_at(value_word, block[b.VALUES], shape, block[b.VALUE_PITCH])
        products = b.matrix(block, b.PRODUCTS, together * MOST_KEYS, LANES)
        weights = b.matrix(block, b.WEIGHTS, together, pitch)
        for row in range(0, block[b.ROWS], together):
            multiply(block, row, products, values)
            for r in range(len(weights)):
                at = block[b.MEMORY] + b.WEIGHTS + 4 * r * pitch
                line = array_at(np.float32, at, (pitch,), 0)
                line[_FADE] = _soften(block, row + r, products, r * MOST_KEYS, line)
            mix(block, row, weights, values, keys)

    return compiled(step_along, WORDS, variant=(key_type, value_type, together))
