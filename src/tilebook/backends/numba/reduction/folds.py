"""The two kernels under every reduction. Each folds a piece of memory, `x`, into one
number for each row: `along` where a row's elements are neighbours, and `across` where
the rows are. `statistics` has the functions that they are compiled with."""

from functools import cache
from typing import Any

import numpy as np

from tilebook import simd
from tilebook.backends.numba.intrinsics import INT
from tilebook.backends.numba.jit import WORDS, Words, compiled
from tilebook.backends.numba.reduction.operations import array_at, caller, prefetch
from tilebook.backends.numba.reduction.statistics import Statistic, names
from tilebook.lowering.rows.blocks import RUNNING

F32_LANES = 2 * simd.LANES  # two registers, so that two chains are in flight
FOLD = INT, INT, INT, INT, INT, WORDS  # the types of a fold's arguments
FINISH = INT, INT, INT
call_fold, call_finish = caller(*FOLD), caller(*FINISH)
# A fold's extras: the addresses of the rows' given numbers and of the kept terms, the
# pitch of those, and the bytes from an element to one that will be needed soon.
GIVEN, KEPT, KEPT_PITCH, AHEAD = range(4)

# Each variant of a kernel is compiled with values of its own for these.
term: Any = None
combine: Any = None
fold_lanes: Any = None
finish: Any = None
STORED: Any = None
VALUE: Any = None
REGISTER: Any = None
SOURCE, NOTHING, WIDTH, KEEPS_TERMS, PREFETCHES = "f32", 0, 0, False, False


def along(at: int, rows: int, length: int, pitch: int, to: int, extras: Words) -> None:
    """Each lane has a running sum of its own, and the lanes meet at the row's end."""
    x, results = (
        array_at(STORED, at, (rows, length), pitch),
        array_at(REGISTER, to, (rows,), 0),
    )
    given, ahead = array_at(np.float32, extras[GIVEN], (rows,), 0), extras[AHEAD]
    kept = array_at(REGISTER, extras[KEPT], (rows, length), extras[KEPT_PITCH])
    whole, nothing = length - length % WIDTH, simd.full(WIDTH, NOTHING, REGISTER)
    in_tail = simd.arange(WIDTH, "s32") < length - whole
    for i in range(rows):
        total, number = nothing, given[i]
        for start in range(0, whole, RUNNING * WIDTH):
            running = nothing
            for j in range(start, min(start + RUNNING * WIDTH, whole), WIDTH):
                v = simd.load(x, (i, j), WIDTH)
                terms = term(v.view(SOURCE).astype(VALUE), number)
                running = combine(running, terms)
                if KEEPS_TERMS:
                    simd.store(kept, (i, j), terms)
                if PREFETCHES:
                    prefetch(x, (i, j), v, ahead)
            total = combine(total, running)
        if whole < length:
            v = simd.load(x, (i, whole), WIDTH, count=length - whole)
            terms = term(v.view(SOURCE).astype(VALUE), number)
            total = combine(total, simd.where(in_tail, terms, nothing))
            if KEEPS_TERMS:
                simd.store(kept, (i, whole), terms)
        results[i] = fold_lanes(total)


def across(at: int, length: int, rows: int, pitch: int, to: int, extras: Words) -> None:
    """Each lane is a row of its own, so the lanes never meet."""
    x, results = (
        array_at(STORED, at, (length, rows), pitch),
        array_at(REGISTER, to, (rows,), 0),
    )
    given, ahead = array_at(np.float32, extras[GIVEN], (rows,), 0), extras[AHEAD]
    kept = array_at(REGISTER, extras[KEPT], (length, rows), extras[KEPT_PITCH])
    for j in range(0, rows, WIDTH):
        total, numbers = simd.full(WIDTH, NOTHING, REGISTER), simd.load(given, j, WIDTH)
        for i in range(length):
            v = simd.load(x, (i, j), WIDTH, count=rows - j)
            terms = term(v.view(SOURCE).astype(VALUE), numbers)
            total = combine(total, terms)
            if KEEPS_TERMS:
                simd.store(kept, (i, j), terms)
            if PREFETCHES:
                prefetch(x, (i, j), v, ahead)
        simd.store(results, j, total, count=rows - j)


def _finish_rows(at: int, rows: int, numbers_at: int) -> None:
    results = array_at(REGISTER, at, (rows,), 0)
    numbers = array_at(np.float32, numbers_at, (3,), 0)
    for j in range(0, rows, WIDTH):
        simd.store(results, j, finish(simd.load(results, j, WIDTH), numbers))


def lanes_of(statistic: Statistic) -> int:
    return 4 * F32_LANES // statistic.item


def variant_of(function: Any, arguments: Any, statistic: Statistic, **more: Any) -> Any:
    """A kernel, compiled with the functions and types of a statistic."""
    given = names(statistic) | {"WIDTH": lanes_of(statistic)} | more
    return compiled(function, *arguments, variant=(statistic, RUNNING), **given)


def folder(statistic: Statistic, is_along: bool) -> Any:
    return _folder(statistic._replace(finish=""), is_along)


@cache
def _folder(statistic: Statistic, is_along: bool) -> Any:
    return variant_of(along if is_along else across, FOLD, statistic)


def finisher(statistic: Statistic) -> int:
    """The address of the kernel that finishes it in place, or 0 if none is needed."""
    if statistic.finish and statistic.term != "key":
        statistic = Statistic("f32", "itself", "sum", statistic.finish)
    return _finisher(statistic).address if statistic.finish else 0


@cache
def _finisher(statistic: Statistic) -> Any:
    lanes = lanes_of(statistic) // 2
    return variant_of(_finish_rows, FINISH, statistic, WIDTH=lanes)
