"""The implementation `general`: any valid move, one element at a time."""

from dataclasses import replace
from functools import cache, partial
from itertools import groupby
from typing import Any, NamedTuple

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
from tilebook.backends.numba.records import take
from tilebook.backends.words import epilogue_in_words
from tilebook.core.text import counted
from tilebook.lowering.epilogue import Epilogue
from tilebook.lowering.nest.moves import Axis, Move
from tilebook.lowering.nest.walk import walk
from tilebook.problems import Problem
from tilebook.simd._emit import vec

_COPY, _PAD, _SKIP = range(3)


class _Head(NamedTuple):
    """The table counts the moves, and each starts with this record. Each operand's
    buffer follows, then each one's origin, and then the axes. The first axis is that
    of the innermost wheel, one turn of which is a row."""

    words: int  # from here to the next move
    steps: int
    row_extent: int
    row_place: int
    row_stride: int
    axes: int
    parameters_at: int  # in the frame
    operands: int


class _Axis(NamedTuple):
    """Its wheels follow, and then a `_Source` for each source."""

    words: int  # from here to the next axis
    first: int
    size: int
    padding: int
    groups: int
    wheels: int


class _Wheel(NamedTuple):
    period: int  # the steps for which it stands still
    extent: int
    place: int
    stride: int


class _Source(NamedTuple):
    """One source along one axis. Its digits follow, the lowest first."""

    start: int
    is_unshuffled: int
    digits: int


class _Digit(NamedTuple):
    extent: int
    stride: int


_WHEEL_WORDS = len(_Wheel._fields)


def general(problem: Problem, moves: list[Move]) -> Bindable:
    kernels, explainer, most_steps = [], None, 0
    by_types = sorted(moves, key=lambda move: move.epilogue)
    for epilogue, group in groupby(by_types, key=lambda move: move.epilogue):
        alike = list(group)
        records = [_record(move, 1 + len(problem.specs)) for move in alike]
        table = np.concatenate([[len(records)], *records], dtype=np.int64)
        # A step takes about as long as copying 64 bytes.
        steps = sum(walk(move).steps for move in alike)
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


def _record(move: Move, parameters: int) -> list[int]:
    route = walk(move)
    wheels: list[list[_Wheel]] = [[] for _ in move.axes]
    period = 1
    for wheel in reversed(route.wheels):
        wheels[wheel.axis].append(
            _Wheel(period, wheel.extent, wheel.place, wheel.stride)
        )
        period *= wheel.extent
    row = route.wheels[-1]
    body = [*(1 + buffer for buffer in move.buffers), route.dst, *move.origins[1:]]
    for a in sorted(range(len(move.axes)), key=lambda a: a != row.axis):
        body += _axis_record(move.axes[a], route.first[a], wheels[a])
    head = _Head(
        words=len(_Head._fields) + len(body),
        steps=route.steps,
        row_extent=row.extent,
        row_place=row.place,
        row_stride=row.stride,
        axes=len(move.axes),
        parameters_at=parameters,
        operands=len(move.buffers),
    )
    return [*head, *body]


def _axis_record(axis: Axis, first: int, wheels: list[_Wheel]) -> list[int]:
    body = [word for wheel in wheels for word in wheel]
    for k, digits in enumerate(axis.digits[1:], 1):
        body += _Source(axis.starts[k], k in axis.unshuffled, len(digits))
        body += (word for x in digits for word in _Digit(x.extent, x.stride))
    head = _Axis(
        words=len(_Axis._fields) + len(body),
        first=first - axis.start,
        size=axis.size,
        padding=axis.padding,
        groups=axis.groups,
        wheels=len(wheels),
    )
    return [*head, *body]


@helper
def _follow(
    table: Words, index: int, operands: int, base: Words, offsets: Words
) -> int:
    """What to do at an index of one axis. Each source's offset moves on from `base`."""
    axis, wheels = take(_Axis, table)
    if not 0 <= index < axis.size:
        return _PAD if axis.size <= index < axis.size + axis.padding else _SKIP
    shuffled = index
    if axis.groups > 1:
        shuffled = (
            index % axis.groups * (axis.size // axis.groups) + index // axis.groups
        )
    rest = after(wheels, axis.wheels * _WHEEL_WORDS)
    for k in range(1, operands):
        source, rest = take(_Source, rest)
        offset = base[k]
        left = source.start + (index if source.is_unshuffled else shuffled)
        for _ in range(source.digits - 1):
            digit, rest = take(_Digit, rest)
            left, value = divmod(left, digit.extent)
            offset += value * digit.stride
        highest, rest = take(_Digit, rest)  # it needs no division
        offsets[k] = offset + left * highest.stride
    return _COPY


@helper
def _locate(move: Words, step: int, offsets: Words) -> tuple[int, int]:
    """A step's index along the row, and what the other axes say to do. `offsets` gets
    the destination's offset, and each source's along those other axes."""
    head, buffers = take(_Head, move)
    origins, along, action = after(buffers, head.operands), 0, _COPY
    for k in range(head.operands):
        offsets[k] = origins[k]
    table = after(origins, head.operands)
    for a in range(head.axes):
        axis, rest = take(_Axis, table)
        index = axis.first
        for _ in range(axis.wheels):
            wheel, rest = take(_Wheel, rest)
            digit = step // wheel.period % wheel.extent
            index += digit * wheel.place
            offsets[0] += digit * wheel.stride
        if a == 0:
            along = index
        else:
            action = max(action, _follow(table, index, head.operands, offsets, offsets))
        table = after(table, axis.words)
    return along, action


@helper
def _splits_a_byte(move: Words, step: int, offsets: Words) -> bool:
    """Whether this step and the one before it write the two halves of one byte."""
    head, _ = take(_Head, move)
    if not 0 < step < head.steps:
        return False
    _locate(move, step - 1, offsets)
    byte = offsets[0] // 2
    _locate(move, step, offsets)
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
        move = after(table, 1)
        for _ in range(table[0]):
            head, buffers_at = take(_Head, move)
            for k in range(operands):
                buffers[k] = frame[buffers_at[k]]
            row = after(buffers_at, 2 * operands)
            parameters = after(frame, head.parameters_at)
            step, end = head.steps * first // parts, head.steps * stop // parts
            if has_nibbles:
                step += _splits_a_byte(move, step, base)
                end += _splits_a_byte(move, end, base)
            while step < end:
                along, others = _locate(move, step, base)
                count = min(head.row_extent - step % head.row_extent, end - step)
                for k in range(count):
                    offsets[0] = base[0] + k * head.row_stride
                    index = along + k * head.row_place
                    action = max(others, _follow(row, index, operands, base, offsets))
                    if action != _SKIP:
                        move_one(buffers, offsets, parameters, action == _PAD)
                step += count
            move = after(move, head.words)

    return compiled(move_elements, *KERNEL, variant=epilogue)
