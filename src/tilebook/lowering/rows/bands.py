"""How a pooling is cut up. A window is separable: first the input lines under it are
folded into one line, and then the window slides along that.

A line is a stretch of the last axis, for one group of channels that lie side by side.
A band is a few lines of the result, which a thread makes at once.
"""

from typing import NamedTuple

from tilebook.core.layout import Layout
from tilebook.lowering import Declined
from tilebook.lowering.operand import Operand
from tilebook.lowering.rows.matrix import Dim, Part, digits_of, dims
from tilebook.problems.pooling import Pooling, Window

MOST_TAPS = 16, 32, 32  # of the three axes, so that running sums stay short
LONGEST_LINE = 8192  # lanes
_BAND_LANES = 4096
_STAGED_GROUP = 64


class Bands(NamedTuple):
    group: int  # channels
    staged: bool  # whether input lines are copied to scratch memory, to be read there
    columns: int  # the most outputs of a line
    lines: int  # of a band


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


def bands(problem: Pooling, readable: bool) -> Bands:
    """Kernels can load the source's type as it is if it is `readable`."""
    x, windows = problem.srcs[0].layout, three_windows(problem)
    _, down, across = windows
    for window, most in zip(windows, MOST_TAPS, strict=True):
        if window.taps > most:
            raise Declined(f"a window has {window.taps} taps on one axis, over {most}")
    if not x.span or reach(across, 1) > LONGEST_LINE:
        raise Declined("x is empty, or a window is too wide for a line")
    most = LONGEST_LINE // reach(across, 1)
    channel, group = x._digits[1][0], 1
    if has_channels_last(x):
        group = channel.extent
    dense = (group == 1 or channel.stride == 1) and x.strides[-1] == group
    blocked = any(axis > 1 for axis, _ in x.inner_blocks)
    staged = not readable or not dense or blocked or group > most
    if staged:
        group = min(group, _STAGED_GROUP, most)
    fitting = (LONGEST_LINE // group - reach(across, 1)) // across.stride + 1
    columns = -(-across.outputs // -(-across.outputs // fitting))
    lines = _BAND_LANES // (max(reach(across, columns) * group, 32))
    whole = columns == across.outputs
    return Bands(
        group, staged, columns, min(max(lines, 1), down.outputs) if whole else 1
    )
