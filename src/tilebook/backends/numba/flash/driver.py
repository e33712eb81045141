"""The loops around a step. They are compiled once, for all types.

A *unit* of work is one block of rows of one head, against one slice of its keys. If a
head has several slices, each leaves a partial result, and the thread that ends the last
merges them.
"""

from functools import cache
from typing import Any

import numpy as np

from tilebook import simd
from tilebook.backends.numba.flash import block as b
from tilebook.backends.numba.flash import convert as c
from tilebook.backends.numba.flash.block import LANES, MOST_KEYS, MOST_ROWS
from tilebook.backends.numba.intrinsics import address_of, after, atomic_add, words
from tilebook.backends.numba.jit import Words, compiled, helper
from tilebook.backends.numba.pool import KERNEL
from tilebook.backends.numba.reduction.operations import array_at, exp_to_one
from tilebook.lowering.attention import K_SCALES, MASK, OUT, V_SCALES, K, Q, V

# The table has these words, then the outer extents, and then the words of each operand.
_SCALE, _QUERIES, _PLANNED_KEYS, _FEATURES, _WIDTH, _SHARING, _CAUSAL, _STEP = range(8)
_HEADS, _BLOCKS, _SLICES, _BUFFERS, _DEPTH, _EXTENTS = range(8, 14)
# The frame has the table and the buffers, and then these words.
_KEYS, _IS_PACKED, _PARTIALS = range(1, 4)
# Before the partial results, each block of rows has a count of its finished slices.
COUNT_BYTES = 64
STATISTICS = 2  # a row of a partial result has its TOP and its TOTAL after its MIXED


@helper
def _operand(job: Words, which: int) -> Words:
    return after(job, _EXTENTS + job[_DEPTH] + which * (c.OUTER + job[_DEPTH]))


@helper
def _start(frame: Words, which: int, head: int) -> int:
    """The address of an operand's first element for this head."""
    job = words(frame[0])
    operand = _operand(job, which)
    offset = operand[c.ORIGIN]
    for axis in range(job[_DEPTH] if operand[c.ITEM] else 0):
        offset += head % job[_EXTENTS + axis] * operand[c.OUTER + axis]
        head //= job[_EXTENTS + axis]
    if which in (K, V) and frame[job[_BUFFERS] + _IS_PACKED]:
        offset = offset // job[_PLANNED_KEYS] * frame[job[_BUFFERS] + _KEYS]
    return int(frame[1 + operand[c.BUFFER]] + offset * operand[c.ITEM])


@helper
def _row_at(block: Words, operand: Words, start: int, row: int) -> int:
    offset = words(block[b.MEMORY] + b.POSITIONS)[row] * operand[c.POSITION]
    offset += words(block[b.MEMORY] + b.MEMBERS)[row] * operand[c.MEMBER]
    return int(start + offset * operand[c.ITEM])


@helper
def _enter(job: Words, block: Words, number: int) -> None:
    """Move to a block of rows. The members of one query are neighbours in it."""
    first = number * MOST_ROWS
    block[b.ROWS] = min(MOST_ROWS, job[_QUERIES] * job[_SHARING] - first)
    position, member = divmod(first, job[_SHARING])
    for row in range(block[b.ROWS]):
        words(block[b.MEMORY] + b.POSITIONS)[row] = position
        words(block[b.MEMORY] + b.MEMBERS)[row] = member
        member += 1
        if member == job[_SHARING]:
            position, member = position + 1, 0
    simd.store(b.vector(block, b.TOP), 0, simd.full(MOST_ROWS, b.LOWEST))
    simd.store(b.vector(block, b.TOTAL), 0, simd.full(MOST_ROWS, 0.0))


@helper
def _fetch_rows(
    block: Words, operand: Words, start: int, length: int, area: int, pitch: int
) -> None:
    for row in range(block[b.ROWS]):
        at, to = (
            _row_at(block, operand, start, row),
            block[b.MEMORY] + area + 4 * row * pitch,
        )
        c.call_fetch(operand[c.CODE], operand, at, operand, 0, 1, length, to)


