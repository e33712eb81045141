"""Pooling, with PyTorch's shapes and meanings."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilebook.core.arguments import flag
from tilebook.core.chain import Chain
from tilebook.core.spec import Spec
from tilebook.problems import conv, reduction
from tilebook.problems.operands import check_arithmetic_type, check_post_ops
from tilebook.problems.result import result_spec

OPERATIONS = ("max", "avg")


class Reads(NamedTuple):
    """Output o reads counts[o] elements, a dilation apart, from x[firsts[o]] on."""

    firsts: NDArray[np.int64]
    counts: NDArray[np.int64]


class Window(NamedTuple):
    """Along one axis, output o and tap t read x[o * stride + t * dilation - before].

    >>> window = Window(4, outputs=3, taps=3, stride=2, dilation=1, before=1, after=1)
    >>> window.reads()
    Reads(firsts=array([0, 1, 3]), counts=array([2, 3, 1]))
    >>> window.divisors(count_include_pad=True)
    array([3, 3, 2])
    """

    size: int  # of x
    outputs: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int  # in ceil mode, the last window may reach further

    def reads(self) -> Reads:
        """The elements of x in each output's window."""
        return self._taps_within(0, self.size)

    def divisors(self, count_include_pad: bool) -> NDArray[np.int64]:
        """How many taps each output's average counts."""
        if count_include_pad:
            return self._taps_within(-self.before, self.size + self.after).counts
        return self.reads().counts

    def _taps_within(self, low: int, high: int) -> Reads:
        start = np.arange(self.outputs) * self.stride - self.before
        # How many taps of each window lie below each limit.
        skipped, stop = (
            np.clip(-((start - limit) // self.dilation), 0, self.taps)
            for limit in (low, high)
        )
        count = stop - skipped
        return Reads(np.where(count, start + skipped * self.dilation, 0), count)


@dataclass(frozen=True)
class Pooling(reduction.Reduction):
    """x has the shape (images, channels, *sizes), and each of its 1 to 3 spatial axes
    has a Window. A result combines the elements that its windows read.

    max  unless `dst` is empty, every window reads at least one element
    avg  the sum, divided by the f32 of the product of the windows' divisors. A window
         reads nothing only if `count_include_pad`, and no divisor is 0
    """

    primitive = "pooling"
    windows: tuple[Window, ...]
    ceil_mode: bool  # the windows' outputs have allowed for it
    count_include_pad: bool  # False for "max"


def describe(
    srcs: tuple[Spec, ...],
    out: Spec | None,
    op: str,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    ceil_mode: Any,
    count_include_pad: Any,
    layout: Any,
    dtype: Any,
    post_ops: Chain,
) -> Pooling:
    x, *operands = srcs
    check_arithmetic_type(x, "x")
    counts_pad = flag(count_include_pad, "count_include_pad") and op == "avg"
    windows = windows_of(
        x.layout.shape, kernel_size, stride, padding, dilation, ceil_mode
    )
    shape = (*x.layout.shape[:2], *(window.outputs for window in windows))
    dst = result_spec(
        shape,
        layout,
        dtype,
        out,
        default_layout=lambda: conv.default_layout(shape, x.layout, layout == "any"),
        default_dtype=lambda: reduction.default_type(op, x, post_ops),
    )
    if dst.layout.span and not counts_pad:
        for axis, window in enumerate(windows, 2):
            _check_no_window_is_empty(op, axis, window)
    check_post_ops(post_ops, operands, dst, out is not None)
    integer = reduction.is_integer(op, x)
    how = windows, bool(ceil_mode), counts_pad
    return Pooling(srcs, dst, op, integer, *how, chain=post_ops)


def windows_of(
    shape: tuple[int, ...],
    kernel_size: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    ceil_mode: Any,
) -> tuple[Window, ...]:
    if not 3 <= len(shape) <= 5:
        raise ValueError(
            f"x has shape {shape}. Pass (images, channels, *sizes) with 1 to 3 sizes, "
            "even for one image."
        )
    ceil_mode = flag(ceil_mode, "ceil_mode")
    each_taps = conv.axis_numbers(kernel_size, len(shape) - 2, "kernel_size", 1)
    stride = each_taps if stride is None else stride
    slides = conv.slides_of(each_taps, stride, padding, dilation)
    windows = []
    for axis, (taps, slide) in enumerate(zip(each_taps, slides, strict=True), 2):
        size, reach = shape[axis], (taps - 1) * slide.dilation + 1
        padded = size + slide.before + slide.after
        overhang = slide.stride - 1 if ceil_mode else 0
        outputs = (padded + overhang - reach) // slide.stride + 1
        if ceil_mode and (outputs - 1) * slide.stride >= size + slide.before:
            outputs -= 1  # that window would start past the last element
        if outputs < 1:
            raise ValueError(
                f"on axis {axis}, kernel_size={taps} with dilation {slide.dilation} "
                f"spans {reach}, but x has size {size} there, {padded} with its "
                "padding. Pass a smaller kernel_size, or pad it more."
            )
        windows.append(Window(size, outputs, taps, *slide))
    return tuple(windows)


def _check_no_window_is_empty(op: str, axis: int, window: Window) -> None:
    # The two ends show an absurd padding, before any table of that length is made.
    first_is_empty = (window.taps - 1) * window.dilation < window.before
    last_start = (window.outputs - 1) * window.stride - window.before
    if first_is_empty or last_start >= window.size or not window.reads().counts.all():
        raise ValueError(
            f"on axis {axis}, padding={(window.before, window.after)} leaves a window "
            f"of kernel_size={window.taps} and dilation={window.dilation} with no "
            f"element of x, whose size is {window.size} there, and so with no "
            f"{'maximum' if op == 'max' else 'average'}. Pass less padding."
        )
