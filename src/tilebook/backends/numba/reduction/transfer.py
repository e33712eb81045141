"""Run a transfer: cut its block into rectangles in which every operand has one stride
each way, and move each rectangle through the epilogue."""

from functools import cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from tilebook.backends import Bindable
from tilebook.backends.numba.epilogue.stages import Picked, run_epilogue
from tilebook.backends.numba.intrinsics import (
    INT,
    after,
    emitted,
    loop,
    read,
    scratch,
    words,
)
from tilebook.backends.numba.jit import WORDS, Words, compiled, helper
from tilebook.backends.numba.pool import KERNEL, ROUND_PARTS, count_parts, launcher
from tilebook.backends.numba.records import peek, take
from tilebook.backends.numba.reduction.operations import caller, to_bf16
from tilebook.core import dtypes
from tilebook.lowering.epilogue import Epilogue, Stage, conversion
from tilebook.lowering.rows.matrix import Dim
from tilebook.lowering.rows.transfers import Transfer, paddings
from tilebook.problems import Problem
from tilebook.simd._emit import isa, masked, vec
from tilebook.simd._emit.llvm import F32, I64
from tilebook.simd._emit.vec import Vec

_ENDLESS = 1 << 62
_WALK_TYPES = WORDS, WORDS, INT, INT, INT, INT, INT
_MOVER_TYPES = WORDS, WORDS, WORDS, WORDS, INT, INT, WORDS
_call_walk, _call_mover = caller(*_WALK_TYPES), caller(*_MOVER_TYPES)


class _Head(NamedTuple):
    """Starts a transfer's table. The lists of `_lists` follow, and then the dims of the
    rows and those of the elements. Each list of dims starts with their number."""

    walk: int  # the address of the code that cuts a block into rectangles
    mover: int  # and of the code that moves one
    operands: int
    parameters_at: int  # in the frame
    along: int
    is_plain: int
    rows_at: int  # in words from here
    elements_at: int


class _Dim(NamedTuple):
    """Its strides follow, and then for each bend the period and the jumps."""

    size: int
    bends: int


def table_of(transfer: Transfer, buffers: int, moves: bool = True) -> list[int]:
    """For a call with so many buffers. Unless it `moves`, it only serves `locate`."""
    lists = [max(1 + buffer, 0) for buffer in transfer.buffers]
    lists += *transfer.origins, *transfer.row_strides, *transfer.element_strides
    rows, rows_at = _dim_words(transfer.rows), len(_Head._fields) + len(lists)
    head = _Head(
        walk=_walker().address if moves else 0,
        mover=mover(transfer).address if moves else 0,
        operands=len(transfer.buffers),
        parameters_at=1 + buffers,
        along=transfer.along,
        is_plain=transfer.is_plain,
        rows_at=rows_at,
        elements_at=rows_at + len(rows),
    )
    return [*head, *lists, *rows, *_dim_words(transfer.elements)]


def _dim_words(dims: list[Dim]) -> list[int]:
    found = [len(dims)]
    for size, strides, bends in dims:
        found += *_Dim(size, len(bends)), *strides
        for period, jumps in bends:
            found += period, *jumps
    return found


@helper
def _lists(table: Words) -> tuple[Words, Words, Words, Words]:
    """For each operand: its word of the frame (0 for scratch memory), its origin, its
    stride by row and its stride by element."""
    head, slots = take(_Head, table)
    count = head.operands
    return slots, after(slots, count), after(slots, 2 * count), after(slots, 3 * count)


@helper
def _advance(dims: Words, index: int, operands: int, offsets: Words) -> int:
    """Add each operand's offset of a row, or of an element. Returns how many indices
    from that one on lie at one stride."""
    dim, run = after(dims, 1), 0
    for d in range(dims[0]):
        (size, bends), moves = take(_Dim, dim)
        step = index
        if d + 1 < dims[0]:
            index, step = divmod(index, size)
        left, times = size - step, step
        for bend in range(1 + bends):
            if bend:
                times, within = divmod(step, moves[0])
                left, moves = min(left, moves[0] - within), after(moves, 1)
            for k in range(operands):
                offsets[k] += times * moves[k]
            moves = after(moves, operands)
        dim, run = moves, run if d else left
    return run


