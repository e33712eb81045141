"""Calls of the micro-kernel: each sweeps tiles of one size over a block."""

from collections.abc import Iterator
from functools import reduce
from itertools import groupby, pairwise, product
from math import gcd, prod
from typing import NamedTuple

import numpy as np

from tilebook.core.storage import address_of
from tilebook.lowering.epilogue import Epilogue
from tilebook.lowering.nest.moves import Move
from tilebook.lowering.nest.tiles import Offsets
from tilebook.lowering.product.blocks import FAR_BYTES, Chunk, Task
from tilebook.lowering.product.method import (
    FEW_ROWS,
    Factor,
    Method,
    depth_walk,
    table_run,
)
from tilebook.lowering.product.micro import HEAD, Micro, Read
from tilebook.lowering.product.views import (
    ABSOLUTE,
    COLUMN,
    DEPTH,
    Box,
    View,
    constant,
)

MOST_STRIPS = 4
_ONES = np.ones(1 << 15, np.uint8)  # as deep as any pass


class Call(NamedTuple):
    """A kernel's arguments are the addresses of its tables, and then these words.
    Each is a slot's address plus some bytes; a plain number has the slot ABSOLUTE."""

    kernel: Move | Micro
    words: Offsets
    tables: tuple[Offsets, ...] = ()


class Entry(NamedTuple):
    """A chunk of the sum, and where its factors lie now."""

    chunk: Chunk
    a: Factor
    b: Factor


def sweeps(
    method: Method,
    task: Task,
    block: Box,
    entries: list[Entry],
    sums: View,
    column_sums: View | None,
    resume: bool,
    fused: bool,
) -> Iterator[Call]:
    results = [("old", sums)] * resume
    if column_sums:
        results.append(("column_sums", column_sums))
        results += [("a_zero_point", x) for x in method.a[0][2:] if x]
    dst, *sources = method.results if fused else [sums]
    results += ("dst", dst), *(("source", x) for x in sources)
    epilogue = method.epilogue if fused else method.raw
    taps = entries[0].chunk.taps if entries else tuple(range(0) for _ in block)
    for rows, inside in _by_border(method, block, taps):
        if column_sums:  # a row of ones times b
            ones = Factor(
                constant(ABSOLUTE, address_of(_ONES), method.dot.a, len(dst.first))
            )
            yield from _sweep(
                method,
                task,
                (tuple(each[:1] for each in rows), inside),
                [entry._replace(a=ones) for entry in entries],
                [("dst", column_sums)],
                method.raw,
            )
        yield from _sweep(method, task, (rows, inside), entries, results, epilogue)


