"""Families of inputs, each of which leans on one part of a kernel.

In all of them any sum of some of a result's products is exact in f32 (in s32 for
`PAST_F32`). So there is one right answer, even with rows, columns or terms removed.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

import tilebook_reference as ref
from tilebook.core.dtypes import DType
from tilebook.testing.exact import budget, whole_matrices
from tilebook.testing.gemm_types import (
    F32_LIMIT,
    GemmTypes,
    float_info,
    is_integer,
    largest,
    whole_range,
)

Shape = tuple[int, int, int]  # M, N, K
Matrix = NDArray[Any]
Pair = tuple[Matrix, Matrix]

# Primes, so that a tile of any smaller size runs whole and also leaves a tail.
LARGE, MEDIUM, LONG = (67, 71, 263), (67, 71, 37), (3, 5, 4099)
SQUARE = (64, 64, 64)
_MOST_EXTREMES = 64  # products of the largest bytes, whose sum f32 still holds
_SHAPES = (
    *(LARGE, SQUARE, LONG, (269, 3, 263), (3, 521, 5), (16, 16, 256), (48, 48, 24)),
    *((1, 71, 37), (67, 1, 37), (67, 71, 1), (1, 1, 1)),
    *((size, size * 7 % 33 + 1, size * 5 % 33 + 1) for size in range(1, 34)),
)


@dataclass(frozen=True)
class Family:
    """A kind of data: what a report calls it, and how to draw it at any shape."""

    name: str
    draw: Callable[[Shape, GemmTypes, Generator], Pair]


def round_up(shape: Shape, multiples: Shape) -> Shape:
    m, n, k = (x + -x % step for x, step in zip(shape, multiples, strict=True))
    return m, n, k


def resized(shape: Shape, axis: int, size: int) -> Shape:
    m, n, k = (size if i == axis else old for i, old in enumerate(shape))
    return m, n, k


def loop_shapes(extra: Sequence[Shape], multiples: Shape) -> list[Shape]:
    """Rounding up makes small shapes alike, so some count in multiples instead."""
    shapes = [*_SHAPES, *extra]
    if max(multiples) > 1:
        for count in range(1, 8):
            m, n, k = (
                count * step if 1 < count * step <= 512 else count for step in multiples
            )
            shapes.append((m, n, k))
    return list(dict.fromkeys(round_up(shape, multiples) for shape in shapes))


def probes(
    types: GemmTypes, extra: Sequence[Shape], multiples: Shape = (1, 1, 1)
) -> Iterator[tuple[Family, Shape]]:
    """Loops first, then loads, sums and stores, so that a fault shows up alone."""
    yield from ((SMALL, shape) for shape in loop_shapes(extra, multiples))
    yield from product(BYTES, (MEDIUM, (5, 7, 1031)))
    for shape in (MEDIUM, LONG, LARGE, (1, 71, 37), *extra):
        yield cancelling(F32_LIMIT), shape
    for shape in (MEDIUM, LONG, *extra):
        yield rising(F32_LIMIT), shape
    # Sums a few digits longer than the destination's are often ties.
    for shape in (MEDIUM, (17, 19, 1031)):
        yield rising(min(8 * whole_range(types.dst)[1], F32_LIMIT)), shape
    for limit in (6, 24, 400):
        yield Family("fractions", partial(_fractions, limit=limit)), MEDIUM
    yield Family("the ends of each type's range", _extremes), MEDIUM
    if is_integer(types.src) and is_integer(types.wei) and _has_sign(types.wei):
        yield Family("extreme products that cancel", _cancelling_extremes), MEDIUM
    for side in (0, 1):
        draw = partial(_single, side=side, draw=_any_values)
        yield Family("single values of any size", draw), MEDIUM
    if sums_past_f32(types):
        yield PAST_F32, LONG


def sums_past_f32(types: GemmTypes) -> bool:
    """Whether sums that f32 would round must still come out exact."""
    return all(map(is_integer, types)) and largest(types.dst) >= 2**31 - 1


def rising(limit: int, top: int = 255) -> Family:
    """Products of one sign, which add up to over half of `limit` if K allows."""
    return Family("large sums", partial(_rising, limit=limit, top=top))


def cancelling(limit: int, top: int = 255) -> Family:
    """Sums that rise as `rising` does and fall back, so that any `dst` shows what was
    lost on the way."""
    return Family("large sums that cancel", partial(_cancelling, limit=limit, top=top))


# Right even with a bf16 accumulator, a misread top bit or a careless store.
SMALL = Family("small whole numbers", partial(whole_matrices, top=7, limit=256))


def _rising(
    shape: Shape, types: GemmTypes, random: Generator, limit: int, top: int
) -> Pair:
    a, b = _signed(*_magnitudes(shape, types, random, limit, top), types, random)
    return _spaced(a, b, shape[2])


PAST_F32 = rising(2**31 - 1)


def _cancelling(
    shape: Shape, types: GemmTypes, random: Generator, limit: int, top: int
) -> Pair:
    m, n, k = shape
    if k < 3 or not (_has_sign(types.src) or _has_sign(types.wei)):
        return _rising(shape, types, random, limit, top)
    up = _magnitudes((m, n, (k - 1) // 2), types, random, limit - 2, top)
    a, b = _signed(*up, types, random)
    order = random.permutation(len(b))  # so that errors do not cancel too
    down = (
        (a[:, order], -b[order]) if _has_sign(types.wei) else (-a[:, order], b[order])
    )
    rest = random.integers(0, 2, (m, 1)), random.integers(1, 3, (1, n))
    a, b = np.hstack([a, rest[0], down[0]]), np.vstack([b, rest[1], down[1]])
    return _spaced(a, b, k)


def _fractions(shape: Shape, types: GemmTypes, random: Generator, limit: int) -> Pair:
    a, b = _rising(shape, types, random, limit, top=16)
    return a if is_integer(types.src) else a / 2, b if is_integer(types.wei) else b / 2


def _extremes(shape: Shape, types: GemmTypes, random: Generator) -> Pair:
    def ends(dtype: DType) -> list[float]:
        if is_integer(dtype):
            low, high = whole_range(dtype)
            return [max(low, -255), min(high, 255), max(low, -1), 1]
        top = min(largest(dtype), 57344)  # three digits, and its square is past s32
        return [-top, top]

    m, n, k = shape
    terms = min(k, _MOST_EXTREMES)
    a = random.choice(ends(types.src), (m, terms))
    return _spaced(a, random.choice(ends(types.wei), (terms, n)), k)


def _cancelling_extremes(shape: Shape, types: GemmTypes, random: Generator) -> Pair:
    """-128 has no negative in s8, but x * y + x * (-1 - y) + x is 0. Then add 1."""
    m, n, k = shape
    x, y = _extremes((m, n, (min(k, _MOST_EXTREMES) - 1) // 3), types, random)
    a = np.hstack([x, x, x, np.ones((m, 1))])
    return _spaced(a, np.vstack([y, -1 - y, np.ones((len(y) + 1, n))]), k)


def _single(
    shape: Shape,
    types: GemmTypes,
    random: Generator,
    side: int,
    draw: Callable[[DType, tuple[int, int], Generator], Matrix],
) -> Pair:
    """Each result is one element of A (`side` 0) or of B, times 1 or -1."""
    outer, other, k = shape[side], shape[1 - side], shape[2]
    values = draw(types[side], (outer, k), random)
    picks = np.zeros((k, other))
    signs = _signs(types[1 - side], other, random)
    picks[random.integers(0, k, other), np.arange(other)] = signs
    return (picks.T, values.T) if side else (values, picks)


def _bytes(dtype: DType, shape: tuple[int, int], random: Generator) -> Matrix:
    low, high = whole_range(dtype)
    return random.integers(max(low, -255), min(high, 255), shape, endpoint=True)


BYTES = tuple(
    Family("single bytes", partial(_single, side=side, draw=_bytes)) for side in (0, 1)
)


def _any_values(dtype: DType, shape: tuple[int, int], random: Generator) -> Matrix:
    """Subnormals of f16 and below too, but none of f32, which hardware may flush."""
    if is_integer(dtype):
        low, high = 0, 24
    else:
        info = float_info(dtype)
        low, high = max(info.minexp - info.nmant, -40), min(info.maxexp, 40)
    values = np.exp2(random.uniform(low, high, shape)).clip(max=largest(dtype))
    return ref.convert(values.astype(np.float32) * _signs(dtype, shape, random), dtype)


def _magnitudes(
    shape: Shape, types: GemmTypes, random: Generator, limit: int, top: int
) -> Pair:
    """Up to K terms, from the upper half of ranges that keep their sum in `limit`."""
    m, n, k = shape
    tops = (min(whole_range(dtype)[1], top) for dtype in types[:2])
    a_top, b_top, _ = budget(next(tops), next(tops), min(k, 3), limit)
    terms = min(k, limit // (a_top * b_top))
    return (
        random.integers(a_top // 2, a_top, (m, terms), endpoint=True),
        random.integers(b_top // 2, b_top, (terms, n), endpoint=True),
    )


def _signed(a: Matrix, b: Matrix, types: GemmTypes, random: Generator) -> Pair:
    """A sign for each row and each column: a sum's products still all share one."""
    rows, columns = (len(a), 1), b.shape[1]
    return a * _signs(types.src, rows, random), b * _signs(types.wei, columns, random)


def _spaced(a: Matrix, b: Matrix, k: int) -> Pair:
    """Spread the terms over `k` a power of two apart: then they fall in different
    blocks of K, and in the same lane of a vector."""
    terms = len(b)
    step = 1 << max((k // max(terms, 1)).bit_length() - 1, 0)
    wide, tall = np.zeros((len(a), k)), np.zeros((k, b.shape[1]))
    wide[:, : terms * step : step], tall[: terms * step : step] = a, b
    return wide, tall


def _signs(dtype: DType, shape: int | tuple[int, int], random: Generator) -> Matrix:
    return random.choice(np.array([-1, 1] if _has_sign(dtype) else [1], "i1"), shape)


def _has_sign(dtype: DType) -> bool:
    return whole_range(dtype)[0] < 0
