"""Blocked layouts: pad, reshape, transpose.

A layout is an axis `order`, slowest first, and inner `blocks`, which are
`(axis, size)` pairs, slowest first. The tag `aBcd16b` is the order `(0, 1, 2, 3)` with
the blocks `[(1, 16)]`; `acdb` is the order `(0, 2, 3, 1)` with none.
"""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

Blocks = Sequence[tuple[int, int]]


def block(x: NDArray[Any], order: Sequence[int], blocks: Blocks = ()) -> NDArray[Any]:
    """Lay `x` out in a flat buffer, with zeros where the last block is short.

    >>> x = np.array([[1, 2], [3, 4], [5, 6]])
    >>> block(x, order=(1, 0))
    array([1, 3, 5, 2, 4, 6])
    >>> block(x, order=(0, 1), blocks=[(0, 2)])
    array([1, 3, 2, 4, 5, 0, 6, 0])
    """
    padded_shape, pieces, memory_order = _split(x.shape, order, blocks)
    padded = np.zeros(padded_shape, x.dtype)
    padded[tuple(map(slice, x.shape))] = x
    return padded.reshape(pieces).transpose(memory_order).flatten()


def unblock(
    buffer: NDArray[Any],
    shape: Sequence[int],
    order: Sequence[int],
    blocks: Blocks = (),
) -> NDArray[Any]:
    """Undo `block`, step by step. Whatever the padding holds is dropped.

    >>> unblock(np.array([1, 3, 2, 4, 5, -1, 6, -1]), (3, 2), (0, 1), [(0, 2)])
    array([[1, 2],
           [3, 4],
           [5, 6]])
    """
    padded_shape, pieces, memory_order = _split(shape, order, blocks)
    stored = buffer.reshape([pieces[p] for p in memory_order])
    padded = stored.transpose(np.argsort(memory_order)).reshape(padded_shape)
    return np.array(padded[tuple(map(slice, shape))], buffer.dtype, order="C")


def _split(
    shape: Sequence[int], order: Sequence[int], blocks: Blocks
) -> tuple[list[int], list[int], list[int]]:
    """Cut each axis into pieces: a count of blocks, then each of its inner blocks.

    Returns the padded shape, the sizes of the pieces, and their order in memory.

    >>> _split((2, 17, 5), order=(0, 1, 2), blocks=[(1, 8)])
    ([2, 24, 5], [2, 3, 8, 5], [0, 1, 3, 2])
    """
    padded_shape, pieces, places = [], [], []
    for axis, length in enumerate(shape):
        inner = {i: size for i, (a, size) in enumerate(blocks) if a == axis}
        whole = prod(inner.values())
        count = -(-length // whole)
        padded_shape.append(count * whole)
        pieces += [count, *inner.values()]
        # Memory has every count first, in `order`, and then every inner block.
        places += [order.index(axis), *(len(shape) + i for i in inner)]
    return padded_shape, pieces, np.argsort(places).tolist()
