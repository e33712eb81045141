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


def grouped_dot(
    a: NDArray[np.int8], a_scales: Floats, w: NDArray[np.int8], w_scales: Floats
) -> int:
    group = len(a) // len(a_scales)
    return int((a * a_scales.repeat(group)) @ (w * w_scales.repeat(group)))


def _rows_of_bytes() -> Iterator[Case]:
    for groups, group, largest in product((1, 2, 3), (1, 2, 32), (3, 127)):
        random = np.random.default_rng(0)  # every sum is exact, in any order
        a, w = random.integers(1, largest + 1, (2, groups * group)).astype(np.int8)
        scales = np.array([[1, 2, 4], [2, 1, 2]], np.float32)[:, :groups]
        yield a, scales[0], -w, scales[1]


def turn_halves(x: Floats, cos: Floats, sin: Floats) -> Floats:
    turned = (x[: len(cos)] + 1j * x[len(cos) :]) * (cos + 1j * sin)
    return np.concatenate([turned.real, turned.imag], dtype=np.float32)


def _quarter_turns() -> Iterator[Case]:
    for pairs, first in product((1, 2, 3), range(4)):
        quarters = (first + np.arange(pairs)) % 4
        cos, sin = np.array([[1, 0, -1, 0], [0, 1, 0, -1]], np.float32)[:, quarters]
        yield np.arange(1, 2 * pairs + 1, dtype=np.float32), cos, sin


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
    Exercise(grouped_dot, _rows_of_bytes),
    Exercise(scale_last, _groups),
    Exercise(turn_halves, _quarter_turns),
    Exercise(
        token_product,
        _tokens,
        Sprint(lambda: _token(*_LAYER), flops=2 * prod(_LAYER), library=_by_matmul),
        forbids_matmul=True,
    ),
)
