"""Exercises of the chapter on a language model."""

from collections.abc import Iterator
from functools import cache
from itertools import product
from math import prod

import numpy as np
from numpy.typing import NDArray

from tilebook.api.creation import from_buffer
from tilebook.api.matmul import matmul
from tilebook.api.pack import pack_weights
from tilebook.api.tensor import Tensor
from tilebook.core.granularity import Granularity
from tilebook.core.layout import Layout
from tilebook.core.quant import Quant
from tilebook.testing.exercises import Case, Exercise, Sprint

Floats = NDArray[np.float32]


def int4_bytes(n: int, k: int, group: int) -> int:
    return n * k // 2 + 2 * Granularity((n, k), block=(1, group)).count


def _matrices() -> Iterator[Case]:
    yield from product((1, 2, 576), (2, 6, 576, 1536), (2, 4, 32, 128))


def may_see(start: int, rows: int) -> NDArray[np.bool_]:
    return np.tri(rows, start + rows, start, dtype=np.bool_)


def _chunks() -> Iterator[Case]:
    yield from product(range(4), range(1, 4))


def share_heads(keys: NDArray[np.int64], heads: int) -> NDArray[np.int64]:
    return keys[np.arange(heads) * len(keys) // heads]


def _heads() -> Iterator[Case]:
    for shared, readers in product((1, 2, 3), repeat=2):
        yield np.arange(2 * shared).reshape(shared, 2), shared * readers


def scale_last(x: Floats, stored: NDArray[np.int8], scale: int, zero: int) -> Floats:
    return np.asarray(x @ (scale * (stored.astype(np.float32) - zero)), np.float32)


def _groups() -> Iterator[Case]:
    for k, n, scale, zero in product((1, 2, 5), (1, 3), (1, 4), (0, 7)):
        stored = (np.arange(k * n).reshape(k, n) * 5 % 16).astype(np.int8)
        yield np.arange(2, k + 2, dtype=np.float32), stored, scale, zero


def token_product(x: Floats, packed: NDArray[np.uint8], scales: Floats) -> Floats:
    stored = np.stack([packed & 15, packed >> 4], axis=1).reshape(len(x), -1)
    result: Floats = x @ ((stored.astype(np.float32) - 8) * scales.repeat(32, axis=0))
    return result


def _token(k: int, n: int) -> Case:
    random = np.random.default_rng(0)  # every sum is exact, in any order
    return (
        random.integers(-4, 5, k).astype(np.float32),
        random.integers(0, 256, (k // 2, n), np.uint8),
        2 ** random.integers(-2, 2, (k // 32, n)).astype(np.float32),
    )


def _tokens() -> Iterator[Case]:
    return (_token(k, n) for k, n in product((32, 96), (1, 3, 37, 275)))


_LAYER = (576, 960)


@cache
def _layer_weights() -> Tensor:
    """The sprint's weights. A model packs them once, so that is not timed."""
    _, packed, scales = _token(*_LAYER)
    signed = packed ^ 0x88  # takes the 8 from both halves of each byte
    quant = Quant(scales, block=(32, 1))
    return pack_weights(from_buffer(signed, Layout(_LAYER, "Ab2a"), "s4", quant))


def _by_matmul(x: Floats, packed: NDArray[np.uint8], scales: Floats) -> Floats:
    row: Floats = np.asarray(matmul(x[np.newaxis], _layer_weights()))[0]
    return row


EXERCISES = (
    Exercise(int4_bytes, _matrices),
    Exercise(may_see, _chunks),
    Exercise(share_heads, _heads),
    Exercise(scale_last, _groups),
    Exercise(
        token_product,
        _tokens,
        Sprint(lambda: _token(*_LAYER), flops=2 * prod(_LAYER), library=_by_matmul),
        forbids_matmul=True,
    ),
)
