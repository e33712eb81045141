"""Convolution: one matrix product for each tap of the filter."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._matmul import _sum_types


def conv(
    x: NDArray[Any],
    w: NDArray[Any],
    stride: Sequence[int],
    padding: Sequence[tuple[int, int]],
    dilation: Sequence[int],
    groups: int = 1,
) -> NDArray[Any]:
    """Slide `w`, of shape (O, C / groups, ...), over `x`, of shape (N, C, ...).

    A tap that falls in the padding adds nothing. Types are as for `matmul`.

    >>> conv(np.array([[[1, 2, 3]]]), np.array([[[1, 1, 1]]]), [1], [(1, 1)], [1])
    array([[[3, 6, 5]]], dtype=int32)
    """
    wide, narrow = _sum_types(x, w)
    (batch, channels, *sizes), (outputs, _, *taps) = x.shape, w.shape
    firsts = list(map(_firsts, sizes, taps, stride, padding, dilation))
    if not (x.size and w.size):  # nothing to add, however many taps there are
        return np.zeros((batch, outputs, *map(len, firsts)), narrow)
    x = x.astype(wide).reshape(batch, groups, channels // groups, *sizes)
    w = w.astype(wide).reshape(groups, outputs // groups, channels // groups, *taps)
    y = np.zeros((batch, groups, outputs // groups, *map(len, firsts)), wide)
    with np.errstate(all="ignore"):
        for tap in np.ndindex(*taps):
            at = list(map(_reads, firsts, tap, dilation))
            inside = [(i >= 0) & (i < n) for i, n in zip(at, sizes, strict=True)]
            read: Any = np.ix_(*map(np.compress, inside, at))
            written: Any = np.ix_(*inside)
            product = np.einsum("ngc...,goc->ngo...", x[..., *read], w[..., *tap])
            y[..., *written] += product
        return y.reshape(batch, outputs, *y.shape[3:]).astype(narrow)


def _firsts(
    size: int, taps: int, stride: int, padding: tuple[int, int], dilation: int
) -> range:
    """Along one axis, the index that the first tap reads for each output."""
    before, after = padding
    return range(-before, size + after - (taps - 1) * dilation, stride)


def _reads(firsts: range, tap: int, dilation: int) -> NDArray[np.int64]:
    return np.arange(len(firsts)) * firsts.step + firsts.start + tap * dilation
