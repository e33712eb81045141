"""The general path of an integer product whose b has offsets, written plainly.

Reorders widen each factor and each table to a row-major copy of s32 or f32, a *grid*.
One kernel subtracts the zero points from the copies, a second adds one term's product
to the totals, and a last reorder runs the chain on those.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilebook.backends import Account, Bindable, Kernel
from tilebook.backends.copies import first_taker
from tilebook.backends.numba import reorder
from tilebook.backends.numba.account import account
from tilebook.backends.numba.intrinsics import after, words
from tilebook.backends.numba.jit import Words, compiled, helper
from tilebook.backends.numba.pool import KERNEL, count_parts, launcher
from tilebook.backends.numba.reduction.operations import array_at
from tilebook.backends.words import product_in_words
from tilebook.core.dtypes import BY_NAME
from tilebook.core.layout import Layout, Shape
from tilebook.core.spec import Spec
from tilebook.core.storage import HostBuffer
from tilebook.lowering.operand import Operand
from tilebook.lowering.product.contraction import contraction
from tilebook.problems import Problem
from tilebook.problems.product import Product, group_starts
from tilebook.problems.reorder import Reorder

WIDTH = 256  # columns that are summed together
# A kernel's table starts with these sizes. Each of its grids follows: how many rows and
# columns share an element, the pitch, and where each matrix starts.
MATRICES, ROWS, COLUMNS, STRETCHES, HAS_OFFSETS, GRIDS = range(6)
ROW_GROUP, COLUMN_GROUP, PITCH, STARTS = range(4)
TOTALS, A, A_SCALE, B, B_SCALE, B_OFFSET = range(6)  # the grids of `_add_term`
NUMBERS, ZERO_POINTS = range(2)  # and those of `_centre`
WHOLE_AXIS = 2**62


@helper
def _line(frame: Words, which: int, matrix: int, row: int) -> tuple[int, int]:
    """The address of a row of a grid, and how many columns share each element."""
    table = words(frame[0])
    grid = after(table, GRIDS + which * (STARTS + table[MATRICES]))
    at = grid[STARTS + matrix] + row // grid[ROW_GROUP] * grid[PITCH]
    return frame[1 + which] + 4 * at, grid[COLUMN_GROUP]


@helper
def _integer(line: tuple[int, int], column: int) -> Any:
    return array_at(np.int32, line[0] + 4 * (column // line[1]), (1,), 0)[0]


@helper
def _float(line: tuple[int, int], column: int) -> Any:
    return array_at(np.float32, line[0] + 4 * (column // line[1]), (1,), 0)[0]


def _centre(frame: Words, first: int, stop: int, parts: int, scratch: int) -> None:
    """Subtract the zero points from a factor's copy, in place."""
    table = words(frame[0])
    rows, columns = table[ROWS], table[COLUMNS]
    lines = table[MATRICES] * rows
    for line in range(lines * first // parts, lines * stop // parts):
        matrix, row = divmod(line, rows)
        x = array_at(np.int32, _line(frame, NUMBERS, matrix, row)[0], (columns,), 0)
        zero_points = _line(frame, ZERO_POINTS, matrix, row)
        for j in range(columns):
            x[j] -= _integer(zero_points, j)


def _add_term(frame: Words, first: int, stop: int, parts: int, scratch: int) -> None:
    table = words(frame[0])
    edges = after(table, GRIDS + (1 + B_OFFSET) * (STARTS + table[MATRICES]))
    across = -(-table[COLUMNS] // WIDTH)
    pieces = table[ROWS] * across
    for piece in range(pieces * first // parts, pieces * stop // parts):
        row, left = piece // across, piece % across * WIDTH
        width = min(WIDTH, table[COLUMNS] - left)
        sums = array_at(np.int32, scratch, (width,), 0)
        for matrix in range(table[MATRICES]):
            at = _line(frame, TOTALS, matrix, row)[0] + 4 * left
            totals = array_at(np.float32, at, (width,), 0)
            a = _line(frame, A, matrix, row)
            for stretch in range(table[STRETCHES]):
                start, sum_of_a = edges[stretch], 0
                for j in range(width):
                    sums[j] = 0
                for k in range(start, edges[stretch + 1]):
                    factor, at = _integer(a, k), _line(frame, B, matrix, k)[0]
                    b = array_at(np.int32, at + 4 * left, (width,), 0)
                    sum_of_a += factor
                    for j in range(width):
                        sums[j] += factor * b[j]
                a_scale = _float(_line(frame, A_SCALE, matrix, row), start)
                scales = _line(frame, B_SCALE, matrix, start)
                offsets = _line(frame, B_OFFSET, matrix, start)
                weight = np.float32(np.int32(sum_of_a)) * a_scale
                for j in range(width):
                    totals[j] += (
                        np.float32(sums[j]) * a_scale * _float(scales, left + j)
                    )
                    if table[HAS_OFFSETS]:
                        totals[j] += weight * _float(offsets, left + j)


@cache
def _kernel(function: Callable[..., None]) -> Any:
    return compiled(function, *KERNEL)


class Copy(NamedTuple):
    """A factor or one of its tables, seen as matrices."""

    buffer: int  # that it is made from
    shape: Shape
    block: tuple[int, ...]
    reorder: Kernel

    def made(self, buffers: Sequence[HostBuffer]) -> HostBuffer:
        copy = HostBuffer.allocate(4 * prod(self.shape))
        self.reorder([copy, buffers[self.buffer]], ())
        return copy


def _copy(x: Operand, new_axis: int) -> Copy:
    """`new_axis` makes a matrix of a vector."""
    shape = list(x.spec.layout.shape)
    block = [group or WHOLE_AXIS for group in x.block or [1] * len(shape)]
    dtype = BY_NAME["f32" if x.role in ("scale", "offset") else "s32"]
    widen = Reorder((replace(x.spec, scaling=None),), Spec(Layout(shape), dtype))
    if len(shape) == 1:
        shape.insert(new_axis, 1)
        block.insert(new_axis, 1)
    kernel = first_taker(reorder.IMPLEMENTATIONS, widen)
    return Copy(x.buffer, tuple(shape), tuple(block), kernel)


def _grid(shape: Shape, block: Sequence[int], batch: Shape) -> NDArray[np.int64]:
    starts, stride = np.zeros(batch, np.int64), prod(shape[-2:])
    for axis in range(-1, 1 - len(shape), -1):  # of the batch, which may broadcast
        index = np.arange(batch[axis]) // block[axis - 2] % shape[axis - 2]
        starts += stride * index.reshape(-1, *[1] * (-1 - axis))
        stride *= shape[axis - 2]
    return np.append([*block[-2:], shape[-1]], starts)


def _launch(function: Any, pieces: Sequence[Any], work: int) -> Bindable:
    table = np.concatenate(pieces, dtype=np.int64)
    return launcher(_kernel(function), table, count_parts(4 * work, 1), scratch=True)


class Factor(NamedTuple):
    copies: dict[Any, Copy]  # by role; the stored numbers have none
    centre: Bindable | None

    def made(self, buffers: Sequence[HostBuffer]) -> dict[Any, HostBuffer]:
        made = {role: copy.made(buffers) for role, copy in self.copies.items()}
        if self.centre:
            self.centre([made[None], made["zero_point"]], ())
        return made

    def grid(self, role: str | None, batch: Shape) -> NDArray[np.int64]:
        if role not in self.copies:
            return _grid((1, 1), (WHOLE_AXIS,) * 2, batch)
        return _grid(self.copies[role].shape, self.copies[role].block, batch)


def _factor(problem: Product, x: Operand, new_axis: int) -> Factor:
    operands = x, *Operand.tables(problem, x.buffer)
    factor = Factor({each.role: _copy(each, new_axis) for each in operands}, None)
    if "zero_point" not in factor.copies:
        return factor
    shape = factor.copies[None].shape
    sizes = [prod(shape[:-2]), *shape[-2:], 0, 0]
    grids = [factor.grid(role, shape[:-2]) for role in (None, "zero_point")]
    return factor._replace(centre=_launch(_centre, [sizes, *grids], prod(shape)))


class Term(NamedTuple):
    a: Factor
    b: Factor
    add: Bindable


def _term(problem: Product, left: Operand, right: Operand, depth: int) -> Term:
    a, b = _factor(problem, left, 0), _factor(problem, right, 1)
    a_shape, b_shape = a.copies[None].shape, b.copies[None].shape
    batch = np.broadcast_shapes(a_shape[:-2], b_shape[:-2])
    # Each matrix of a matmul has totals of its own, and those of a brgemm share theirs.
    shape = (*batch * (problem.primitive == "matmul"), a_shape[-2], b_shape[-1])
    starts = group_starts(left.spec, right.spec)
    pieces = [
        [prod(batch), *shape[-2:], len(starts), right.spec.has_offset],
        _grid(shape, (1,) * len(shape), batch),
        *(a.grid(role, batch) for role in (None, "scale")),
        *(b.grid(role, batch) for role in (None, "scale", "offset")),
        [*starts, depth],
    ]
    return Term(a, b, _launch(_add_term, pieces, prod((*batch, *shape[-2:], depth))))


@dataclass(frozen=True)
class OffsetSums:
    """A Kernel. Each call has copies of its own, so threads may share it."""

    problem: Product
    terms: list[Term]
    finish: Kernel  # from the totals, through the chain, to the result
    inner_loop: str = f"one row of a times up to {WIDTH} columns of b, in s32"

    def __call__(self, buffers: Sequence[HostBuffer], numbers: Sequence[float]) -> None:
        problem = self.problem
        # Adding to -0 changes nothing, not even a sign. An empty sum is +0.
        totals = _filled(prod(problem.dst.layout.shape), -0.0 if self.terms else 0.0)
        one = _filled(1, 1.0)  # in place of a table that is missing
        for term in self.terms:
            a, b = term.a.made(buffers), term.b.made(buffers)
            tables = b.get("scale", one), b.get("offset", one)
            term.add([totals, a[None], a.get("scale", one), b[None], *tables], ())
        first, rest = problem.first_table, 1 + len(problem.factors)
        operands = buffers[0], totals, *buffers[rest : first[0]]
        own_tables, other_tables = buffers[first[0] : first[1]], buffers[first[rest] :]
        self.finish([*operands, *own_tables, *other_tables], numbers)

    def explainer(self, problem: Problem) -> Account:
        facts = {
            "product": product_in_words(contraction(self.problem)),
            "reorders": "Each call widens both factors to whole copies in s32.",
            "offsets": "Each stretch of K adds the sum of a, times b's offset.",
        }
        return account(facts, _kernel(_add_term))


def _filled(count: int, value: float) -> HostBuffer:
    buffer = HostBuffer.allocate(4 * count)
    np.asarray(buffer).view(np.float32)[:] = value
    return buffer


def offset_sums(problem: Product) -> OffsetSums:
    terms = [
        _term(problem, *term)
        for term in contraction(problem).terms
        if term.a.spec.layout.span and term.b.spec.layout.span
    ]
    totals = Spec(Layout(problem.dst.layout.shape), BY_NAME["f32"])
    srcs = totals, *problem.srcs[len(problem.factors) :]
    finish = Reorder(srcs, problem.dst, chain=problem.chain, in_place=problem.in_place)
    return OffsetSums(problem, terms, first_taker(reorder.IMPLEMENTATIONS, finish))
