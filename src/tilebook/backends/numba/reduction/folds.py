"""The two kernels under every reduction. Each folds a piece of memory, `x`, into one
number for each row: `along` where a row's elements are neighbours, and `across` where
the rows are. `statistics` has the functions that they are compiled with."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tilebook import simd
from tilebook.backends.numba.intrinsics import INT
from tilebook.backends.numba.jit import compiled
from tilebook.backends.numba.records import type_of
from tilebook.backends.numba.reduction.operations import array_at, caller, prefetch
from tilebook.backends.numba.reduction.statistics import Parts, Statistic, parts_of
from tilebook.lowering.rows.blocks import RUNNING

F32_LANES = 2 * simd.LANES  # two registers, so that two chains are in flight


class Extras(NamedTuple):
    """What only some folds use."""

    given: int  # the address of the rows' given numbers
    kept: int  # where the terms are kept
    kept_pitch: int
    ahead: int  # the bytes from an element to one that will be needed soon


FOLD = INT, INT, INT, INT, INT, type_of(Extras)  # the types of a fold's arguments
FINISH = INT, INT, INT
call_fold, call_finish = caller(*FOLD), caller(*FINISH)


def along(parts: Parts, width: int) -> Callable[..., None]:
    """Each lane has a running sum of its own, and the lanes meet at the row's end."""
    term, combine, nothing = parts.term, parts.combine, parts.nothing
    stored, source, value, register = parts.types
    keeps_terms, prefetches = parts.keeps_terms, parts.prefetches
    fold_lanes = parts.fold_lanes

    def fold_along(
        at: int, rows: int, length: int, pitch: int, to: int, extras: Extras
    ) -> None:
        x = array_at(stored, at, (rows, length), pitch)
        results = array_at(register, to, (rows,), 0)
        given, ahead = array_at(np.float32, extras.given, (rows,), 0), extras.ahead
        kept = array_at(register, extras.kept, (rows, length), extras.kept_pitch)
        whole, neutral = length - length % width, simd.full(width, nothing, register)
        in_tail = simd.arange(width, "s32") < length - whole
        for i in range(rows):
            total, number = neutral, given[i]
            for start in range(0, whole, RUNNING * width):
                running = neutral
                for j in range(start, min(start + RUNNING * width, whole), width):
                    v = simd.load(x, (i, j), width)
                    terms = term(v.view(source).astype(value), number)
                    running = combine(running, terms)
                    if keeps_terms:
                        simd.store(kept, (i, j), terms)
                    if prefetches:
                        prefetch(x, (i, j), v, ahead)
                total = combine(total, running)
            if whole < length:
                v = simd.load(x, (i, whole), width, count=length - whole)
                terms = term(v.view(source).astype(value), number)
                total = combine(total, simd.where(in_tail, terms, neutral))
                if keeps_terms:
                    simd.store(kept, (i, whole), terms)
            results[i] = fold_lanes(total)

    return fold_along


def across(parts: Parts, width: int) -> Callable[..., None]:
    """Each lane is a row of its own, so the lanes never meet."""
    term, combine, nothing = parts.term, parts.combine, parts.nothing
    stored, source, value, register = parts.types
    keeps_terms, prefetches = parts.keeps_terms, parts.prefetches

    def fold_across(
        at: int, length: int, rows: int, pitch: int, to: int, extras: Extras
    ) -> None:
        x = array_at(stored, at, (length, rows), pitch)
        results = array_at(register, to, (rows,), 0)
        given, ahead = array_at(np.float32, extras.given, (rows,), 0), extras.ahead
        kept = array_at(register, extras.kept, (length, rows), extras.kept_pitch)
        for j in range(0, rows, width):
            total = simd.full(width, nothing, register)
            numbers = simd.load(given, j, width)
            for i in range(length):
                v = simd.load(x, (i, j), width, count=rows - j)
                terms = term(v.view(source).astype(value), numbers)
                total = combine(total, terms)
                if keeps_terms:
                    simd.store(kept, (i, j), terms)
                if prefetches:
                    prefetch(x, (i, j), v, ahead)
            simd.store(results, j, total, count=rows - j)

    return fold_across


def _finishing(parts: Parts, width: int) -> Callable[..., None]:
    finish, register = parts.finish, parts.types.register

    def finish_rows(at: int, rows: int, numbers_at: int) -> None:
        results = array_at(register, at, (rows,), 0)
        numbers = array_at(np.float32, numbers_at, (3,), 0)
        for j in range(0, rows, width):
            simd.store(results, j, finish(simd.load(results, j, width), numbers))

    return finish_rows


def lanes_of(statistic: Statistic) -> int:
    return 4 * F32_LANES // statistic.item


def variant_of(make: Any, arguments: Any, statistic: Statistic, width: int) -> Any:
    """Compile the kernel that `make` builds from the parts of a statistic."""
    kernel = make(parts_of(statistic), width)
    return compiled(kernel, *arguments, variant=(statistic, RUNNING, width))


def folder(statistic: Statistic, is_along: bool) -> Any:
    return _folder(statistic._replace(finish=""), is_along)


@cache
def _folder(statistic: Statistic, is_along: bool) -> Any:
    return variant_of(
        along if is_along else across, FOLD, statistic, lanes_of(statistic)
    )


def finisher(statistic: Statistic) -> int:
    """The address of the kernel that finishes it in place, or 0 if none is needed."""
    if statistic.finish and statistic.term != "key":
        statistic = Statistic("f32", "itself", "sum", statistic.finish)
    return _finisher(statistic).address if statistic.finish else 0


@cache
def _finisher(statistic: Statistic) -> Any:
    lanes = lanes_of(statistic) // 2
    return variant_of(_finishing, FINISH, statistic, lanes)
