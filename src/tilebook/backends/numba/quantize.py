"""Quantize on Numba. Groups along a row, stored as s8, have a kernel of their own.

A failed call must write nothing, so a first pass only checks that every group will get
a finite scale. The second takes a *batch* of groups at a time: it finds the largest
magnitude of each, makes all their scales in one vector, and rounds the values while the
cache still holds them.
"""

from array import array
from collections.abc import Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numba import types

from tilebook import simd
from tilebook.backends import Account, Bindable, Bound, Implementation, Kernel
from tilebook.backends.numba import reorder, scales
from tilebook.backends.numba.account import account, threads_in_words
from tilebook.backends.numba.intrinsics import INT, address_of, emitted, words
from tilebook.backends.numba.jit import Words, compiled, helper
from tilebook.backends.numba.pool import KERNEL, count_parts, in_turn, launcher
from tilebook.backends.numba.records import get, take
from tilebook.backends.numba.reduction.operations import array_at, on_stack
from tilebook.backends.numba.scale_formula import scale_and_zero_point
from tilebook.backends.two_steps import two_steps
from tilebook.core import dtypes
from tilebook.core.storage import HostBuffer
from tilebook.core.text import counted
from tilebook.lowering.groups import GROUP_MULTIPLE, Groups, Loop, groups_of
from tilebook.problems.quantize import NoScaleError, Quantize
from tilebook.simd._emit import convert, vec

