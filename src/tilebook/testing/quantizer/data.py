"""Inputs on which ways to quantize give different numbers."""

from collections.abc import Iterator
from math import lcm

import numpy as np
from numpy.random import Generator

from tilebook.core import dtypes
from tilebook.core.dtypes import DType
from tilebook.core.granularity import grid_of
from tilebook.testing.gemm_types import is_integer, whole_range
from tilebook.testing.quantizer.scheme import Matrix, Scheme, Shape, Tables

Input = tuple[Matrix, Tables]
_BLOCKS = 32  # for each kind of data, at least, so that every kind of block turns up
_LEAST_ROUNDS = 4


def whole_steps(scheme: Scheme) -> Shape:
    """Shapes that are multiples of these have only whole blocks and whole bytes."""
    pairs = zip(scheme.block, scheme.multiples, (1, 2), strict=True)
    return tuple(lcm(size or 1, multiple, byte) for size, multiple, byte in pairs)


def even_shape(scheme: Scheme) -> Shape:
    rows, columns = whole_steps(scheme)
    return 16 + -16 % rows, 256 + -256 % columns


def ragged_shapes(scheme: Scheme) -> list[Shape]:
    """Small ones first. None is one column wide, where packed looks like unpacked."""
    rows, columns = (size or 1 for size in scheme.block)
    sizes = [(1, n) for n in (*range(2, 36), columns + 1, columns + 2, 2 * columns + 1)]
    sizes += [(2, 5), (3, 67), (rows + 1, 2 * columns), (2 * rows + 3, 2 * columns + 7)]
    row_step, column_step = scheme.multiples
    rounded = ((m + -m % row_step, n + -n % column_step) for m, n in sizes)
    return list(dict.fromkeys(rounded))


def whole_blocks(scheme: Scheme, random: Generator) -> Iterator[Input]:
    shape = even_shape(scheme)
    blocks = int(np.prod(grid_of(shape, scheme.block)))
    for _ in range(max(_BLOCKS // blocks, _LEAST_ROUNDS)):
        yield _ties(scheme, shape, random, exact=True)
        yield _ties(scheme, shape, random, exact=False)
        yield ordinary(scheme, shape, random)
        if not scheme.finds_scales:  # values past the type, and some past s32
            x, tables = ordinary(scheme, shape, random)
            factors = np.array([1, 1.1, 3, 1000, 1e12], np.float32)
            yield x * random.choice(factors, shape), tables


def ordinary(scheme: Scheme, shape: Shape, random: Generator) -> Input:
    """Blocks of many sizes. Some lie on one side of 0."""
    grid = grid_of(shape, scheme.block)
    size = scheme.spread(np.exp2(random.uniform(3, 9, grid)), shape)
    centre = scheme.spread(random.choice([0, 0, 0.5, -0.5, 2, -2], grid), shape)
    x = ((random.uniform(-1, 1, shape) + centre) * size).astype(np.float32)
    return x, scheme.tables_for(x)


def with_zeros(scheme: Scheme, random: Generator) -> Input:
    """The first block is all zeros."""
    x, _ = ordinary(scheme, even_shape(scheme), random)
    rows, columns = scheme.block
    x[:rows, :columns] = 0
    return x, scheme.tables_for(x)


def _ties(scheme: Scheme, shape: Shape, random: Generator, exact: bool) -> Input:
    """Values halfway between two stored numbers. With `exact`, scales are powers of
    two, and the ties are true ones. Otherwise they are so near that the last bit of a
    quotient decides, which tells a division from a product with the reciprocal."""
    grid, levels = grid_of(shape, scheme.block), _levels(scheme.dtype)
    unit = np.exp2(
        random.integers(-1, 3, grid) if exact else random.uniform(-3, 4, grid)
    )
    low, high = -levels[-1] * unit, levels[-1] * unit
    if not scheme.symmetric:
        # Half a step off the grid, the zero point is a tie, and `high` may overflow.
        low = -random.integers(2, 2 * len(levels) - 3, grid) / 2 * unit
        high = low + scheme.steps * unit
    low, high = scheme.spread(low, shape), scheme.spread(high, shape)
    first, last = _ends_of_blocks(scheme, shape)
    x = np.select([first, last], [high, low], random.uniform(low, high)).astype("f4")
    tables = scheme.tables_for(x)
    scale, zero_point = (scheme.spread(table, shape) for table in tables)
    halves = (levels[1:] + levels[:-1]) / 2
    above = halves.take(np.searchsorted(halves, x / scale + zero_point), mode="clip")
    tied = ((above - zero_point) * scale).astype(np.float32)
    if not exact:
        tied = (tied.view("i4") + random.integers(-1, 2, shape, np.int32)).view("f4")
    # The ends of each block stay its ends, so that its scale stays too.
    return np.where((low < tied) & (tied < high) & ~first & ~last, tied, x), tables


def _levels(dtype: DType) -> Matrix:
    """Every finite value of the type, in order."""
    if is_integer(dtype):
        low, high = whole_range(dtype)
        return np.arange(low, high + 1.0)
    every = np.arange(2 ** dtypes.bits(dtype), dtype=np.uint8).view(dtype)
    with np.errstate(invalid="ignore"):
        values = every.astype(np.float64)
    return np.unique(values[np.isfinite(values)])


def _ends_of_blocks(scheme: Scheme, shape: Shape) -> tuple[Matrix, Matrix]:
    """Masks of the first and of the last element of each whole block."""
    rows, columns = (b or n for b, n in zip(scheme.block, shape, strict=True))
    first, last = np.zeros((2, *shape), bool)
    first[::rows, ::columns] = last[rows - 1 :: rows, columns - 1 :: columns] = True
    return first, last
