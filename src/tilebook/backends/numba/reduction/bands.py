"""What the two fast poolings share: their table, and their units of work."""

from dataclasses import replace
from functools import partial
from math import prod
from typing import Any, NamedTuple

from tilebook.backends import Bindable, Explainer
from tilebook.backends.numba.intrinsics import after
from tilebook.backends.numba.jit import Words, helper
from tilebook.backends.numba.nest.traffic import traffic
from tilebook.backends.numba.pool import in_turn
from tilebook.backends.numba.records import peek, take
from tilebook.backends.numba.reduction import transfer
from tilebook.backends.numba.reduction.cascade import SOURCE
from tilebook.backends.numba.reduction.windows import take_windows
from tilebook.lowering.rows.bands import Bands, three_windows
from tilebook.lowering.rows.transfers import Transfer
from tilebook.problems.pooling import Pooling, Window


class Job(NamedTuple):
    """Starts the table. The three windows follow, a kernel's own record, and the tables
    of the two transfers."""

    units: int
    group: int  # the channels of a band
    staged: int
    columns: int  # the outputs in a line of a band
    lines: int
    channels: int
    by_plane: int  # the source's stride, in elements
    by_line: int
    source_item: int  # bytes
    counts_pad: int
    reader_at: int  # in words from here
    writer_at: int


class Band(NamedTuple):
    """One unit of work."""

    image: int
    channel: int  # its first
    od: int  # its first output on each axis
    oh: int
    ow: int
    lines: int
    outputs: int  # in a line


def launch(
    problem: Pooling,
    kernel: Any,
    cut: Bands,
    own: tuple[int, ...],
    reader: Transfer,
    writer: Transfer,
    explainer: Any,
) -> Bindable:
    """`explainer` takes the number of parts, and then the problem."""
    x, windows = problem.srcs[0].layout, three_windows(problem)
    deep, down, across = (window.outputs for window in windows)
    groups = x.shape[0] * -(-x.shape[1] // cut.group)
    units = groups * deep * -(-down // cut.lines) * -(-across // cut.columns)
    body = [*(word for window in windows for word in window), *own]
    reading = transfer.table_of(reader, len(problem.specs), moves=cut.staged)
    writing = transfer.table_of(writer, len(problem.specs), moves=not cut.direct)
    by_plane, by_line, _ = (0, 0, *x.strides[2:])[-3:]
    reader_at = len(Job._fields) + len(body)
    job = Job(
        units=units,
        group=cut.group,
        staged=cut.staged,
        columns=cut.columns,
        lines=cut.lines,
        channels=x.shape[1],
        by_plane=by_plane,
        by_line=by_line,
        source_item=reader.epilogue.bits[0] // 8,
        counts_pad=problem.count_include_pad,
        reader_at=reader_at,
        writer_at=reader_at + len(reading),
    )
    table = [*job, *body, *reading, *writing]
    work = max(traffic(problem), prod(x.shape))
    found, parts = transfer.launch(problem, kernel, table, work, units)
    words = "lanes across channels" if cut.group > 1 else "lanes along each line"
    found = in_turn([found, *transfer.zero_padding(problem)])
    account: Explainer = partial(explainer, parts)
    return replace(found, inner_loop=words, explainer=account)


@helper
def contents(table: Words) -> tuple[Job, tuple[Window, Window, Window], Words]:
    """The job, its windows, and where the kernel's own record is."""
    job, rest = take(Job, table)
    windows, own = take_windows(rest)
    return job, windows, own


@helper
def band_of(table: Words, unit: int) -> Band:
    job, (deep, down, across), _ = contents(table)
    unit, ow = divmod(unit, -(-across.outputs // job.columns))
    unit, oh = divmod(unit, -(-down.outputs // job.lines))
    unit, od = divmod(unit, deep.outputs)
    image, group = divmod(unit, -(-job.channels // job.group))
    oh, ow = oh * job.lines, ow * job.columns
    lines = min(job.lines, down.outputs - oh)
    outputs = min(job.columns, across.outputs - ow)
    return Band(image, group * job.group, od, oh, ow, lines, outputs)


@helper
def input_pixel(table: Words, image: int, d: int, h: int, w: int) -> int:
    """Its number in the source."""
    _, (deep, down, across), _own = contents(table)
    return ((image * deep.size + d) * down.size + h) * across.size + w


@helper
def output_pixel(table: Words, image: int, d: int, h: int, w: int) -> int:
    """Its number in the result."""
    _, (deep, down, across), _own = contents(table)
    return ((image * deep.outputs + d) * down.outputs + h) * across.outputs + w


@helper
def corner(table: Words, frame: Words, image: int, channel: int) -> int:
    """The address of an image's first pixel, in a source that is not staged."""
    job, pixel = peek(Job, table), input_pixel(table, image, 0, 0, 0)
    offset = transfer.locate(after(table, job.reader_at), 1, channel, pixel)[0]
    return int(frame[SOURCE] + offset * job.source_item)


@helper
def write(
    table: Words, frame: Words, memory: int, channel: int, pixel: int, count: int
) -> None:
    job = peek(Job, table)
    writer, channels = after(table, job.writer_at), job.channels - channel
    channels = min(channels, job.group)
    transfer.run(writer, frame, memory, channel, channels, pixel, count)
