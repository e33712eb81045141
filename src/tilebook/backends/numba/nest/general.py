"""The implementation `general`: any valid move, one element at a time."""

from dataclasses import replace
from functools import cache, partial
from itertools import groupby
from typing import Any

import numpy as np
from numba import types

from tilebook.backends import Account, Bindable
from tilebook.backends.numba.account import account, threads_in_words
from tilebook.backends.numba.epilogue.stages import run_epilogue
from tilebook.backends.numba.intrinsics import after, emitted, read, scratch, words
from tilebook.backends.numba.jit import WORDS, Words, compiled, helper
from tilebook.backends.numba.pool import (
    KERNEL,
    ROUND_PARTS,
    count_parts,
    in_turn,
    launcher,
)
from tilebook.backends.words import epilogue_in_words
from tilebook.core.text import counted
from tilebook.lowering.epilogue import Epilogue
from tilebook.lowering.nest.moves import Move
from tilebook.lowering.nest.tiles import Offsets
from tilebook.lowering.nest.walk import walk
from tilebook.problems import Problem
from tilebook.simd._emit import vec

# The table counts the moves. Each has these words, each operand's buffer and origin,
# and its axes, starting with that of the innermost wheel: the row. An axis has its own
# words, its wheels, and for each source a count of digits, their (extent, stride), its
# start, and whether it is unshuffled.
_LENGTH, _STEPS, _ROW, _PLACE, _STRIDE, _RANK, _PARAMETERS, _OPERANDS, _BUFFERS = range(
    9
)
_AXIS_LENGTH, _FIRST, _SIZE, _PADDING, _GROUPS, _DIGITS, _WHEELS = range(7)
_COPY, _PAD, _SKIP = range(3)


