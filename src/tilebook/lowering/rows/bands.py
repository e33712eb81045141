"""How a pooling is cut up. Where a pixel's channels fill vectors, each window is folded
by itself. Elsewhere it is separated: first the input lines under it are folded into one
line, and then the window slides along that.

A line is a stretch of the last axis, for one group of channels that lie side by side.
A band is a few lines of the result, which a thread makes at once.
"""

from dataclasses import replace
from math import prod
from typing import NamedTuple

from tilebook.core.layout import Layout
from tilebook.lowering import Declined
from tilebook.lowering.operand import Operand
from tilebook.lowering.rows.blocks import RUNNING
from tilebook.lowering.rows.matrix import Dim, Part, digits_of, dims
from tilebook.problems.pooling import Pooling, Window

MOST_TAPS = 16, 32, 32  # of the three axes, so that running sums stay short
LONGEST_LINE = 8192  # lanes
_BAND_LANES = 4096
_STAGED_GROUP = 64
_FEWEST_CHANNELS = 8  # that are worth a vector
_RESULT_LANES, _WORK_LANES = 8192, 1 << 16  # of a band that is not separated


class Bands(NamedTuple):
    group: int  # channels
    staged: bool  # whether input lines are copied to scratch memory, to be read there
    columns: int  # the most outputs of a line
    lines: int  # of a band
    separable: bool = True
    direct: bool = False  # whether results skip scratch memory


def three_windows(problem: Pooling) -> tuple[Window, ...]:
    """Of depth, height and width."""
    return (Window(1, 1, 1, 1, 1, 0, 0),) * (3 - len(problem.windows)) + problem.windows


def reach(window: Window, outputs: int) -> int:
    """The positions that so many neighbouring windows span."""
    return (outputs - 1) * window.stride + (window.taps - 1) * window.dilation + 1


def covers_all(window: Window) -> bool:
    return window.outputs == 1 and window.reads().counts[0] == window.size


def channels_by_pixels(
    operands: list[Operand], shape: tuple[int, ...]
) -> tuple[list[Dim], list[Dim]]:
    """As a matrix whose rows are the channels. Pixels go in row-major order."""
    digits = {a: digits_of(operands, a, shape) for a in range(len(shape))}
    pixels = [Part(a, shape[a]) for a in reversed(range(len(shape))) if a != 1]
    count = len(operands)
    return dims([Part(1, shape[1])], digits, count), dims(pixels, digits, count)


def has_channels_last(x: Layout) -> bool:
    return x.shape[1] > 1 and abs(x._digits[1][0].stride) < abs(x._digits[-1][0].stride)


def lies_like(layout: Layout, group: int) -> bool:
    """Whether each group of channels has its pixels in a row, with no gaps."""
    sizes, channel = layout.shape[2:], layout._digits[1][0]
    strides = (group * prod(sizes[a + 1 :]) for a in range(len(sizes)))
    each = zip(sizes, layout.strides[2:], strides, strict=True)
    return (
        channel[1:] == (group, 1)
        and all(axis < 2 for axis, _ in layout.inner_blocks)
        and all(size == 1 or stride == wanted for size, stride, wanted in each)
    )


def bands(problem: Pooling, readable: bool) -> Bands:
    """Kernels can load the source's type as it is if it is `readable`."""
    x, windows = problem.srcs[0].layout, three_windows(problem)
    (_, down, across), taps = windows, prod(window.taps for window in windows)
    if not x.span:
        raise Declined("x is empty, so every window lies in the padding")
    channel, group = x._digits[1][0], 1
    if has_channels_last(x):
        group = channel.extent
    dense = (group == 1 or channel.stride == 1) and x.strides[-1] == group
    blocked = any(axis > 1 for axis, _ in x.inner_blocks)
    in_place = readable and dense and not blocked
    if in_place and _FEWEST_CHANNELS <= group <= _RESULT_LANES and taps <= RUNNING:
        # A band is about as much work whatever the window.
        pixels = max(1, min(_RESULT_LANES, _WORK_LANES // taps) // group)
        columns = -(-across.outputs // -(-across.outputs // pixels))
        lines = min(max(pixels // across.outputs, 1), down.outputs)
        return Bands(group, False, columns, lines, separable=False)
    for window, most in zip(windows, MOST_TAPS, strict=True):
        if window.taps > most:
            raise Declined(f"a window has {window.taps} taps on one axis, over {most}")
    if reach(across, 1) > LONGEST_LINE:
        raise Declined(f"a window spans over {LONGEST_LINE:,} elements of a line")
    most = LONGEST_LINE // reach(across, 1)
    staged = not in_place or group > most
    if staged:
        group = min(group, _STAGED_GROUP, most)
    fitting = (LONGEST_LINE // group - reach(across, 1)) // across.stride + 1
    columns = -(-across.outputs // -(-across.outputs // fitting))
    lines = _BAND_LANES // (max(reach(across, columns) * group, 32))
    whole = columns == across.outputs
    return Bands(
        group, staged, columns, min(max(lines, 1), down.outputs) if whole else 1
    )


def as_one_line(problem: Pooling) -> Pooling | None:
    """A global pooling of small images is one long line of windows that lie end to end,
    if the channels are innermost and nothing else goes by the axes."""
    x, dst = problem.srcs[0], problem.dst
    group, taps = x.layout._digits[1][0].extent, prod(x.layout.shape[2:])
    if (
        problem.chain
        or any(
            spec.scaling or spec.layout.padded_shape != spec.layout.shape
            for spec in (x, dst)
        )
        or any(
            (window.taps, window.dilation) != (window.size, 1)
            for window in problem.windows
        )
        or not (_FEWEST_CHANNELS <= group <= _RESULT_LANES and taps <= RUNNING)
    ):
        return None
    tag = f"aBx{group}b" if group < x.layout.shape[1] else "axb"
    if not all(y.layout.same_memory(Layout(y.layout.shape, tag)) for y in (x, dst)):
        return None
    outputs = dst.layout.span // group
    x, dst = (
        replace(spec, layout=Layout((1, group, size), "acb"))
        for spec, size in ((x, outputs * taps), (dst, outputs))
    )
    window = Window(outputs * taps, outputs, taps, taps, 1, 0, 0)
    return replace(problem, srcs=(x,), dst=dst, windows=(window,))
