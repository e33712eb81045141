"""Kernels for the checker to judge, written with none of its code."""

import ml_dtypes
import numpy as np

from tests.support import INTEGERS, TYPES


def wide(x):
    return x.astype(np.float64)


def store(sums, dst, rounding=np.rint):
    if dst in INTEGERS:
        info = ml_dtypes.iinfo(TYPES[dst])
        whole = rounding(np.nan_to_num(wide(sums)))
        return whole.clip(info.min, info.max).astype(TYPES[dst])
    if rounding is not np.rint:
        info = ml_dtypes.finfo(TYPES[dst])
        power = np.floor(np.log2(np.maximum(abs(sums), float(info.tiny))))
        spacing = 2.0 ** (power - info.nmant)
        sums = rounding(sums / spacing) * spacing
    return sums.astype(TYPES[dst])


def stored(sums, dst, **options):
    """The kernel that converts what `sums` adds up."""
    return lambda a, b: store(sums(a, b, **options), dst)


def products(a, b):
    """All of them, K first, in the accumulator's type."""
    integers = all(x.dtype in [TYPES[name] for name in INTEGERS] for x in (a, b))
    a, b = (x.astype(np.int32 if integers else np.float32) for x in (a, b))
    return a.T[:, :, None] * b[:, None, :]


def in_float64(a, b):
    if a.shape[1] != len(b):
        raise ValueError("the shapes do not match")
    return np.einsum("ij,jk", wide(a), wide(b))  # BLAS would keep idle threads spinning


def forwards(a, b):
    terms = products(a, b)
    return terms.sum(axis=0, dtype=terms.dtype)


def backwards(a, b):
    return forwards(a[:, ::-1], b[::-1])


def pairwise(a, b, dtype=None):
    terms = products(a, b)
    terms = terms.astype(dtype or terms.dtype)
    while len(terms) > 1:
        even = len(terms) // 2 * 2
        terms = np.concatenate([terms[0:even:2] + terms[1:even:2], terms[even:]])
    return terms[0]


def split_k(a, b):
    return sum(forwards(a[:, lane::7], b[lane::7]) for lane in range(7))


def fused(a, b):
    """Each product is exact, and each addition rounds."""
    total = forwards(a[:, :0], b[:0])
    for column, row in zip(wide(a).T, wide(b), strict=True):
        total = (total + column[:, None] * row).astype(total.dtype)
    return total


def drops_tail(a, b, m=1, n=1, k=1, untouched=0):
    rows, columns, terms = len(a) // m * m, b.shape[1] // n * n, len(b) // k * k
    sums = np.full((len(a), b.shape[1]), float(untouched))
    sums[:rows, :columns] = in_float64(a[:rows, :terms], b[:terms, :columns])
    return sums


def narrow_sum(a, b, dtype, block=1):
    """Exact within a block of K, and rounded to `dtype` between blocks."""
    a, b = wide(a), wide(b)
    total = np.zeros((len(a), b.shape[1]))
    for k in range(0, len(b), block):
        total = wide((total + a[:, k : k + block] @ b[k : k + block]).astype(dtype))
    return total


def narrow_lanes(a, b, dtype, lanes=8):
    terms = products(a, b).astype(dtype)
    return sum(wide(np.add.reduce(terms[i::lanes])) for i in range(min(lanes, len(b))))


def saturating_pairs(a, b, shift=0):
    terms = products(a.astype(np.int32) + shift, b)
    pairs = np.add.reduceat(terms, np.arange(0, len(b), 2))
    return pairs.clip(-32768, 32767).sum(axis=0) - shift * wide(b).sum(axis=0)


def saturating_sum(a, b):
    total = 0
    for term in products(a, b):
        total = np.minimum(np.maximum(total + term, -32768), 32767)
    return total


def away(x):
    return np.sign(x) * np.floor(abs(x) + 0.5)


def wrapping(a, b, dst):
    return np.rint(in_float64(a, b)).astype(np.int64).astype(TYPES[dst])
