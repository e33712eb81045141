"""Exercises of the chapter on reorder."""

from collections.abc import Iterator
from itertools import groupby, product, starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilebook.api.reorder import reorder
from tilebook.testing.exercises import Case, Exercise, Sprint


def _numbered(rows: int, columns: int) -> NDArray[np.int32]:
    return np.arange(1, rows * columns + 1, dtype=np.int32).reshape(rows, columns)


def tile_starts(extent: int, size: int) -> tuple[int, ...]:
    return tuple(min(start, extent - size) for start in range(0, extent, size))


def _extents() -> Iterator[Case]:
    for size, more in product((2, 4, 8), range(18)):
        yield size + more, size


def zip_round(registers: NDArray[Any]) -> NDArray[Any]:
    return np.stack(np.split(registers, 2), axis=-1).reshape(registers.shape)


def _squares() -> Iterator[Case]:
    return ((_numbered(n, n),) for n in (2, 4, 8, 16))


def count_reorders(outside: str, layers: tuple[str, ...]) -> int:
    tags = [outside, *(tag for tag in layers if tag != "same"), outside]
    return len(list(groupby(tags))) - 1


def _networks() -> Iterator[Case]:
    for outside, depth in product(("nchw", "nhwc"), range(1, 5)):
        for layers in product(("nchw", "nhwc", "nChw8c", "same"), repeat=depth):
            yield outside, layers


def add_transposed(x: NDArray[Any], out: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(out + x.T)


def _sums() -> Iterator[Case]:
    for rows, columns in product((2, 3, 4, 7), repeat=2):
        yield _numbered(rows, columns), 100 * _numbered(columns, rows)


def quarter_turn(x: NDArray[Any], out: NDArray[Any]) -> NDArray[Any]:
    out[...] = np.rot90(x, -1)
    return out


def _turn(rows: int, columns: int) -> Case:
    x = _numbered(rows, columns).astype(np.float32)
    return x, np.full((columns, rows), np.nan, np.float32)


def _turns() -> Iterator[Case]:
    return starmap(_turn, product((4, 5, 8, 35, 70), repeat=2))


_GREY_IMAGE = Sprint(
    lambda: _turn(360, 480),
    bytes=8 * 360 * 480,
    library=lambda x, out: reorder(x[::-1].T, out=out),
)


EXERCISES = (
    Exercise(tile_starts, _extents),
    Exercise(zip_round, _squares),
    Exercise(count_reorders, _networks),
    Exercise(add_transposed, _sums),
    Exercise(quarter_turn, _turns, _GREY_IMAGE),
)
