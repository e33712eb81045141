"""Matmul, brgemm and conv in one form:

    dst[batch, row, column] = the sum, over terms, taps and k, of
        a[batch, row * stride + tap * dilation - before, k] * b[batch, tap, k, column]

A matmul is a convolution with one tap. A strided batch of blocks is a filter as long as
its input, which leaves one row. An index outside `a` is padding, and adds nothing.
"""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from tilebook.core.dtypes import BY_NAME
from tilebook.core.layout import Layout
from tilebook.core.spec import Spec
from tilebook.lowering.epilogue import Assembly, Epilogue, Stage
from tilebook.lowering.operand import Operand
from tilebook.problems.brgemm import Brgemm
from tilebook.problems.conv import Conv
from tilebook.problems.product import Product

SUMS = -1  # in place of a buffer: the epilogue's first source is the sum itself
_INTEGER_SUMS = Operand(SUMS, Spec(Layout(()), BY_NAME["s32"]), SUMS)
_FLOAT_SUMS = Operand(SUMS, Spec(Layout(()), BY_NAME["f32"]), SUMS)


class Dim(NamedTuple):
    """An index, and its axis in each tensor: counted from -1, or None if there is none.
    For a row, `b` is the axis of its taps."""

    size: int
    dst: int | None
    a: int | None
    b: int | None
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0


class Term(NamedTuple):
    a: Operand
    b: Operand
    depth: int


class Contraction(NamedTuple):
    """With several groups, the column g * columns.size + n reads the k of `b` and the
    g * depth + k of `a`."""

    batch: tuple[Dim, ...]  # along which b changes
    rows: tuple[Dim, ...]
    columns: Dim  # of one group
    depth: Dim  # its size is that of the deepest term
    groups: int
    terms: tuple[Term, ...]


def contraction(problem: Product) -> Contraction:
    if isinstance(problem, Conv):
        return _of_conv(problem)
    terms = tuple(
        Term(a, Operand.of(problem, 1 + problem.terms + k), a.spec.layout.shape[-1])
        for k in range(problem.terms)
        for a in [Operand.of(problem, 1 + k)]
    )
    a, b = (x.spec.layout.shape for x in terms[0][:2])
    shape, has_rows, has_columns = problem.dst.layout.shape, len(a) > 1, len(b) > 1
    columns = Dim(b[-1], -1, None, -1) if has_columns else Dim(1, None, None, None)
    depth = Dim(max(term.depth for term in terms), None, -1, -1 - has_columns)
    rows = [Dim(a[-2], -1 - has_columns, -2, None)] if has_rows else []
    batch: list[Dim] = []
    if isinstance(problem, Brgemm) and len(a) == 3:
        rows.insert(0, Dim(1, None, -3, -3, taps=a[0]))
    for k in range(len(shape) - has_rows - has_columns):
        axis, dst = -3 - k, -1 - has_rows - has_columns - k
        if len(b) >= -axis and b[axis] != 1:
            batch.insert(0, Dim(shape[dst], dst, axis, axis))
        elif shape[dst] != 1:  # one b serves them all, so these are more rows
            rows.insert(0, Dim(shape[dst], dst, axis, None))
    return Contraction(tuple(batch), tuple(rows), columns, depth, 1, terms)


def _of_conv(problem: Conv) -> Contraction:
    shape, weights = problem.dst.layout.shape, problem.srcs[1].layout.shape
    rank = len(shape)
    rows = [Dim(shape[0], -rank, -rank, None)]
    for axis, (stride, dilation, before, _) in enumerate(problem.slides, 2 - rank):
        slide = weights[axis], stride, dilation, before
        rows.append(Dim(shape[axis], axis, axis, axis, *slide))
    columns = Dim(shape[1] // problem.groups, 1 - rank, None, -rank)
    depth = Dim(weights[1], None, 1 - rank, 1 - rank)
    term = Term(Operand.of(problem, 1), Operand.of(problem, 2), weights[1])
    return Contraction((), tuple(rows), columns, depth, problem.groups, (term,))


def product_epilogue(
    problem: Product, form: Contraction
) -> tuple[Epilogue, list[Operand]]:
    """From a finished sum to the destination. All operands go by the result's index.

    The sum is s32 for an integer product, whose scales are applied here. It is f32 for
    a float product and for a grouped one, and then any scales are in it already.
    """
    whole = problem.integer and not problem.grouped
    sums = _INTEGER_SUMS if whole else _FLOAT_SUMS
    line = Assembly(problem, Operand.of(problem, 0), sums)
    inputs, early = count(1 + 2 * problem.terms), 0
    if isinstance(problem, Brgemm):
        early = problem.unscaled_steps
        if problem.exact_c:
            c = line.source(Operand.of(problem, next(inputs)))
            line.stages.append(Stage("wrapping", "add", c))
            line.parameters += 1
        else:
            line.run(problem.chain[:early], inputs)
    for scale in _scales(problem, form) if whole else ():
        line.apply("mul", scale)
    line.run(problem.chain[early:], inputs)
    line.quantize()
    return line.finish(), line.operands


def _scales(problem: Product, form: Contraction) -> Iterator[Operand]:
    """Those of a and of b, each with its axes laid along the result's."""
    term = max(form.terms, key=lambda term: term.depth)
    of_a = {dim.dst: dim.a for dim in (*form.batch, *form.rows)}
    of_b = {dim.dst: dim.b for dim in (*form.batch, form.columns)}
    for factor, axes in ((term.a, of_a), (term.b, of_b)):
        for scale in Operand.tables(problem, factor.buffer)[:1]:
            if scale.spec.layout.span:
                rank = len(problem.dst.layout.shape)
                along = tuple(axes.get(axis) for axis in range(-rank, 0))
                yield scale._replace(axes=along)