_TABLE, _CODES, _VALUES, _SCALES, _FAILED = range(5)  # the frame
_CHECK, _STORE = 1, 2  # the passes
_LANES = _BATCH = GROUP_MULTIPLE
_MAGNITUDE = 0x7FFFFFFF  # without its sign, a float sorts as an integer; NaN is on top
_new_line = on_stack(_BATCH // 2)  # 32 bits for each group of a batch


class Job(NamedTuple):
    """The start of the table. A Loop for the run follows, and the outer ones."""

    passes: int
    size: int  # of a group
    batches: int  # in all
    depth: int  # how many outer loops there are
    codes: int  # the offset of the first, in elements
    values: int
    scales: int


@helper
def _batch(job: Job, loops: int, number: int) -> Loop:
    """How many groups this batch has, and the offsets of its first."""
    run = get(Loop, loops, 0)
    rest, first = divmod(number, (run.extent + _BATCH - 1) // _BATCH)
    first *= _BATCH
    codes, values = job.codes + first * job.size, job.values + first * job.size
    entry = job.scales + first * run.scales
    for level in range(1, 1 + job.depth):
        loop = get(Loop, loops, level)
        rest, index = divmod(rest, loop.extent)
        codes, values = codes + index * loop.codes, values + index * loop.values
        entry += index * loop.scales
    return Loop(min(_BATCH, run.extent - first), codes, values, entry)


@cache
def _kernel(source: str, scale_type: str, convention: str) -> Any:
    scale_item = dtypes.BY_NAME[scale_type].itemsize
    held = np.float32 if source == "f32" else np.uint16
    word = {1: np.uint8, 2: np.uint16, 4: np.uint32}[scale_item]
    divides = convention == "onnx"

    @emitted(types.void, INT, INT)
    def find_scales(builder: Any, line: Any, as_f32: Any) -> None:
        """Turn a line of largest magnitudes into the bits of their scales."""
        largest = vec.load(builder, line, 32, _BATCH)
        (found,) = scale_and_zero_point(
            largest, largest.like(0), "s8", True, scale_type
        )
        vec.store(found.resize(32), line, 32)
        vec.store(convert.to_f32(found, scale_type), as_f32, 32)

    @helper
    def load(values: Any, at: int) -> Any:
        return simd.load(values, at, _LANES).view(source).astype("f32")

    @helper
    def with_largest(largest: Any, values: Any, start: int, stop: int) -> Any:
        for at in range(start, stop, _LANES):
            largest = simd.maximum(largest, load(values, at).view("s32") & _MAGNITUDE)
        return largest

    def quantize_groups(
        frame: Words, first: int, stop: int, parts: int, _: int
    ) -> None:
        job, rest = take(Job, words(frame[_TABLE]))
        loops, failed, size = address_of(rest), words(frame[_FAILED]), job.size
        line_at, found_at = address_of(_new_line()), address_of(_new_line())
        line = array_at(np.int32, line_at, (_BATCH,), 0)
        found = array_at(np.float32, found_at, (_BATCH,), 0)
        values = array_at(held, frame[_VALUES], (0,), 0)
        codes = array_at(np.int8, frame[_CODES], (0,), 0)
        table = array_at(word, frame[_SCALES], (0,), 0)
        first, stop = job.batches * first // parts, job.batches * stop // parts
        nothing, step = simd.full(_LANES, 0), get(Loop, loops, 0).scales
        if job.passes & _CHECK:  # no scale is larger than that of the largest value
            largest = nothing
            for number in range(first, stop):
                batch = _batch(job, loops, number)
                end = batch.values + batch.extent * size
                largest = with_largest(largest, values, batch.values, end)
            simd.store(line, 0, simd.full(_BATCH, largest.max(), "s32"))
            find_scales(line_at, found_at)
            if not np.isfinite(found[0]):
                failed[0] = 1
        if failed[0] or not job.passes & _STORE:
            return
        for number in range(first, stop):
            batch = _batch(job, loops, number)
            for group in range(batch.extent):
                at = batch.values + group * size
                line[group] = with_largest(nothing, values, at, at + size).max()
            find_scales(line_at, found_at)
            if not divides:
                simd.store(found, 0, 1.0 / simd.load(found, 0, _BATCH))
            for group in range(batch.extent):
                table[batch.scales + group * step] = line[group]
                for at in range(group * size, (group + 1) * size, _LANES):
                    v = load(values, batch.values + at)
                    v = v / found[group] if divides else v * found[group]
                    simd.store(codes, batch.codes + at, v.astype("s8"))

    return compiled(quantize_groups, *KERNEL, variant=(source, scale_type, convention))


def _groups(problem: Quantize) -> Bindable:
    groups, dst = groups_of(problem), problem.dst
    assert dst.scaling
    specs = dst, problem.srcs[0], dst.tables[0].spec
    kernel = _kernel(*(dtypes.name(x.dtype) for x in specs[1:]), dst.scaling.convention)
    batches = groups.runs * -(-groups.run.extent // _BATCH)
    parts = min(count_parts(specs[1].bytes_touched + dst.bytes_touched, 1), batches)
    origins = [x.layout._origin for x in specs]
    loops = [number for loop in (groups.run, *groups.outer) for number in loop]

    def launch(passes: int) -> Bindable:
        job = Job(passes, groups.size, batches, len(groups.outer), *origins)
        return launcher(kernel, np.array([*job, *loops], np.int64), parts)

    both = [_CHECK | _STORE] if parts == 1 else [_CHECK, _STORE]
    return Bindable(
        partial(_bind, in_turn([*map(launch, both)])),
        f"groups of {groups.size}, {_BATCH} at a time",
        partial(_account, groups, parts, kernel),
    )


def _bind(passes: Bindable, buffers: Sequence[HostBuffer]) -> Bound:
    failed = array("q", [0])
    start = passes.bind([*buffers, HostBuffer(None, failed.buffer_info()[0], 8, True)])

    def run(parameters: Sequence[float]) -> None:
        failed[0] = 0
        start(())
        if failed[0]:
            raise NoScaleError

    return run


def _account(groups: Groups, parts: int, kernel: Any, problem: Any) -> Account:
    loops = (
        f"There are {counted(groups.runs * groups.run.extent, 'group')} of "
        f"{groups.size}. A first pass checks that all will get finite scales. The "
        f"second finds the scales of {_BATCH} groups in one vector, and rounds them."
    )
    return account({"loops": loops, "threads": threads_in_words(parts)}, kernel)


def _general(problem: Quantize) -> Kernel:
    steps = scales.IMPLEMENTATIONS, reorder.IMPLEMENTATIONS
    return two_steps(problem, *steps, HostBuffer.allocate)


IMPLEMENTATIONS = Implementation("groups", _groups), Implementation("general", _general)
