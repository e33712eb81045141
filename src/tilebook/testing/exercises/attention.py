"""Exercises of the chapter on attention."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.typing import NDArray

import tilebook_reference as ref
from tilebook.api.matmul import matmul
from tilebook.testing.exercises import Case, Exercise, Sprint

Floats = NDArray[np.float32]


def _whole_numbers(*shape: int) -> Floats:
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(np.float32)


def keys_seen(query: int, queries: int, keys: int) -> int:
    scores = ref.attention_scores(
        np.ones((queries, 1)), np.ones((keys, 1)), causal=True
    )
    return int(np.isfinite(scores[query]).sum())


def _queries() -> Iterator[Case]:
    for queries, keys in product((1, 2, 5), (1, 3, 5)):
        yield from ((query, queries, keys) for query in range(queries))


def blocks_visited(positions: int, height: int, width: int) -> int:
    sees = np.tri(positions, dtype=bool)
    corners = product(range(0, positions, height), range(0, positions, width))
    return sum(bool(sees[i : i + height, j : j + width].any()) for i, j in corners)


def _blocks() -> Iterator[Case]:
    yield from product((1, 4, 7, 12), (1, 2, 4), (2, 3, 4))


def shared_scores(q: Floats, k: Floats) -> Floats:
    return ref.attention_scores(q, k, scale=1).astype(np.float32)


def _heads() -> Iterator[Case]:
    for heads, shared in (2, 2), (3, 1), (4, 2), (6, 2), (6, 3):
        yield _whole_numbers(heads, 1, 2), _whole_numbers(shared, 2, 2)


def masked_mean(sees: NDArray[np.bool_], v: Floats) -> Floats:
    q, k = np.zeros((len(sees), 1)), np.zeros((len(v), 1))
    return ref.attention(q, k, v, sees).astype(np.float32)


def _masks() -> Iterator[Case]:
    """Each query sees 0, 1, 2 or 4 keys, so that no weight is rounded."""
    for rows in [[1, 0]], [[1, 1], [0, 0]], [[0, 0, 0, 0], [0, 1, 0, 1], [1, 1, 1, 1]]:
        yield np.array(rows, bool), _whole_numbers(len(rows[0]), 2) + 5


def next_scores(query: Floats, k: Floats) -> Floats:
    return k @ query


def _cache(keys: int, features: int) -> Case:
    return _whole_numbers(features), _whole_numbers(keys, features)


def _caches() -> Iterator[Case]:
    return (_cache(*sizes) for sizes in product((1, 7, 18), (3, 16, 70)))


EXERCISES = (
    Exercise(keys_seen, _queries),
    Exercise(blocks_visited, _blocks),
    Exercise(shared_scores, _heads),
    Exercise(masked_mean, _masks),
    Exercise(
        next_scores,
        _caches,
        Sprint(
            lambda: _cache(8192, 128),
            bytes=4 * 8192 * 129,
            library=lambda query, k: matmul(k, query),
        ),
        forbids_matmul=True,
    ),
)
