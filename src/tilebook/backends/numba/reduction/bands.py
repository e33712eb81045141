"""What the two fast poolings share: their table, and their units of work."""

from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

from tilebook.backends import Bindable, Explainer
from tilebook.backends.numba.intrinsics import after
from tilebook.backends.numba.jit import Words, helper
from tilebook.backends.numba.nest.traffic import traffic
from tilebook.backends.numba.pool import in_turn
from tilebook.backends.numba.reduction import transfer
from tilebook.backends.numba.reduction.cascade import SOURCE
from tilebook.backends.numba.reduction.windows import (
    OUTPUTS,
    SIZE,
    WINDOW_WORDS,
    each_window,
)
from tilebook.lowering.rows.bands import Bands, three_windows
from tilebook.lowering.rows.transfers import Transfer
from tilebook.problems.pooling import Pooling

# The table has these words, the three windows, a kernel's own words, and the tables of
# the two transfers. Strides count elements of the source.
UNITS, GROUP, STAGED, COLUMNS, LINES, CHANNELS, BY_PLANE, BY_LINE = range(8)
SOURCE_ITEM, COUNTS_PAD, READER, WRITER, WINDOWS = range(8, 13)
OWN = WINDOWS + 3 * WINDOW_WORDS


def launch(
    problem: Pooling,
    kernel: Any,
    cut: Bands,
    own: list[int],
    reader: Transfer,
    writer: Transfer,
    explainer: Any,
) -> Bindable:
    """`explainer` takes the number of parts, and then the problem."""
    x, windows = problem.srcs[0].layout, three_windows(problem)
    deep, down, across = (window.outputs for window in windows)
    groups = x.shape[0] * -(-x.shape[1] // cut.group)
    units = groups * deep * -(-down // cut.lines) * -(-across // cut.columns)
    table = [units, cut.group, cut.staged, cut.columns, cut.lines]
    table += [x.shape[1], *(0, 0, *x.strides[2:])[-3:-1]]
    table += reader.epilogue.bits[0] // 8, problem.count_include_pad, 0, 0
    table += *(word for window in windows for word in window), *own
    table[READER] = len(table)
    table += transfer.table_of(reader, len(problem.specs), moves=cut.staged)
    table[WRITER] = len(table)
    table += transfer.table_of(writer, len(problem.specs), moves=not cut.direct)
    work = max(traffic(problem), prod(x.shape))
    found, parts = transfer.launch(problem, kernel, table, work, units)
    words = "lanes across channels" if cut.group > 1 else "lanes along each line"
    found = in_turn([found, *transfer.zero_padding(problem)])
    account: Explainer = partial(explainer, parts)
    return replace(found, inner_loop=words, explainer=account)


@helper
def band_of(table: Words, unit: int) -> tuple[int, int, int, int, int, int, int]:
    """Its image, its first channel, its first output on each axis, and its numbers of
    lines and of outputs in a line."""
    deep, down, across = each_window(after(table, WINDOWS))
    unit, ow = divmod(unit, -(-across[OUTPUTS] // table[COLUMNS]))
    unit, oh = divmod(unit, -(-down[OUTPUTS] // table[LINES]))
    unit, od = divmod(unit, deep[OUTPUTS])
    image, group = divmod(unit, -(-table[CHANNELS] // table[GROUP]))
    oh, ow = oh * table[LINES], ow * table[COLUMNS]
    lines = min(table[LINES], down[OUTPUTS] - oh)
    outputs = min(table[COLUMNS], across[OUTPUTS] - ow)
    return image, group * table[GROUP], od, oh, ow, lines, outputs


@helper
def pixel_of(table: Words, along: int, image: int, d: int, h: int, w: int) -> int:
    """Its number in the source if `along` is SIZE, and in the result for OUTPUTS."""
    deep, down, across = each_window(after(table, WINDOWS))
    return int(((image * deep[along] + d) * down[along] + h) * across[along] + w)


@helper
def corner(table: Words, frame: Words, image: int, channel: int) -> int:
    """The address of an image's first pixel, in a source that is not staged."""
    pixel = pixel_of(table, SIZE, image, 0, 0, 0)
    offset = transfer.locate(after(table, table[READER]), 1, channel, pixel)[0]
    return int(frame[SOURCE] + offset * table[SOURCE_ITEM])


@helper
def write(
    table: Words, frame: Words, memory: int, channel: int, pixel: int, count: int
) -> None:
    writer, channels = after(table, table[WRITER]), table[CHANNELS] - channel
    channels = min(channels, table[GROUP])
    transfer.run(writer, frame, memory, channel, channels, pixel, count)
