"""The step for many queries. Each lane is a row, so the softmax needs no sum across
lanes, and both products take keys and values one number at a time, where they lie.
Their inner loop is that of matmul and conv."""

from functools import cache
from typing import Any

import numpy as np

from tilebook import simd
from tilebook.backends.numba.flash import block as b
from tilebook.backends.numba.flash.block import LANES, MOST_KEYS, MOST_ROWS
from tilebook.backends.numba.intrinsics import after
from tilebook.backends.numba.jit import WORDS, Words, compiled, helper
from tilebook.backends.numba.product.inner_loops import add_products
from tilebook.backends.numba.product.shape import Lines, Shape
from tilebook.backends.numba.reduction.operations import array_at, exp_to_one, on_stack
from tilebook.lowering.product.micro import Dot

TILE_LINES = 6  # of MOST_ROWS lanes: three quarters of the registers
_VECTORS = MOST_ROWS // LANES  # of a line
_REGISTERS = TILE_LINES * _VECTORS
_FMA = Dot("fma", "f32", "f32", "f32", 1, LANES, TILE_LINES, _VECTORS)
_TILE = Shape(_FMA, rows=TILE_LINES, strips=1, width=MOST_ROWS)
_HALF, _ROUNDS = LANES // 2, LANES.bit_length() - 1
_new_starts = on_stack(TILE_LINES + 1)


@helper
def _add_products(sums: Any, a: Any, first: int, lanes: Any) -> None:
    """sums += a[first : first + TILE_LINES] @ lanes, by the inner loop of the product's
    micro-kernel. Lines past the end of `a` repeat its last."""
    starts = _new_starts()
    for m in range(TILE_LINES):
        starts[m] = np.intp(a.ctypes.data) + min(first + m, len(a) - 1) * a.strides[0]
    starts[TILE_LINES] = np.intp(lanes.ctypes.data)
    left = Lines(starts, a.strides[1], 0, starts)
    right = Lines(after(starts, TILE_LINES), 4 * MOST_ROWS, MOST_ROWS, starts)
    add_products(_TILE, sums, left, right, a.shape[1])


@helper
def _transpose(x: Any, y: Any) -> None:
    """Both have room for whole squares of LANES."""
    for i in range(0, x.shape[0], LANES):
        for j in range(0, x.shape[1], LANES):
            square, zipped = simd.tile(LANES, LANES), simd.tile(LANES, LANES)
            for m in range(LANES):
                square[m] = simd.load(x, (i + m, j), LANES)
            for _ in range(_ROUNDS):
                for m in range(_HALF):
                    zipped[2 * m] = simd.zip_low(square[m], square[m + _HALF])
                    zipped[2 * m + 1] = simd.zip_high(square[m], square[m + _HALF])
                for m in range(LANES):
                    square[m] = zipped[m]
            for m in range(LANES):
                simd.store(y, (j + m, i), square[m])


@helper
def _begin(block: Words) -> None:
    queries = b.matrix(block, b.QUERIES, MOST_ROWS, block[b.FEATURES])
    for row in range(
        block[b.ROWS], MOST_ROWS
    ):  # or idle lanes may hold slow subnormals
        for j in range(0, block[b.FEATURES], LANES):
            simd.store(queries, (row, j), simd.full(LANES, 0.0))
    _transpose(queries, b.matrix(block, b.TURNED_QUERIES, queries.shape[1], MOST_ROWS))
    mixed = b.matrix(block, b.TURNED_MIXED, block[b.WIDTH], MOST_ROWS)
    for d in range(len(mixed) + TILE_LINES):
        simd.store(mixed, (d, 0), simd.full(MOST_ROWS, 0.0))


@helper
def _hide(block: Words, scores: Any) -> None:
    if block[b.IS_MASKED]:
        bias = b.matrix(block, b.TURNED_BIAS, MOST_KEYS, MOST_ROWS)
        _transpose(b.matrix(block, b.BIAS, MOST_ROWS, MOST_KEYS), bias)
        for j in range(len(scores)):
            line = simd.load(scores, (j, 0), MOST_ROWS)
            simd.store(
                scores, (j, 0), b.biased(line, simd.load(bias, (j, 0), MOST_ROWS))
            )
    if block[b.IS_CUT]:
        seen = simd.load(b.vector(block, b.SEEN), 0, MOST_ROWS)
        for j in range(len(scores)):
            line = simd.load(scores, (j, 0), MOST_ROWS)
            simd.store(scores, (j, 0), simd.where(seen > j, line, -np.inf))


@helper
def _soften(block: Words, scores: Any) -> Any:
    """Turn the scores into weights. Returns the factor by which older sums fade."""
    tops, totals = b.vector(block, b.TOP), b.vector(block, b.TOTAL)
    top = before = simd.load(tops, 0, MOST_ROWS)
    for j in range(len(scores)):
        top = b.larger(simd.load(scores, (j, 0), MOST_ROWS), top)
    total = simd.full(MOST_ROWS, 0.0)
    for j in range(len(scores)):
        weights = exp_to_one(simd.load(scores, (j, 0), MOST_ROWS) - top)
        simd.store(scores, (j, 0), weights)
        total += weights
    fade = exp_to_one(before - top)
    simd.store(tops, 0, top)
    simd.store(totals, 0, simd.fma(simd.load(totals, 0, MOST_ROWS), fade, total))
    return fade


def _step(block: Words) -> None:
    count, features, width = block[b.COUNT], block[b.FEATURES], block[b.WIDTH]
    keys = array_at(np.float32, block[b.KEYS], (count, features), block[b.KEY_PITCH])
    values = array_at(np.float32, block[b.VALUES], (count, width), block[b.VALUE_PITCH])
    queries = b.matrix(block, b.TURNED_QUERIES, features, MOST_ROWS)
    scores = b.matrix(block, b.SCORES, count, MOST_ROWS)
    mixed = b.matrix(block, b.TURNED_MIXED, width, MOST_ROWS)
    if block[b.IS_FIRST]:
        _begin(block)
    for j in range(0, count, TILE_LINES):
        sums = simd.tile(_REGISTERS, LANES)
        _add_products(sums, keys, j, queries)
        for m in range(TILE_LINES):
            for v in range(_VECTORS):
                simd.store(scores, (j + m, v * LANES), sums[m * _VECTORS + v])
    _hide(block, scores)
    simd.store(b.vector(block, b.FADE), 0, _soften(block, scores))
    by_feature = values.T
    for d in range(0, width, TILE_LINES):
        sums = simd.tile(_REGISTERS, LANES)
        _add_products(sums, by_feature, d, scores)
        for v in range(_VECTORS):
            fade = simd.load(b.vector(block, b.FADE), v * LANES, LANES)
            for m in range(TILE_LINES):
                at, new = (d + m, v * LANES), sums[m * _VECTORS + v]
                simd.store(mixed, at, simd.fma(simd.load(mixed, at, LANES), fade, new))
    if block[b.IS_LAST]:
        _transpose(mixed, b.matrix(block, b.MIXED, MOST_ROWS, width))


@cache
def step() -> Any:
    return compiled(_step, WORDS)
