"""Matrices whose product is exact in any order of summation."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilebook.testing.gemm_types import (
    F32_LIMIT,
    GemmTypes,
    gemm_types,
    natural,
    whole_range,
)


def exact_data(
    m: int,
    n: int,
    k: int,
    *,
    src: Any = "f32",
    wei: Any = None,
    dst: Any = None,
    seed: int = 0,
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Random matrices whose product no right kernel rounds, in whatever order it adds.

    **Proof.** Let L be the largest number, at most 2²⁴, such that `dst` holds every
    whole number from 0 to L. The elements are whole numbers that their types hold,
    with ``|a| <= A`` and ``|b| <= B``. A row of `a` has at most T elements that are
    not 0, and A, B and T are chosen so that ``T * A * B <= L``. Any value that a kernel
    forms on the way to a result is the sum of some of that result's products. So it is
    a whole number from -L to L, and if `dst` is unsigned no product is negative. f32,
    s32 and `dst` hold every such number, so no step rounds, wraps or saturates.

    The ranges are as wide as the proof allows, which leaves no room for zero points or
    for scales that vary along K. Only when `k` is too long for the narrowest ranges
    does `a` become sparse. The last product of a sum is never 0.

    Args:
        m: The rows of `a`.
        n: The columns of `b`.
        k: The length of each sum. For a batch that is reduced, the length of them all.
        src: The type of `a`.
        wei: The type of `b`; by default `src`.
        dst: The type of the product; by default s32 for integers, else f32.
        seed: The same seed gives the same matrices.

    Returns:
        The NumPy arrays `a`, of shape (m, k), and `b`, of shape (k, n).

    >>> a, b = exact_data(3, 5, 1000, src="bf16", dst="bf16")
    >>> bool(np.all(abs(a.astype(float)) @ abs(b.astype(float)) <= 256))
    True
    """
    m, n, k = natural(m, "m"), natural(n, "n"), natural(k, "k")
    types = gemm_types(src, wei, dst)
    random = np.random.default_rng(natural(seed, "seed"))
    if not m and not n:  # however long k is, there is nothing to draw
        return np.empty((m, k), types.src), np.empty((k, n), types.wei)
    a, b = whole_matrices((m, n, k), types, random)
    return a.astype(types.src), b.astype(types.wei)


def whole_matrices(
    shape: tuple[int, int, int],
    types: GemmTypes,
    random: np.random.Generator,
    top: int = F32_LIMIT,
    limit: int = F32_LIMIT,
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The values of `exact_data`, with elements up to `top` and sums up to `limit`."""
    m, n, k = shape
    (a_low, a_high), (b_low, b_high), (dst_low, dst_high) = map(whole_range, types)
    tops = min(max(a_high, -a_low), top), min(max(b_high, -b_low), top)
    a_top, b_top, terms = budget(*tops, k, min(dst_high, limit))

    def draw(low: int, high: int, top: int, *shape: int) -> NDArray[np.int32]:
        low, high = max(low, -top) if dst_low else 0, min(high, top)
        return random.integers(low, high, shape, np.int32, endpoint=True)

    a, b = draw(a_low, a_high, a_top, m, k), draw(b_low, b_high, b_top, k, n)
    if terms < k:
        a[a == 0] = 1  # the few terms that there are should all count
        a *= _spread(m, k, terms, random)
    for last in (a[:, -1:], b[-1:]):
        last[last == 0] = 1
    if not dst_low and a_low and b_low:
        signs = random.choice(np.array([-1, 1], np.int32), k)  # they cancel in pairs
        a, b = a * signs, b * signs[:, None]
    return a, b


def budget(a_top: int, b_top: int, k: int, limit: int) -> tuple[int, int, int]:
    """Narrow the wider range until `k` products fit `limit`; failing that, use fewer.

    >>> budget(255, 128, 100, 2**24), budget(256, 256, 1000, 256)
    ((255, 128, 100), (1, 2, 128))
    """
    while a_top * b_top * max(k, 1) > limit and a_top * b_top > 2:
        if a_top >= b_top:
            a_top = a_top * 3 // 4
        else:
            b_top = b_top * 3 // 4
    return a_top, b_top, min(k, limit // (a_top * b_top))


def _spread(m: int, k: int, terms: int, random: np.random.Generator) -> NDArray[Any]:
    """Each row keeps the last column. The others are dealt out, so that none is used
    twice before all have been used."""
    deck = np.resize(random.permutation(k - 1), (m, terms - 1))
    keep = np.zeros((m, k), bool)
    np.put_along_axis(keep, deck, True, axis=1)
    keep[:, -1] = True
    return keep