def general(problem: Problem, moves: list[Move]) -> Bindable:
    kernels, explainer, most_steps = [], None, 0
    by_types = sorted(moves, key=lambda move: move.epilogue)
    for epilogue, group in groupby(by_types, key=lambda move: move.epilogue):
        alike = list(group)
        records = [_record(move, 1 + len(problem.specs)) for move in alike]
        table = np.concatenate([[len(records)], *records], dtype=np.int64)
        # A step takes about as long as copying 64 bytes.
        steps = sum(record[_STEPS] for record in records)
        parts = count_parts(64 * steps, len(records))
        rounds = -(-parts // ROUND_PARTS)
        if epilogue.bits[0] == 4 and (
            len(records) > 1 or not problem.dst.layout._nested
        ):
            parts = 1  # steps far apart may share a byte
        kernels.append(launcher(_kernel(epilogue), table, parts, rounds=rounds))
        if steps > most_steps:
            most_steps, explainer = steps, partial(_account, alike[0], steps, parts)
    words = "one element at a time"
    return replace(in_turn(kernels), inner_loop=words, explainer=explainer)


def _account(move: Move, steps: int, parts: int, problem: Problem) -> Account:
    facts = {
        "loops": f"One loop of {counted(steps, 'step')} visits the result in the order "
        "of its memory. A step works out each operand's offset from the index, and "
        "moves one element. It uses no vectors, and takes any layout.",
        "epilogue": epilogue_in_words(problem, move.epilogue, move.buffers),
        "threads": threads_in_words(parts),
    }
    return account(facts, _kernel(move.epilogue))


def general_call(move: Move) -> tuple[Any, Offsets]:
    """A kernel and its table, for a frame that has only this move's operands."""
    table = [1, *_record(move, 1 + len(move.buffers))]
    return _kernel(move.epilogue), np.array(table, np.int64)


def _record(move: Move, parameters: int) -> list[int]:
    route = walk(move)
    wheels: list[list[int]] = [[] for _ in move.axes]
    period = 1
    for wheel in reversed(route.wheels):
        wheels[wheel.axis] += period, wheel.extent, wheel.place, wheel.stride
        period *= wheel.extent
    row = route.wheels[-1]
    record = [0, route.steps, row.extent, row.place, row.stride, len(move.axes)]
    record += parameters, len(move.buffers)
    record += *(1 + buffer for buffer in move.buffers), route.dst, *move.origins[1:]
    for a in sorted(range(len(move.axes)), key=lambda a: a != row.axis):
        axis = move.axes[a]
        part = [0, route.first[a] - axis.start, axis.size, axis.padding, axis.groups]
        part += _WHEELS + len(wheels[a]), *wheels[a]
        for k, digits in enumerate(axis.digits[1:], 1):
            part += len(digits), *(word for digit in digits for word in digit[1:])
            part += axis.starts[k], k in axis.unshuffled
        part[_AXIS_LENGTH] = len(part)
        record += part
    record[_LENGTH] = len(record)
    return record


@helper
def _follow(axis: Words, index: int, operands: int, base: Words, offsets: Words) -> int:
    """What to do at an index of one axis. Each source's offset moves on from `base`."""
    size, groups = axis[_SIZE], axis[_GROUPS]
    if not 0 <= index < size:
        return _PAD if size <= index < size + axis[_PADDING] else _SKIP
    shuffled = index
    if groups > 1:
        shuffled = index % groups * (size // groups) + index // groups
    digits = after(axis, axis[_DIGITS])
    for k in range(1, operands):
        offset, last = base[k], 2 * digits[0]
        rest = digits[last + 1] + (index if digits[last + 2] else shuffled)
        for at in range(1, last - 1, 2):
            rest, digit = divmod(rest, digits[at])
            offset += digit * digits[at + 1]
        offsets[k] = offset + rest * digits[last]
        digits = after(digits, last + 3)
    return _COPY


@helper
def _locate(record: Words, step: int, offsets: Words) -> tuple[int, int]:
    """A step's index along the row, and what the other axes say to do. `offsets` gets
    the destination's offset, and each source's along those other axes."""
    operands, along, action = record[_OPERANDS], 0, _COPY
    for k in range(operands):
        offsets[k] = record[_BUFFERS + operands + k]
    axis = after(record, _BUFFERS + 2 * operands)
    for a in range(record[_RANK]):
        index = axis[_FIRST]
        for at in range(_WHEELS, axis[_DIGITS], 4):
            digit = step // axis[at] % axis[at + 1]
            index += digit * axis[at + 2]
            offsets[0] += digit * axis[at + 3]
        if a == 0:
            along = index
        else:
            action = max(action, _follow(axis, index, operands, offsets, offsets))
        axis = after(axis, axis[_AXIS_LENGTH])
    return along, action


@helper
def _splits_a_byte(record: Words, step: int, offsets: Words) -> bool:
    """Whether this step and the one before it write the two halves of one byte."""
    if not 0 < step < record[_STEPS]:
        return False
    _locate(record, step - 1, offsets)
    byte = offsets[0] // 2
    _locate(record, step, offsets)
    return bool(offsets[0] // 2 == byte)


@cache
def _kernel(epilogue: Epilogue) -> Any:
    @emitted(types.void, WORDS, WORDS, WORDS, types.boolean)
    def move_one(
        builder: Any, buffers: Any, offsets: Any, parameters: Any, pad: Any
    ) -> None:
        dst, *sources = (
            (read(builder, buffers, k), read(builder, offsets, k), bits)
            for k, bits in enumerate(epilogue.bits)
        )
        with builder.if_else(pad) as (padding, element):
            with padding:
                vec.store_one(vec.zeros(builder, epilogue.bits[0], 1), *dst)
            with element:
                loaded = [vec.load_one(builder, *source) for source in sources]
                vec.store_one(run_epilogue(loaded, epilogue, parameters), *dst)

    operands, has_nibbles = len(epilogue.bits), epilogue.bits[0] == 4

    def move_elements(
        frame: Words, first: int, stop: int, parts: int, unused: int
    ) -> None:
        table, buffers, base, offsets = words(frame[0]), scratch(), scratch(), scratch()
        record = after(table, 1)
        for _ in range(table[0]):
            for k in range(operands):
                buffers[k] = frame[record[_BUFFERS + k]]
            row, parameters = (
                after(record, _BUFFERS + 2 * operands),
                after(frame, record[_PARAMETERS]),
            )
            step, end = record[_STEPS] * first // parts, record[_STEPS] * stop // parts
            if has_nibbles:
                step += _splits_a_byte(record, step, base)
                end += _splits_a_byte(record, end, base)
            while step < end:
                along, others = _locate(record, step, base)
                count = min(record[_ROW] - step % record[_ROW], end - step)
                for k in range(count):
                    offsets[0], index = (
                        base[0] + k * record[_STRIDE],
                        along + k * record[_PLACE],
                    )
                    action = max(others, _follow(row, index, operands, base, offsets))
                    if action != _SKIP:
                        move_one(buffers, offsets, parameters, action == _PAD)
                step += count
            record = after(record, record[_LENGTH])

    return compiled(move_elements, *KERNEL, variant=epilogue)
