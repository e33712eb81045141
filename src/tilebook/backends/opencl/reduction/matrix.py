"""The source as a matrix: a row for each total, with that total's terms."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from math import inf, prod
from typing import NamedTuple

from tilebook.lowering.operand import Operand
from tilebook.lowering.rows.matrix import Dim, Part, digits_of, dims, distance, split
from tilebook.problems.pooling import Window


class Axes(NamedTuple):
    """What becomes of each axis of the source. It has reduced axes or windows."""

    reduced: tuple[int, ...]
    in_result: Mapping[int, int]  # the result's axis, for those that it has
    windows: Mapping[int, Window] = {}
    counts_padding: bool = False  # whether a window's mean does
    # Of kept axes, the steps that make one row. They are whole parts of a `split`.
    groups: Mapping[int, int] = {}


class Slide(NamedTuple):
    window: Window
    outputs: Dim  # in which only the result and the epilogue's sources move


class Matrix(NamedTuple):
    """Dims are innermost first, by the source's strides."""

    rows: list[Dim]  # along the axes that are simply kept
    terms: list[Dim]
    slides: list[Slide]  # none, or one for each of `terms`
    source: int  # which operand it is

    def distance(self, dim: Dim) -> float:
        return abs(dim.strides[self.source]) or inf

    @property
    def row_count(self) -> int:
        return prod(x.size for x in chain(self.rows, (x.outputs for x in self.slides)))

    @property
    def extents(self) -> list[int]:
        """The most terms that a row has along each Dim."""
        if self.slides:
            return [min(x.window.taps, x.window.size) for x in self.slides]
        return [dim.size for dim in self.terms]

    @property
    def length(self) -> int:
        return prod(self.extents)

    @property
    def run(self) -> int:
        """How many terms of a row go by at one stride."""
        return min(self.terms[0].run, self.extents[0])


def matrix(axes: Axes, outputs: Sequence[Operand], inputs: Sequence[Operand]) -> Matrix:
    """`outputs` go by the result's index, and `inputs` by the source's."""
    result, shape = outputs[0].spec.layout.shape, inputs[0].spec.layout.shape
    source, operands = len(outputs), len(outputs) + len(inputs)
    of_result, of_source, digits = {}, {}, {}
    for a in range(len(shape)):
        written = digits_of(outputs, axes.in_result.get(a), result)
        read = digits_of(inputs, a if prod(shape) else None, shape)
        digits[a] = written + read
        of_result[a] = written + digits_of(inputs, None, shape)
        of_source[a] = digits_of(outputs, None, result) + read

    def in_order(parts: Iterable[Part]) -> list[Part]:
        return sorted(parts, key=lambda part: distance(part, digits[part.axis][source]))

    def is_of_terms(part: Part) -> bool:
        return part.axis in axes.reduced or part.place < axes.groups.get(part.axis, 1)

    parts = in_order(
        part
        for a, size in enumerate(shape)
        if a not in axes.windows
        for part in split(a, size, digits[a]) or [Part(a, size)]
    )
    rows = dims([x for x in parts if not is_of_terms(x)], digits, operands)
    if not axes.windows:
        of_terms = list(filter(is_of_terms, parts))
        return Matrix(rows, dims(of_terms, digits, operands), [], source)
    terms, slides = [], []
    for part in in_order(Part(a, shape[a]) for a in axes.windows):
        window = axes.windows[part.axis]
        terms += dims([part], of_source, operands)
        (places,) = dims([part._replace(size=window.outputs)], of_result, operands)
        slides.append(Slide(window, places))
    return Matrix(rows, terms, slides, source)


def table(matrix: Matrix, counts_padding: bool, with_lead: bool) -> list[int]:
    """The Matrix of matrix.cl, and all that follows it. Unless it is `with_lead`, a
    work-item takes a single row, and the lead is a Dim of one step."""
    lead, *rows = matrix.rows
    if not with_lead:
        lead, rows = Dim(1, (0,) * len(lead.strides)), matrix.rows
    # Neighbouring rows get neighbouring numbers, so that a GPU's reads coalesce.
    near = sum(matrix.distance(x) < matrix.distance(matrix.terms[0]) for x in rows)
    rows = [*rows[:near], *(x.outputs for x in matrix.slides), *rows[near:]]
    numbers = [len(rows), len(matrix.terms), len(matrix.slides), near]
    numbers += matrix.length, counts_padding
    for slide in matrix.slides:
        x = slide.window
        numbers += x.taps, x.stride, x.dilation, x.before, x.after
    bends: list[list[int]] = []
    for dim in (lead, *rows, *matrix.terms):
        numbers += dim.size, dim.run, len(bends), len(dim.bends), *dim.strides
        bends += [[bend.period, *bend.jumps] for bend in dim.bends]
    return [*numbers, *chain(*bends)]