@helper
def locate(table: Words, operand: int, row: int, element: int) -> tuple[int, int, int]:
    """The offset of an element of one operand, and the rows and elements from
    there on that lie at one stride."""
    head, offsets = peek(_Head, table), scratch()
    operands, (_, origins, by_row, by_element) = head.operands, _lists(table)
    if head.is_plain:
        offset = origins[operand] + row * by_row[operand]
        offset += element * by_element[operand]
        return offset, _ENDLESS, _ENDLESS
    for k in range(operands):
        offsets[k] = origins[k]
    rows = _advance(after(table, head.rows_at), row, operands, offsets)
    elements = _advance(after(table, head.elements_at), element, operands, offsets)
    return offsets[operand], rows, elements


@helper
def run(
    table: Words, frame: Words, memory: int, row: int, rows: int, first: int, count: int
) -> None:
    """Transfer `count` elements of some rows. `memory` is the thread's scratch."""
    _call_walk(peek(_Head, table).walk, table, frame, memory, row, rows, first, count)


def _walk(
    table: Words, frame: Words, memory: int, row: int, rows: int, first: int, count: int
) -> None:
    head, (slots, origins, by_row, by_element) = peek(_Head, table), _lists(table)
    operands, parameters = head.operands, after(frame, head.parameters_at)
    buffers, offsets, i, j = scratch(), scratch(), 0, 0
    plain = head.is_plain  # then the whole block is one rectangle
    while i < rows and j < count:
        for k in range(operands):
            buffers[k], down, right = memory, i, j
            if slots[k]:
                buffers[k], down, right = frame[slots[k]], plain * row, plain * first
            offsets[k] = origins[k] + down * by_row[k] + right * by_element[k]
        height, width, code = rows - i, count - j, head.mover
        if not plain:
            downs, rights = after(table, head.rows_at), after(table, head.elements_at)
            height = min(height, _advance(downs, row + i, operands, offsets))
            width = min(width, _advance(rights, first + j, operands, offsets))
        by_line, by_lane, lines, lanes = by_element, by_row, width, height
        if head.along:
            by_line, by_lane, lines, lanes = by_row, by_element, height, width
        _call_mover(code, buffers, offsets, by_line, by_lane, lines, lanes, parameters)
        j += width
        if j == count:
            i, j = i + height, 0


@cache
def _walker() -> Any:
    return compiled(_walk, *_WALK_TYPES)


def converter(name: str, dense: bool) -> Any:
    """For `convert`: a mover from a type to f32."""
    epilogue = Epilogue("f32", (name,), conversion(name, "f32") * (name != "f32"))
    return _mover(epilogue, (True, True) if dense else None)


@helper
def convert(
    code: int,
    buffer: int,
    offset: int,
    strides: tuple[int, int],
    to: int,
    lines: int,
    lanes: int,
) -> None:
    """Copy a rectangle, with these strides by line and by lane, to dense memory."""
    buffers, offsets, by_line, by_lane = scratch(), scratch(), scratch(), scratch()
    buffers[0], offsets[0], by_line[0], by_lane[0] = to, 0, lanes, 1
    buffers[1], offsets[1], (by_line[1], by_lane[1]) = buffer, offset, strides
    _call_mover(code, buffers, offsets, by_line, by_lane, lines, lanes, buffers)


def mover(transfer: Transfer) -> Any:
    if transfer.obstacle:
        return _mover(transfer.epilogue, None)
    dense = tuple(map(bool, transfer.lane_strides))
    return _mover(transfer.epilogue, dense, transfer.streams)


@cache
def _mover(
    epilogue: Epilogue,
    dense: tuple[bool, ...] | None,
    streams: bool = False,
) -> Any:
    """`dense` says which operands have a value for each lane, and not one for all.
    Without it, elements move one at a time."""

    @emitted(types.void, *_MOVER_TYPES)
    def move(builder: Any, *arguments: Any) -> None:
        *tables, lines, count, parameters = arguments
        buffers, offsets, by_line, by_lane = (
            [read(builder, table, k) for k in range(len(epilogue.bits))]
            for table in tables
        )
        with loop(builder, lines) as line:
            starts = _stepped(builder, offsets, line, by_line)
            if dense:
                _in_vectors(
                    builder,
                    epilogue,
                    dense,
                    streams,
                    buffers,
                    starts,
                    count,
                    parameters,
                )
            else:
                with loop(builder, count) as lane:
                    places = _stepped(builder, starts, lane, by_lane)
                    _one(builder, epilogue, buffers, places, parameters)

    def move_rectangle(
        buffers: Words,
        offsets: Words,
        by_line: Words,
        by_lane: Words,
        lines: int,
        lanes: int,
        parameters: Words,
    ) -> None:
        move(buffers, offsets, by_line, by_lane, lines, lanes, parameters)

    return compiled(move_rectangle, *_MOVER_TYPES, variant=(epilogue, dense, streams))


