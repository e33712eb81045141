"""The implementation `general`: any valid move, one element at a time."""

from functools import cache
from itertools import groupby
from typing import Any

import numpy as np
from numba import types

from tilebook.backends import Kernel
from tilebook.backends.numba import simd
from tilebook.backends.numba.convert import run_epilogue
from tilebook.backends.numba.intrinsics import INT, after, emitted, words
from tilebook.backends.numba.jit import WORDS, Words, compiled, helper
from tilebook.backends.numba.pool import count_parts, in_turn, launcher
from tilebook.core.spec import Spec
from tilebook.lowering.epilogue import Epilogue
from tilebook.lowering.moves import Move
from tilebook.lowering.walk import walk

# The table counts the moves. Each has these words, then its axes, starting with that
# of the innermost wheel. An axis has its own words, its wheels, and the source's digits.
_LENGTH, _BUFFER, _SRC, _DST, _STEPS, _ROW, _PLACE, _STRIDE, _RANK, _AXES = range(10)
_FIRST, _SIZE, _PADDING, _GROUPS, _DIGITS_AT, _AXIS_LENGTH, _WHEELS = range(7)
_COPY, _PAD, _SKIP = range(3)


def general(moves: list[Move], inputs: int, dst: Spec) -> Kernel:
    kernels = []
    by_types = sorted(moves, key=lambda move: move.epilogue)
    for epilogue, alike in groupby(by_types, key=lambda move: move.epilogue):
        records = [_record(move) for move in alike]
        table = np.concatenate([[len(records)], *records], dtype=np.int64)
        # A step takes about as long as copying 64 bytes.
        parts = count_parts(
            64 * sum(record[_STEPS] for record in records), len(records)
        )
        if epilogue.dst_bits == 4 and (len(records) > 1 or not dst.layout._nested):
            parts = 1  # steps far apart may share a byte
        kernels.append(launcher(_kernel(epilogue), table, inputs, parts))
    return in_turn(kernels)


def _record(move: Move) -> list[int]:
    route = walk(move)
    wheels: list[list[int]] = [[] for _ in move.axes]
    period = 1
    for extent, axis, place, stride in reversed(route.wheels):
        wheels[axis] += period, extent, place, stride
        period *= extent
    row = route.wheels[-1]
    record = [0, 2 + move.source, move.src_origin, route.dst, route.steps]
    record += row.extent, row.place, row.stride, len(move.axes)
    for a in sorted(range(len(move.axes)), key=lambda a: a != row.axis):
        axis, digits_at = move.axes[a], _WHEELS + len(wheels[a])
        record += route.first[a] - axis.start, axis.size, axis.padding, axis.groups
        record += digits_at, digits_at + 3 * len(axis.src), *wheels[a]
        record += [word for digit in axis.src for word in digit]
    record[_LENGTH] = len(record)
    return record


@helper
def _source(axis: Words, index: int) -> tuple[int, int]:
    """What to do at an index of one axis, and what that adds to the source's offset."""
    size, groups = axis[_SIZE], axis[_GROUPS]
    if not 0 <= index < size:
        return (_PAD if size <= index < size + axis[_PADDING] else _SKIP), 0
    if groups > 1:
        index = index % groups * (size // groups) + index // groups
    offset, last = 0, axis[_AXIS_LENGTH] - 3
    for at in range(axis[_DIGITS_AT], last, 3):
        index, digit = divmod(index, axis[at + 1])
        offset += digit * axis[at + 2]
    return _COPY, offset + index * axis[last + 2]


@helper
def _locate(record: Words, step: int) -> tuple[int, int, int, int]:
    """The destination's offset at a step, and its index along the row; then what the
    other axes say to do, and the source's offset along them."""
    dst, along, action, src = record[_DST], 0, _COPY, record[_SRC]
    axis = after(record, _AXES)
    for a in range(record[_RANK]):
        index = axis[_FIRST]
        for at in range(_WHEELS, axis[_DIGITS_AT], 4):
            digit = step // axis[at] % axis[at + 1]
            index += digit * axis[at + 2]
            dst += digit * axis[at + 3]
        if a == 0:
            along = index
        else:
            verdict, offset = _source(axis, index)
            action, src = max(action, verdict), src + offset
        axis = after(axis, axis[_AXIS_LENGTH])
    return dst, along, action, src


@helper
def _first_step(record: Words, part: int, parts: int, nibbles: bool) -> int:
    """Where a part begins: never between two steps that write to one byte."""
    step: int = record[_STEPS] * part // parts
    if nibbles and 0 < step < record[_STEPS]:
        step += _locate(record, step)[0] // 2 == _locate(record, step - 1)[0] // 2
    return step


# Each variant of the kernel has its own; see _kernel.
move_one: Any = None
zero_one: Any = None
NIBBLES = False


def move_elements(frame: Words, first: int, stop: int, parts: int) -> None:
    table = words(frame[0])
    record = after(table, 1)
    for _ in range(table[0]):
        source, target = frame[record[_BUFFER]], frame[1]
        step = _first_step(record, first, parts, NIBBLES)
        end = _first_step(record, stop, parts, NIBBLES)
        while step < end:
            dst, along, action, src = _locate(record, step)
            count = min(record[_ROW] - step % record[_ROW], end - step)
            for k in range(count):
                verdict, offset = _source(
                    after(record, _AXES), along + k * record[_PLACE]
                )
                at = dst + k * record[_STRIDE]
                if max(action, verdict) == _COPY:
                    move_one(source, src + offset, target, at)
                elif max(action, verdict) == _PAD:
                    zero_one(target, at)
            step += count
        record = after(record, record[_LENGTH])


@cache
def _kernel(epilogue: Epilogue) -> Any:
    @emitted(types.void, INT, INT, INT, INT)
    def move_one(builder: Any, source: Any, src: Any, target: Any, dst: Any) -> None:
        x = simd.load_one(builder, source, src, epilogue.src_bits)
        simd.store_one(run_epilogue(x, epilogue), target, dst, epilogue.dst_bits)

    @emitted(types.void, INT, INT)
    def zero_one(builder: Any, target: Any, dst: Any) -> None:
        zero = simd.zeros(builder, epilogue.dst_bits, 1)
        simd.store_one(zero, target, dst, epilogue.dst_bits)

    return compiled(
        move_elements,
        WORDS,
        INT,
        INT,
        INT,
        variant=epilogue,
        move_one=move_one,
        zero_one=zero_one,
        NIBBLES=epilogue.dst_bits == 4,
    )
