"""Ways to round, overflow and order nibbles that kernels get wrong, in NumPy."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilebook.core.dtypes import DType
from tilebook.testing.gemm_types import float_info, is_integer

Step = Callable[[NDArray[Any]], NDArray[Any]]


def half_away(x: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.trunc(x + np.copysign(0.5, x)))


# A cause, what a store with that fault does, and the same as a function.
ROUNDINGS: tuple[tuple[str, str, Step], ...] = (
    ("truncation", "cuts off the digits that do not fit", np.trunc),
    ("rounding down", "rounds towards minus infinity", np.floor),
    ("ties away from zero", "rounds halves away from zero", half_away),
    ("ties upward", "adds a half and rounds down", lambda x: np.floor(x + 0.5)),
    ("ties upward", "adds a half and cuts off the rest", lambda x: np.trunc(x + 0.5)),
)


def round_to(x: NDArray[Any], dtype: DType, mode: Step) -> NDArray[Any]:
    if is_integer(dtype):
        return mode(x)
    info = float_info(dtype)
    return keep_digits(x, info.nmant + 1, mode, float(info.smallest_subnormal))


def keep_digits(
    x: NDArray[Any], digits: int, mode: Step, finest: float = 0
) -> NDArray[Any]:
    spacing = np.maximum(np.ldexp(1.0, np.frexp(x)[1] - digits), finest)
    return np.asarray(mode(x / spacing) * spacing)


def wrap(x: NDArray[Any], bits: int, signed: bool) -> NDArray[Any]:
    half = 2.0 ** (bits - 1) * signed
    return np.asarray((np.rint(x) + half) % 2.0**bits - half)


def _reordered(x: NDArray[Any], order: NDArray[np.intp]) -> NDArray[Any]:
    """Each run of `len(order)` columns in that order. A short run has zeros added."""
    rows, columns = x.shape
    whole = np.pad(x, [(0, 0), (0, -columns % len(order))])
    runs = whole.reshape(rows, whole.shape[1] // len(order), len(order))
    return runs[..., order].reshape(whole.shape)[:, :columns]


_SWAPPED = "has the first of two values in the high half of their byte, not the low."
_SPLIT = "pairs values 16 apart in a byte, as GGUF's Q4_0 does, and not neighbours."
_IN_HALVES = np.arange(32).reshape(16, 2).T.ravel()

# The same three things. A reader and a writer of split nibbles move them opposite ways.
NIBBLE_ORDERS: tuple[tuple[str, str, Step], ...] = (
    ("swapped nibbles", _SWAPPED, partial(_reordered, order=np.array([1, 0]))),
    ("split nibbles", _SPLIT, partial(_reordered, order=_IN_HALVES)),
    ("split nibbles", _SPLIT, partial(_reordered, order=_IN_HALVES.argsort())),
)