@helper
def _fetch_queries(job: Words, block: Words, start: int) -> None:
    features = job[_FEATURES]
    _fetch_rows(block, _operand(job, Q), start, features, b.QUERIES, b.padded(features))
    scale = array_at(np.float32, address_of(after(job, _SCALE)), (1,), 0)[0]
    queries = b.matrix(block, b.QUERIES, block[b.ROWS], features)
    for row in range(block[b.ROWS]):
        for d in range(0, features, LANES):
            simd.store(queries, (row, d), simd.load(queries, (row, d), LANES) * scale)


@helper
def _lines(
    operand: Words,
    start: int,
    table: Words,
    scales: int,
    first: int,
    count: int,
    length: int,
    stage: int,
) -> tuple[int, int]:
    """The address and pitch at which the step can read some keys or values."""
    at = start + first * operand[c.POSITION] * operand[c.ITEM]
    if not operand[c.CODE]:
        return at, operand[c.POSITION]
    scales += 4 * first * table[c.POSITION]
    c.call_fetch(operand[c.CODE], operand, at, table, scales, count, length, stage)
    return stage, b.padded(length)


@helper
def _keys_seen(frame: Words, block: Words, row: int) -> int:
    job, position = words(frame[0]), words(block[b.MEMORY] + b.POSITIONS)[row]
    return int(
        frame[job[_BUFFERS] + _KEYS] - job[_CAUSAL] * (job[_QUERIES] - 1 - position)
    )


@helper
def _sweep(frame: Words, block: Words, head: int, first: int, stop: int) -> None:
    """Take the keys from `first` to `stop`, a block at a time: at least one block."""
    job, memory = words(frame[0]), block[b.MEMORY]
    k, v, mask = _operand(job, K), _operand(job, V), _operand(job, MASK)
    k_table, v_table = _operand(job, K_SCALES), _operand(job, V_SCALES)
    k_at, k_scales = _start(frame, K, head), _start(frame, K_SCALES, head)
    v_at, v_scales = _start(frame, V, head), _start(frame, V_SCALES, head)
    mask_at = _start(frame, MASK, head)
    block[b.IS_MASKED] = mask[c.CODE] != 0
    for key in range(first, max(stop, first + 1), MOST_KEYS):
        count = block[b.COUNT] = max(min(MOST_KEYS, stop - key), 0)
        block[b.IS_FIRST], block[b.IS_LAST] = key == first, key + count >= stop
        block[b.KEYS], block[b.KEY_PITCH] = _lines(
            k,
            k_at,
            k_table,
            k_scales,
            key,
            count,
            job[_FEATURES],
            memory + b.STAGED_KEYS,
        )
        block[b.VALUES], block[b.VALUE_PITCH] = _lines(
            v,
            v_at,
            v_table,
            v_scales,
            key,
            count,
            job[_WIDTH],
            memory + b.STAGED_VALUES,
        )
        if block[b.IS_MASKED]:
            at = mask_at + key * mask[c.FEATURE] * mask[c.ITEM]
            _fetch_rows(block, mask, at, count, b.BIAS, MOST_KEYS)
        block[b.IS_CUT] = _keys_seen(frame, block, 0) < key + count
        if block[b.IS_CUT]:
            seen = b.vector(block, b.SEEN)
            for row in range(block[b.ROWS]):
                seen[row] = min(max(_keys_seen(frame, block, row) - key, 0), count)
        b.call_step(job[_STEP], block)


@helper
def _finish(frame: Words, block: Words, head: int) -> None:
    """Divide each row by its total, and store it."""
    job = words(frame[0])
    out, start, width = _operand(job, OUT), _start(frame, OUT, head), job[_WIDTH]
    mixed = b.matrix(block, b.MIXED, block[b.ROWS], width)
    for row in range(block[b.ROWS]):
        total = b.vector(block, b.TOTAL)[row]
        for d in range(0, width, LANES):
            v = simd.load(mixed, (row, d), LANES) / total
            simd.store(mixed, (row, d), simd.full(LANES, 0.0) if total == 0 else v)
        at = block[b.MEMORY] + b.MIXED + 4 * row * b.padded(width)
        c.call_store(out[c.CODE], at, width, _row_at(block, out, start, row))


