"""Reduce, softmax and the norms: find one or two statistics of each row, and write.

A thread does all of that for one block, while the block is in its cache. If rows are
cut into slices, each statistic is a phase of its own, which leaves a partial result for
each slice. Every thread that needs the statistic then combines those, in one order.
"""

from collections.abc import Callable, Sequence
from ctypes import c_int8
from dataclasses import replace
from functools import cache, partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tilebook.backends import Bindable, Bound, Implementation
from tilebook.backends.numba.intrinsics import fence, words
from tilebook.backends.numba.jit import Words, compiled, helper
from tilebook.backends.numba.nest.traffic import is_large
from tilebook.backends.numba.pool import KERNEL, in_turn
from tilebook.backends.numba.records import take
from tilebook.backends.numba.reduction import cascade, folds, transfer
from tilebook.backends.numba.reduction.account import account_of_rows, decline
from tilebook.backends.numba.reduction.cascade import Place
from tilebook.backends.numba.reduction.operations import array_at
from tilebook.backends.numba.reduction.statistics import LOADABLE, Statistic
from tilebook.backends.numba.reduction.transfer import share
from tilebook.core import dtypes
from tilebook.core.storage import HostBuffer
from tilebook.lowering.epilogue import Assembly
from tilebook.lowering.rows import matrix
from tilebook.lowering.rows.blocks import Blocks, blocks
from tilebook.lowering.rows.transfers import Transfer, compares_stored, reading
from tilebook.lowering.rows.transfers import transfer as transfer_of
from tilebook.problems import Problem
from tilebook.problems.reduction import Reduction

_ALL_PHASES = -1  # rows that have no slices need only one


class _Job(NamedTuple):
    """Starts the table, and the cascade's follows."""

    phase: int  # the statistic to find; after the last, the result is written
    statistics: int
    rows: int
    length: int
    height: int  # of a block
    slice: int  # its length
    slices: int
    shares: int  # the units of work that a block makes
    written: int  # elements of each row
    loses_terms: int  # whether only the last piece's are kept
    partials_at: int  # in the frame


class Recipe(NamedTuple):
    """What a primitive wants of each row."""

    axes: tuple[int, ...]  # of the source, along which a row lies
    statistics: tuple[Statistic, ...]
    result: Assembly
    # For each axis of the source that the result has too, the result's.
    result_axes: dict[int, int]
    length: float  # what a mean divides by
    eps: float = 0.0
    p: float = 1.0


class Lowered(NamedTuple):
    blocks: Blocks
    statistics: tuple[Statistic, ...]
    reader: Transfer
    writer: Transfer
    written: int  # elements of each row


def implementations(
    build: Callable[..., Bindable], general: str = "general"
) -> tuple[Implementation, ...]:
    """The second copies single elements where the first would decline."""
    return (
        Implementation("vectors", partial(build, vectors=True)),
        Implementation(general, partial(build, vectors=False)),
    )


def by_sign_of_scale(problem: Reduction, build: Callable[[str], Bindable]) -> Bindable:
    """`build` takes the op. Where stored bytes are compared, a negative scale turns a
    maximum into a minimum, and only a call knows the scale."""
    kernel = build(problem.op)
    if not compares_stored(problem):
        return kernel
    scale = problem.first_table[1]
    is_signed = dtypes.name(problem.specs[scale].dtype) != "e8m0"
    opposite = cache(partial(build, "min" if problem.op == "max" else "max"))

    def bind(buffers: Sequence[HostBuffer]) -> Bound:
        top = c_int8.from_address(buffers[scale].address + buffers[scale].size - 1)
        return (opposite() if is_signed and top.value < 0 else kernel).bind(buffers)

    return replace(kernel, bind=bind)


def is_readable(problem: Problem) -> bool:
    """Whether a fold can load the source's type as it is."""
    x = problem.srcs[0]
    plain = not x.scaling or compares_stored(problem)
    return plain and dtypes.name(x.dtype) in LOADABLE


def loaded_type(problem: Problem, integer: bool = False) -> str:
    """What the folds load: from the source, or else from the stage."""
    if is_readable(problem):
        return dtypes.name(problem.srcs[0].dtype)
    return "s8" if integer else "f32"  # only four-bit integers come this way


def lower(problem: Problem, recipe: Recipe) -> Lowered:
    shape, statistics = problem.srcs[0].layout.shape, recipe.statistics
    reader, writer = reading(problem, statistics[0].source), recipe.result
    ins, outs, parts = {}, {}, []
    for axis, size in enumerate(shape):
        ins[axis] = matrix.digits_of(reader.operands, axis, shape)
        to = recipe.result_axes.get(axis)
        outs[axis] = matrix.digits_of(writer.operands, to, problem.dst.layout.shape)
        parts += matrix.split(axis, size, ins[axis] + outs[axis]) if size else []
    parts.sort(key=lambda part: matrix.distance(part, ins[part.axis][1]))
    rows = [part for part in parts if part.axis not in recipe.axes]
    elements = [part for part in parts if part.axis in recipe.axes]
    if 0 in shape:
        elements = [matrix.Part(0, 0)]
    along = bool(parts) and parts[0] in elements
    maps = all(axis in recipe.result_axes for axis in recipe.axes)
    count, others = len(reader.operands), len(writer.operands)
    source = matrix.dims(rows, ins, count), matrix.dims(elements, ins, count)
    result = matrix.dims(rows, outs, others), matrix.dims(elements * maps, outs, others)
    cut = blocks(
        *source,
        along,
        readable=is_readable(problem),
        rereads=maps,
        keeps=statistics[-1].keeps_terms,
        item=problem.srcs[0].dtype.itemsize,
        lanes=folds.F32_LANES,
    )
    places = cascade.places(cut)
    writes_along = along and result[1][0].size > 1
    read = transfer_of(reader, *source, places, along)
    write = transfer_of(writer, *result, places, writes_along)
    written = prod(dim.size for dim in result[1])
    streams = written > 1 and is_large(problem) and not problem.reads_dst
    return Lowered(cut, statistics, read, write._replace(streams=streams), written)


