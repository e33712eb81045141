"""Pooling: a reduction of each window, along one axis after another."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._reduce import reduce


def pool(
    op: str,
    x: NDArray[Any],
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[tuple[int, int]],
    dilation: Sequence[int],
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> NDArray[Any]:
    """The "max" or "avg" of each window of `x`, which has the shape (N, C, ...).

    Padding is never an element, though it may count in an average's divisor. With
    `ceil_mode` the last window may hang over the padding, and that part never counts.
    "max" keeps the type, and "avg" is in float64.

    >>> pool("max", np.array([[[-3, -1, -2]]]), [2], [1], [(1, 1)], [1])
    array([[[-3, -1, -1, -2]]])
    >>> pool("avg", np.array([[[6, 12, 18, 24]]]), [3], [2], [(1, 1)], [1], True)
    array([[[ 6., 18., 12.]]])
    """
    with np.errstate(all="ignore"):  # overflow and NaN have defined results
        y, divisor = x if op == "max" else x.astype(np.float64), np.ones(())
        each_axis = zip(kernel_size, stride, padding, dilation, strict=True)
        for axis, (taps, step, (before, after), gap) in enumerate(each_axis, 2):
            size, reach = x.shape[axis], (taps - 1) * gap + 1
            starts = _starts(size, reach, step, before, after, ceil_mode)
            counted = (-before, size + after) if count_include_pad else (0, size)
            parts, counts = [], []
            for start in starts:
                window = range(start, start + reach, gap)
                elements = y.take(np.array(_within(window, 0, size), int), axis)
                parts.append(reduce("max" if op == "max" else "sum", elements, axis))
                counts.append(len(_within(window, *counted)))
            y, divisor = np.stack(parts, axis), np.multiply.outer(divisor, counts)
        return y if op == "max" else y / divisor


def _starts(
    size: int, reach: int, stride: int, before: int, after: int, ceil_mode: bool
) -> range:
    """Where each window starts along one axis."""
    overhang = stride - 1 if ceil_mode else 0
    starts = range(-before, size + after + overhang - reach + 1, stride)
    return starts[:-1] if ceil_mode and starts[-1] >= size else starts


def _within(window: range, low: int, high: int) -> range:
    """The indices of a window from `low` up to, but not including, `high`."""
    skipped = len(range(window.start, low, window.step))
    return range(window.start, min(window.stop, high), window.step)[skipped:]