def _by_border(method: Method, block: Box, taps: Box) -> Iterator[tuple[Box, Box]]:
    """Rows in boxes, each with the taps that fall inside a. Padding is never read."""
    pieces = []
    for dim, rows, window in zip(method.form.rows, block, taps, strict=True):
        if not (dim.b and window):
            pieces.append([(rows, window)])
            continue
        length = method.terms[0].a.spec.layout.shape[dim.a or 0]
        firsts = np.arange(rows.start, rows.stop) * dim.stride - dim.before
        ends = -(np.stack([firsts, firsts - length]) // dim.dilation)
        ends = ends.clip(window.start, window.stop)
        edges = [0, *np.flatnonzero(np.diff(ends).any(axis=0)) + 1, len(rows)]
        pieces.append([(rows[a:b], range(*ends[:, a])) for a, b in pairwise(edges)])
    for choice in product(*pieces):
        yield tuple(rows for rows, _ in choice), tuple(taps for _, taps in choice)


def _sweep(
    method: Method,
    task: Task,
    box: tuple[Box, Box],
    entries: list[Entry],
    results: list[tuple[str, View]],
    epilogue: Epilogue,
) -> Iterator[Call]:
    rows, taps = box
    entries = entries if all(taps) else []
    factors = _factors(method, entries[0]) if entries else []
    operands = factors + results
    reads = [method.read(role, x) for role, x in operands]
    size = [x.bits for _, x in operands]
    row_offsets = (
        np.stack([_rows(method, *x, rows, taps) for x in operands], 1) * size // 8
    )
    columns = np.arange(task.columns.start, task.columns.stop)
    column_offsets = (
        np.stack([x.along(COLUMN, columns) for _, x in operands], 1) * size // 8
    )
    b_step = sum(
        depth_walk(b, method.b_group)[0] * b.bits // 8 for _, b in factors[1:2]
    )
    batches = (_batch(method, task, entry, rows, taps) for entry in entries)
    batch = np.concatenate([np.zeros((0, 1 + len(factors), 2), np.int64), *batches])
    if len(factors) == 2 and method.lanes == "columns" and not method.grouped:
        batch = _merged(method, batch, b_step)
    # The CPU fetches several strips ahead by itself, but one alone too timidly.
    streamed = method.rows <= FEW_ROWS and not method.copy_b
    far_a = method.lanewise and not method.copy_a and method.a_bytes > FAR_BYTES
    unroll = _unroll(method, batch[:, 0, 1].tolist())
    batch[:, 0, 1] *= method.step // method.dot.group  # from steps to lanes
    starts = np.array([(x.slot, x.origin * x.bits // 8) for _, x in results])
    parameters = len(HEAD) + len(results) + batch.size // 2
    head = [(ABSOLUTE, n) for n in (len(batch), b_step, parameters)]
    for height, down in _heights(method, row_offsets):
        for strips, width, along in _strips(method, height, column_offsets, reads):
            bases = np.outer([0, *(down[0] + along[0, : len(operands)])], [0, 1])
            of_entry, of_results = np.split(bases, [1 + len(factors)])
            words = head, starts + of_results, (batch + of_entry).reshape(-1, 2)
            tables = (
                np.append(len(down) // height, down - down[0]),
                np.append(len(along) // strips, _relative(along, len(operands))),
            )
            shift = method.shift * any(role == "column_sums" for role, _ in results)
            packed = (
                method.lanes == "columns"
                and bool(factors)
                and 8 * b_step == width * method.b_group * size[1]
            )
            micro = Micro(
                method.dot,
                height,
                strips,
                width,
                tuple(reads[: len(factors)]),
                tuple(reads[len(factors) :]),
                epilogue,
                method.b_group,
                shift,
                lanes=method.lanes,
                prefetch=far_a or (streamed and packed and strips == 1),
                packed=packed,
                unroll=unroll,
            )
            yield Call(micro, np.concatenate(words), tables)


def _unroll(method: Method, depths: list[int]) -> int:
    """Counting turns takes issue slots, which another thread of the core may want."""
    if method.lanes != "columns" or method.step > 4 or sum(depths) < 8:
        return 1
    return next(n for n in (4, 3, 2, 1) if gcd(*depths) % n == 0)


def _relative(strips: Offsets, operands: int) -> Offsets:
    first = np.zeros(strips.shape[1], np.int64)
    first[:operands] = strips[0, :operands]
    return strips - first


def _factors(method: Method, entry: Entry) -> list[tuple[str, View]]:
    a, b = entry.a, entry.b
    found: dict[str, View | None] = {"a": a.data, "b": b.data}
    if method.grouped:
        found |= {"a_scale": a.scale, "b_scale": b.scale}
    elif not method.problem.integer:
        found |= {"b_scale": b.scale, "b_zero_point": b.zero_point}
    return [(role, x) for role, x in found.items() if x]


def _rows(method: Method, role: str, x: View, rows: Box, taps: Box) -> Offsets:
    """Each row's offset. That in a is the one that its first tap reads."""
    parts = [np.zeros(1, np.int64)]
    for axis, (dim, each) in enumerate(zip(method.form.rows, rows, strict=True)):
        indices = np.arange(each.start, each.stop)
        if role[0] == "a" and taps[axis]:
            indices = (
                indices * dim.stride + taps[axis].start * dim.dilation - dim.before
            )
        parts.append(x.along(axis, indices) * (role[0] != "b"))
    return reduce(np.add.outer, parts).ravel()


def _batch(method: Method, task: Task, entry: Entry, rows: Box, taps: Box) -> Offsets:
    """Words for each tap and straight run of k: its steps, and the factors' starts."""
    factors, depth = _factors(method, entry), entry.chunk.depth
    ahead = task.group * method.terms[entry.chunk.term].depth
    edges = {depth.start, depth.stop}
    offsets = []
    for role, x in factors:
        run = table_run(x)
        if role in ("a", "b"):
            run = depth_walk(x, method.b_group if role == "b" else 1)[1]
        first = ahead * (role[0] == "a") - x.first[DEPTH]
        edges.update(depth[-(depth.start + first) % run :: run] if run else ())
    runs = np.array(sorted(edges))
    for role, x in factors:
        parts = []
        for axis, dim in enumerate(method.form.rows):
            each = np.arange(taps[axis].start, taps[axis].stop)
            if role[0] == "b":
                parts.append(x.along(axis, each))
            else:
                read = x.along(
                    axis, rows[axis][0] * dim.stride + each * dim.dilation - dim.before
                )
                parts.append(read - read[0])
        parts.append(x.along(DEPTH, runs[:-1] + ahead * (role[0] == "a")))
        offsets.append((reduce(np.add.outer, parts).ravel() + x.origin) * x.bits // 8)
    steps = np.tile(-(-np.diff(runs) // method.step), prod(map(len, taps)))
    slots = [ABSOLUTE, *(x.slot for _, x in factors)]
    return np.stack(np.broadcast_arrays(slots, np.stack([steps, *offsets], 1)), 2)


def _merged(method: Method, batch: Offsets, b_step: int) -> Offsets:
    """Join taps that carry on in memory where the last one stopped."""
    strides = [4 * method.step // method.dot.group, b_step * method.dot.steps]
    steps, starts = batch[:, 0, 1], batch[:, 1:]
    stops = starts + np.multiply.outer(np.outer(steps, strides), [0, 1])
    jumps = np.flatnonzero(np.append(True, (starts[1:] != stops[:-1]).any((1, 2))))
    merged = batch[jumps]
    merged[:, 0, 1] = np.add.reduceat(steps, jumps)
    return merged


def _heights(method: Method, rows: Offsets) -> Iterator[tuple[int, Offsets]]:
    """Tiles as tall as the registers allow. A very short last one would leave the
    multipliers waiting, so it shares the rows of the one before."""
    most = method.dot.rows
    if method.dot.steps > 1:  # AMX loads rows that lie evenly apart
        heights, start = [], 0
        while start < len(rows):
            gaps = np.diff(rows[start : start + most, 0])
            heights.append(1 + int(np.cumprod(gaps == gaps[:1]).sum()))
            start += heights[-1]
    else:
        whole, rest = divmod(len(rows), most)
        heights = [most] * whole + [rest] * (rest > 0)
        if whole and 0 < 2 * rest < most:
            heights[-2:] = (most + rest + 1) // 2, (most + rest) // 2
    start = 0
    for height, alike in groupby(heights):
        stop = start + sum(alike)
        yield height, rows[start:stop]
        start = stop


def _strips(
    method: Method, height: int, columns: Offsets, reads: list[Read]
) -> Iterator[tuple[int, int, Offsets]]:
    """(strips in a tile, their width, their offsets). A short tile is made wider."""
    dot, width = method.dot, method.width
    most = 1 if method.b_group == 8 else MOST_STRIPS  # unpacking needs registers too
    wider = min(dot.rows // height, most) if dot.steps == 1 else 1
    count = 1 if method.lanes == "k" else wider * dot.width // width
    whole, tail = divmod(len(columns), width)
    gathered = [k for k, read in enumerate(reads) if read.columns == "gather"]
    start = 0
    for strips, size, number in (
        (count, width, whole - whole % count),
        (1, width, whole % count),
        (1, tail, int(tail > 0)),
    ):
        if number:
            each = columns[start : start + number * size].reshape(number, size, -1)
            lanes = [each[:, :, k] - each[:, :1, k] for k in gathered]
            yield strips, size, np.hstack([each[:, 0], *lanes])
            start += number * size
