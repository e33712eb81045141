"""A pooling's windows in compiled code, which knows only the fields of a `Window`."""

from tilebook.backends.numba.jit import Words, helper
from tilebook.backends.numba.records import take
from tilebook.problems.pooling import Window


@helper
def take_windows(table: Words) -> tuple[tuple[Window, Window, Window], Words]:
    """The three at the start of a table, and the rest of the table."""
    deep, rest = take(Window, table)
    down, rest = take(Window, rest)
    across, rest = take(Window, rest)
    return (deep, down, across), rest


@helper
def _taps_within(window: Window, output: int, low: int, high: int) -> tuple[int, int]:
    first, taps = output * window.stride - window.before, window.taps
    dilation = window.dilation
    if first + (taps - 1) * dilation >= high:
        taps = -((first - high) // dilation)
    if first < low:
        skipped = -((first - low) // dilation)
        first, taps = first + skipped * dilation, taps - skipped
    return first, max(taps, 0)


@helper
def reads(window: Window, output: int) -> tuple[int, int]:
    """As `Window.reads`, for one output: its first element, and how many it has."""
    return _taps_within(window, output, 0, window.size)


@helper
def divisor(window: Window, output: int, counts_pad: int) -> float:
    low, high = -window.before * counts_pad, window.size + window.after * counts_pad
    return float(_taps_within(window, output, low, high)[1])


@helper
def run_of_windows(window: Window, output: int) -> int:
    """How many windows from this one on are alike: one, unless it is wholly inside."""
    first = output * window.stride - window.before
    room = window.size - 1 - first - (window.taps - 1) * window.dilation
    return int(room // window.stride + 1) if first >= 0 and room >= 0 else 1
