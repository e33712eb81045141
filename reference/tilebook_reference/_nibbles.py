"""Four-bit types: NumPy gives each value a byte, and memory gives it half of one."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


def pack(values: NDArray[Any]) -> NDArray[np.uint8]:
    """Store four-bit values two a byte, the first in the low half.

    >>> from ml_dtypes import int4
    >>> pack(np.array([1, -2, -8], int4)).tobytes().hex(" ")
    'e1 08'
    """
    nibbles = np.zeros(values.size + values.size % 2, np.uint8)
    nibbles[: values.size] = values.ravel().view(np.uint8) & 0x0F
    low, high = nibbles[0::2], nibbles[1::2]
    return (low | high << 4).astype(np.uint8)


def unpack(data: NDArray[np.uint8], count: int, dtype: DTypeLike) -> NDArray[Any]:
    """Read the first `count` four-bit values of `data`.

    >>> from ml_dtypes import int4
    >>> unpack(np.array([0xE1, 0x08], np.uint8), 3, int4).tolist()
    [1, -2, -8]
    """
    nibbles = np.stack([data & 0x0F, data >> 4], axis=-1)
    return nibbles.ravel()[:count].view(dtype)