def _stepped(builder: Any, offsets: list[Any], steps: Any, strides: list[Any]) -> Any:
    pairs = zip(offsets, strides, strict=True)
    return [builder.add(at, builder.mul(steps, stride)) for at, stride in pairs]


def _one(
    builder: Any, epilogue: Epilogue, buffers: Any, offsets: Any, parameters: Any
) -> None:
    dst, *sources = zip(buffers, offsets, epilogue.bits, strict=True)
    loaded = [vec.load_one(builder, *source) for source in sources]
    zero = vec.zeros(builder, epilogue.bits[0], 1)
    vec.store_one(run_epilogue(loaded, epilogue, parameters) if loaded else zero, *dst)


def _in_vectors(
    builder: Any,
    epilogue: Epilogue,
    dense: tuple[bool, ...],
    streams: bool,
    buffers: Any,
    starts: Any,
    count: Any,
    parameters: Any,
) -> None:
    """One line: whole vectors of the destination, and then a masked one."""
    bits = epilogue.bits
    lanes = 32 * isa.LANES // min(bits[0], 16)
    repeated = {
        k: Picked(vec.load_one(builder, buffers[k], starts[k], bits[k]), [0] * lanes)
        for k in range(len(bits))
        if not dense[k]
    }

    firsts = [
        builder.gep(builder.inttoptr(buffer, ir.IntType(width).as_pointer()), [start])
        for buffer, start, width in zip(buffers, starts, bits, strict=True)
    ]

    def move(lane: Any, left: Any) -> None:
        def place(k: int) -> masked.Place:
            return masked.Place(builder.gep(firsts[k], [lane]), left)

        zeros = [vec.zeros(builder, width, lanes) for width in bits]
        loaded = [
            masked.load(place(k), zeros[k]) if dense[k] else repeated[k]
            for k in range(1, len(bits))
        ]
        result = _results(loaded, epilogue, parameters) if loaded else zeros[0]
        masked.store(place(0), result, cgutils.true_bit if streams else None)

    left = builder.and_(count, I64(lanes - 1))
    whole = builder.sub(count, left)
    with (
        builder.if_then(builder.icmp_signed(">", whole, I64(0))),
        loop(builder, whole, lanes) as lane,
    ):
        move(lane, None)
    with builder.if_then(builder.icmp_signed(">", left, I64(0))):
        move(whole, left)


def _results(loaded: list[Vec], epilogue: Epilogue, parameters: Any) -> Vec:
    if epilogue.stages[-1:] != (Stage("round", "bf16"),):
        return run_epilogue(loaded, epilogue, parameters)
    unrounded = epilogue._replace(dst="f32", stages=epilogue.stages[:-1])
    return to_bf16(run_epilogue(loaded, unrounded, parameters).cast("bitcast", F32))


def launch(
    problem: Problem, kernel: Any, table: list[int], traffic: int, units: int
) -> tuple[Bindable, int]:
    """A kernel that shares out units of work, and the number of parts."""
    parts = min(count_parts(traffic, 1), units)
    rounds = -(-parts // ROUND_PARTS)
    if dtypes.bits(problem.dst.dtype) == 4:
        parts = 1  # two threads could write the halves of one byte
    words = np.array(table, np.int64)
    return launcher(kernel, words, parts, rounds=rounds, scratch=True), parts


@helper
def share(units: int, part: int, parts: int) -> int:
    """The first unit of a part. `units * part` could overflow."""
    return units // parts * part + units % parts * part // parts


class _Padding(NamedTuple):
    """The elements to zero in each row. The transfer's table follows."""

    rows: int
    first: int
    elements: int


def zero_padding(problem: Problem) -> list[Bindable]:
    kernels = []
    for zeros, padding in paddings(problem):
        rows = prod(dim.size for dim in zeros.rows)
        table = [*_Padding(rows, padding.start, len(padding)), *table_of(zeros, 0)]
        kernels.append(launch(problem, _padder(), table, 64 * rows, rows)[0])
    return kernels


def _pad(frame: Words, first: int, stop: int, parts: int, memory: int) -> None:
    padding, table = take(_Padding, words(frame[0]))
    row, end = share(padding.rows, first, parts), share(padding.rows, stop, parts)
    run(table, frame, memory, row, end - row, padding.first, padding.elements)


@cache
def _padder() -> Any:
    return compiled(_pad, *KERNEL)
