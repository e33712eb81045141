"""A task as calls: copy a block of b, copy a block of a, multiply, finish."""

from collections.abc import Generator, Iterator
from math import prod

import numpy as np

from tilebook.core.storage import address_of
from tilebook.lowering.epilogue import Epilogue, Stage, conversion
from tilebook.lowering.product.blocks import Chunk, Task, patch
from tilebook.lowering.product.method import Factor, Method
from tilebook.lowering.product.repeats import Repeats
from tilebook.lowering.product.sweeps import Call, Entry, sweeps
from tilebook.lowering.product.views import (
    ABSOLUTE,
    COLUMN,
    DEPTH,
    SCRATCH,
    Box,
    View,
    bytes_of,
    constant,
    in_scratch,
    window,
)

_HALF_RANGE = np.array([128], np.uint8)


class Scratch:
    """Hands out one thread's scratch memory, and remembers the most that was taken."""

    def __init__(self) -> None:
        self.used = self.most = 0

    def take(self, type: str, box: Box, order: list[tuple[int, int | None]]) -> View:
        copy = in_scratch(self.used, type, box, order)
        self.used += bytes_of(copy)
        self.most = max(self.most, self.used)
        return copy


def calls(
    method: Method,
    task: Task,
    passes: list[list[Chunk]],
    scratch: Scratch,
    repeats: Repeats,
) -> Iterator[Call]:
    scratch.used = 0
    results = [_sums(method, task, rows, len(passes), scratch) for rows in task.rows]
    after_sums = scratch.used
    for number, chunks in enumerate(passes):
        scratch.used, last = after_sums, number == len(passes) - 1
        rights = {}
        for each in chunks:
            rights[each] = yield from _block_of_b(method, task, each, scratch, repeats)
        totals = None
        if method.centres_late and (method.shift or method.a[0].zero_point):
            box = (*(range(1) for _ in task.rows[0]), task.columns, range(1))
            totals = scratch.take("s32", box, [(COLUMN, None)])
        after_b, stage = scratch.used, (number > 0, last)
        for rows, sums in zip(task.rows, results, strict=True):
            scratch.used = after_b
            plan = _block(method, task, rows, rights, (sums, totals), stage, scratch)
            place = sums.origin if sums.slot == SCRATCH else None
            yield from repeats.calls(task, rows, chunks, (stage, after_b, place), plan)


def _block(
    method: Method,
    task: Task,
    rows: Box,
    rights: dict[Chunk, Factor],
    targets: tuple[View, View | None],
    stage: tuple[bool, bool],
    scratch: Scratch,
) -> Iterator[Call]:
    """One pass over one block of rows."""
    (sums, column_sums), (resume, last), entries = targets, stage, []
    for chunk, b in rights.items():
        a = yield from _block_of_a(method, task, rows, chunk, scratch)
        entries.append(Entry(chunk, a, b))
    fused = last and method.fused
    yield from sweeps(method, task, rows, entries, sums, column_sums, resume, fused)
    if last and not fused:
        views = [method.results[0], sums, *method.results[1:]]
        yield Call(*window(views, (*rows, task.columns, range(1)), method.epilogue))


def _sums(method: Method, task: Task, rows: Box, passes: int, scratch: Scratch) -> View:
    """Where sums wait between passes: in the result, if they are the result."""
    if method.fused and (passes == 1 or not method.epilogue.stages):
        return method.results[0]._replace(type=method.raw.dst)
    order = [(axis, None) for axis in (COLUMN, *reversed(range(len(rows))))]
    return scratch.take(method.raw.dst, (*rows, task.columns, range(1)), list(order))


def _block_of_b(
    method: Method, task: Task, chunk: Chunk, scratch: Scratch, repeats: Repeats
) -> Generator[Call, None, Factor]:
    """Strips of columns, one after another, with the k of each lane together."""
    b, dot = method.b[chunk.term], method.dot
    if not method.copy_b:
        return b
    box = (*chunk.taps, task.columns, chunk.depth)
    depth = -(-len(chunk.depth) // dot.depth) * dot.steps
    order: list[tuple[int, int | None]] = [(DEPTH, dot.group), (COLUMN, dot.width)]
    order += (DEPTH, depth), *((axis, None) for axis in reversed(range(len(box) - 2)))
    copy = scratch.take(dot.b, box, [*order, (COLUMN, None)])

    def plan() -> Iterator[Call]:
        yield _copy(method, copy, b, box, dot.depth, centred=True)

    any_row = tuple(range(1) for _ in chunk.taps)
    yield from repeats.calls(task, any_row, [chunk], scratch.used, plan())
    return Factor(copy, b.scale if method.problem.integer else None)


def _block_of_a(
    method: Method, task: Task, rows: Box, chunk: Chunk, scratch: Scratch
) -> Generator[Call, None, Factor]:
    """The patch that the rows read, once, with its k side by side. It is no im2col
    buffer: the taps share it."""
    a, size = method.a[chunk.term], len(chunk.depth)
    if not method.copy_a:
        return a
    first = task.group * method.terms[chunk.term].depth + chunk.depth.start
    columns = task.columns if method.lanewise else range(1)
    box = (*patch(method, rows, chunk.taps), columns, range(first, first + size))
    order: list[tuple[int, int | None]] = [(DEPTH, size + -size % method.step)]
    order += [(COLUMN, None)] * method.lanewise
    order += [(axis, None) for axis in reversed(range(len(rows)))]
    copy = scratch.take(method.dot.a, box, order)
    if prod(map(len, box)):
        yield _copy(method, copy, a, box, method.step, not method.centres_late)
    return a._replace(data=copy)


def _copy(
    method: Method, copy: View, x: Factor, box: Box, step: int, centred: bool
) -> Call:
    """Into the dot's type: floats as their values, integers less their zero point."""
    integer = method.problem.integer
    steps = [("sub", x.zero_point if centred else None)]
    steps += [("mul", None if integer else x.scale)]
    if not centred and method.shift:
        steps = [("add", constant(ABSOLUTE, address_of(_HALF_RANGE), "u8", len(box)))]
    operands = [(name, table) for name, table in steps if table]
    views = [copy, x.data, *(table for _, table in operands)]
    whole = integer and copy.type != "f32" and bool(operands)
    kind = "wrapping" if whole else "tensor"
    stages = [Stage(kind, name, k) for k, (name, _) in enumerate(operands, 1)]
    if not whole and x.data.type != copy.type:
        stages[:0] = conversion(x.data.type, copy.type)
    dst, *sources = (each.type for each in views)
    epilogue = Epilogue(dst, tuple(sources), tuple(stages))
    return Call(*window(views, box, epilogue, -len(box[DEPTH]) % step))