@helper
def _partial(frame: Words, block: Words, unit: int) -> Any:
    job = words(frame[0])
    height = min(MOST_ROWS, job[_QUERIES] * job[_SHARING])
    pitch = b.padded(job[_WIDTH]) + STATISTICS
    at = frame[job[_BUFFERS] + _PARTIALS] + COUNT_BYTES * job[_HEADS] * job[_BLOCKS]
    at += 4 * unit * height * pitch
    return array_at(np.float32, at, (height, pitch), pitch)


@helper
def _set_aside(block: Words, partial: Any) -> None:
    mixed = b.matrix(block, b.MIXED, block[b.ROWS], block[b.WIDTH])
    for row in range(block[b.ROWS]):
        for d in range(0, block[b.WIDTH], LANES):
            simd.store(partial, (row, d), simd.load(mixed, (row, d), LANES))
        partial[row, -2] = b.vector(block, b.TOP)[row]
        partial[row, -1] = b.vector(block, b.TOTAL)[row]


@helper
def _merge(frame: Words, block: Words, first: int, stop: int) -> None:
    """Join the partial results of these units, in their order."""
    mixed = b.matrix(block, b.MIXED, MOST_ROWS, block[b.WIDTH])
    for row in range(block[b.ROWS]):
        top, total = np.float32(b.LOWEST), np.float32(0)
        for unit in range(first, stop):
            top = max(top, _partial(frame, block, unit)[row, -2])
        for d in range(0, block[b.WIDTH], LANES):
            simd.store(mixed, (row, d), simd.full(LANES, 0.0))
        for unit in range(first, stop):
            partial = _partial(frame, block, unit)
            fade = exp_to_one(simd.full(1, partial[row, -2] - top)).sum()
            total += fade * partial[row, -1]
            for d in range(0, block[b.WIDTH], LANES):
                old = simd.load(mixed, (row, d), LANES)
                new = simd.fma(simd.load(partial, (row, d), LANES), fade, old)
                simd.store(mixed, (row, d), new)
        b.vector(block, b.TOTAL)[row] = total


def _attend(frame: Words, first: int, stop: int, parts: int, memory: int) -> None:
    job, block = words(frame[0]), b.new_block()
    block[b.MEMORY], block[b.FEATURES], block[b.WIDTH] = (
        memory,
        job[_FEATURES],
        job[_WIDTH],
    )
    units = job[_HEADS] * job[_BLOCKS] * job[_SLICES]
    length = b.padded(-(-frame[job[_BUFFERS] + _KEYS] // job[_SLICES]))  # of a slice
    for unit in range(units * first // parts, units * stop // parts):
        rest, slice = divmod(unit, job[_SLICES])
        head, number = divmod(rest, job[_BLOCKS])
        # The last rows see the most keys. Done first, they keep no thread waiting.
        _enter(job, block, job[_BLOCKS] - 1 - number)
        _fetch_queries(job, block, _start(frame, Q, head))
        seen = _keys_seen(frame, block, block[b.ROWS] - 1)  # later blocks are skipped
        _sweep(
            frame,
            block,
            head,
            slice * length,
            min((slice + 1) * length, seen),
        )
        if job[_SLICES] > 1:
            _set_aside(block, _partial(frame, block, unit))
            counts = words(frame[job[_BUFFERS] + _PARTIALS])
            if atomic_add(after(counts, rest * COUNT_BYTES // 8), 1) + 1 < job[_SLICES]:
                continue
            _merge(frame, block, unit - slice, unit - slice + job[_SLICES])
        _finish(frame, block, head)


@cache
def attend() -> Any:
    return compiled(_attend, *KERNEL)