def by_rows(problem: Problem, recipe: Recipe, vectors: bool) -> Bindable:
    if not problem.dst.layout.span:
        return in_turn([])
    lowered = lower(problem, recipe)
    cut, statistics, reader, writer, written = lowered
    if vectors:
        decline(problem, [reader] * cut.staged + [writer] * (written > 1))
    sliced, buffers = cut.slices > 1, len(problem.specs)
    numbers = recipe.length, recipe.eps, 1 / recipe.p, recipe.p
    merges = sliced or cut.length > cut.piece
    of_cascade = cascade.table_of(
        cut, statistics, numbers, reader, writer, buffers + sliced, merges
    )
    kernels, most_parts = [], 1
    for phase in range(len(statistics) + 1) if sliced else [_ALL_PHASES]:
        gathers = phase == len(statistics) and written == 1
        job = _Job(
            phase=phase,
            statistics=len(statistics),
            rows=cut.rows,
            length=cut.length,
            height=cut.height,
            slice=cut.slice,
            slices=cut.slices,
            shares=1 if gathers else cut.slices,
            written=written,
            loses_terms=statistics[-1].keeps_terms and not cut.keeps_row,
            partials_at=1 + buffers,
        )
        traffic = 4 * cut.rows * (cut.slices if gathers else cut.length + written)
        table, units = [*job, *of_cascade], cut.total * job.shares
        kernel, parts = transfer.launch(problem, _kernel(), table, traffic, units)
        kernels.append(kernel)
        most_parts = max(most_parts, parts)
    kernel = in_turn(kernels + transfer.zero_padding(problem))
    if sliced:
        kernel = _with_partials(kernel, 4 * len(statistics) * cut.slices * cut.rows)
    way = "along each row" if cut.along else "across rows"
    explainer = partial(account_of_rows, *lowered, most_parts)
    return replace(kernel, inner_loop=f"lanes {way}", explainer=explainer)


def _with_partials(kernel: Bindable, size: int) -> Bindable:
    def bind(buffers: Sequence[HostBuffer]) -> Bound:
        def run(parameters: Sequence[float]) -> None:
            partials = HostBuffer.allocate(size)
            kernel([*buffers, partials], parameters)

        return run

    return Bindable(bind)


def _reduce_rows(frame: Words, first: int, stop: int, parts: int, memory: int) -> None:
    (job, table), place = take(_Job, words(frame[0])), cascade.new_place()
    phase, statistics = job.phase, job.statistics
    numbers, place.memory = cascade.numbers_at(table), memory
    p = array_at(np.float32, numbers, (4,), 0)[3]
    if p != 1:  # the power is the first statistic's given number
        given = array_at(np.float32, memory, (job.height,), 0)
        for i in range(job.height):
            given[i] = p
    units = -(-job.rows // job.height) * job.shares
    for unit in range(share(units, first, parts), share(units, stop, parts)):
        block, slice = divmod(unit, job.shares)
        row, last = block * job.height, min((block + 1) * job.height, job.rows)
        while row < last:
            row, pieces = row + cascade.enter(table, place, row, last), 0
            for k in range(statistics if phase < 0 else min(phase + 1, statistics)):
                pieces = _find(frame, place, k, slice)
                if k != phase:
                    cascade.finish(table, place, k, numbers)
            if phase < 0 or phase == statistics:
                _write(frame, place, slice, pieces == 1)
    fence()


@helper
def _range_of(job: _Job, slice: int) -> tuple[int, int]:
    return slice * job.slice, min((slice + 1) * job.slice, job.length)


@helper
def _find(frame: Words, place: Place, statistic: int, slice: int) -> int:
    """Find a statistic of the block, or in its own phase the slice's partial result.
    Returns the number of pieces that were read."""
    job, table = take(_Job, words(frame[0]))
    phase, pitch = job.phase, 4 * job.rows
    result, partials = cascade.slot(table, place, 1 + statistic), 0
    cascade.begin(place)
    if phase >= 0:
        partials = frame[job.partials_at] + statistic * job.slices * pitch
        partials += 4 * place.row
    if statistic < phase:
        cascade.merge(table, place, statistic, partials, job.slices, pitch, result)
        return 0
    (at, end), pieces = _range_of(job, slice), 0
    while at < end or not pieces:  # an empty row is one empty piece
        at = cascade.fold_piece(table, frame, place, statistic, at, end)
        cascade.carry(table, place, statistic)
        pieces += 1
    to = partials + slice * pitch if statistic == phase else result
    cascade.settle(table, place, statistic, to)
    return pieces


@helper
def _write(frame: Words, place: Place, slice: int, in_one_piece: bool) -> None:
    job, table = take(_Job, words(frame[0]))
    at, end = _range_of(job, slice)
    writer, row, rows = cascade.writer_of(table), place.row, place.rows
    stop = min(end, job.written) if job.length else 1
    while at < stop:
        upto = stop
        if job.loses_terms and not in_one_piece:  # so work them out again
            cascade.set_aside(place)
            upto = cascade.fold_piece(table, frame, place, 1, at, end)
        transfer.run(writer, frame, place.memory, row, rows, at, upto - at)
        at = upto


@cache
def _kernel() -> Any:
    return compiled(_reduce_rows, *KERNEL)
