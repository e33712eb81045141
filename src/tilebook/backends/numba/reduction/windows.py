"""A pooling's windows in compiled code, where each is the words of a `Window`."""

from tilebook.backends.numba.intrinsics import after
from tilebook.backends.numba.jit import Words, helper

SIZE, OUTPUTS, TAPS, STRIDE, DILATION, BEFORE, AFTER, WINDOW_WORDS = range(8)


@helper
def each_window(table: Words) -> tuple[Words, Words, Words]:
    return table, after(table, WINDOW_WORDS), after(table, 2 * WINDOW_WORDS)


@helper
def _taps_within(window: Words, output: int, low: int, high: int) -> tuple[int, int]:
    first, taps = output * window[STRIDE] - window[BEFORE], window[TAPS]
    dilation = window[DILATION]
    if first + (taps - 1) * dilation >= high:
        taps = -((first - high) // dilation)
    if first < low:
        skipped = -((first - low) // dilation)
        first, taps = first + skipped * dilation, taps - skipped
    return first, max(taps, 0)


@helper
def reads(window: Words, output: int) -> tuple[int, int]:
    """As `Window.reads`, for one output: its first element, and how many it has."""
    return _taps_within(window, output, 0, window[SIZE])


@helper
def divisor(window: Words, output: int, counts_pad: int) -> float:
    low, high = -window[BEFORE] * counts_pad, window[SIZE] + window[AFTER] * counts_pad
    return float(_taps_within(window, output, low, high)[1])


@helper
def run_of_windows(window: Words, output: int) -> int:
    """How many windows from this one on are alike: one, unless it is wholly inside."""
    first = output * window[STRIDE] - window[BEFORE]
    room = window[SIZE] - 1 - first - (window[TAPS] - 1) * window[DILATION]
    return int(room // window[STRIDE] + 1) if first >= 0 and room >= 0 else 1
