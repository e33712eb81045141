"""A product as a list of launches: one for each term, and one to zero any padding."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

from tilebook.backends import Facts, Kernel
from tilebook.backends.opencl.backlog import backlog
from tilebook.backends.opencl.buffer import DeviceBuffer
from tilebook.backends.opencl.epilogue.expression import dequantized
from tilebook.backends.opencl.launch import Job, Launch, launcher
from tilebook.backends.opencl.nest.moves import by_walks
from tilebook.backends.opencl.program import Compiled, compiled, read
from tilebook.backends.words import product_in_words
from tilebook.core.layout import Digit, Layout
from tilebook.lowering.epilogue import Epilogue, copy
from tilebook.lowering.nest.loops import Nest
from tilebook.lowering.nest.moves import Axis, Move
from tilebook.lowering.operand import Operand
from tilebook.lowering.product.contraction import (
    Contraction,
    Dim,
    contraction,
    product_epilogue,
)
from tilebook.problems import Problem
from tilebook.problems.product import Product


class Pass(NamedTuple):
    """One term, added to the totals of those before it."""

    form: Contraction  # its depth is that of this term
    epilogue: Epilogue  # without the factors
    outputs: list[Operand]  # the destination and the epilogue's sources
    a: list[Operand]  # and the tables that the sum needs
    b: list[Operand]
    integer: bool
    grouped: bool
    resume: bool

    @property
    def operands(self) -> list[Operand]:
        return [*self.outputs, *self.a, *self.b]

    @property
    def length(self) -> int:
        """The number of products in one sum."""
        form = self.form
        return form.depth.size * prod(dim.taps for dim in (*form.batch, *form.rows))

    @property
    def reaches(self) -> list[int]:
        """How far along K one scale of `a` goes, and one of `b`."""
        depth = self.form.depth
        return [
            (len(side) > 1 and side[1].block[axis or 0]) or depth.size
            for side, axis in ((self.a, depth.a), (self.b, depth.b))
        ]

    def digits(self, dim: Dim) -> list[tuple[Digit, ...]]:
        """Each operand's along a Dim. Any size above 1 lets an axis of 1 broadcast."""
        roles = (self.outputs, dim.dst), (self.a, dim.a), (self.b, dim.b)
        return [x.digits(axis, 2) for operands, axis in roles for x in operands]

    def limit(self, dim: Dim) -> int:
        """The size of `a` along a Dim, past which lies padding."""
        slides = dim.a is not None and dim.b is not None and dim in self.form.rows
        return self.a[0].spec.layout.shape[dim.a or 0] if slides else dim.size

    def program(self, name: str, definitions: str = "", lanes: int = 1) -> Compiled:
        texts = _definitions(self), read("sums"), definitions
        return compiled(name, self._signature, "\n".join(texts), lanes)

    def job(
        self,
        program: Compiled,
        groups: int,
        size: int,
        numbers: list[int],
        words: str,
        sums: int,
    ) -> Job:
        """A work-group of `size` items takes as long as `sums` sums do in a tile."""
        buffers = tuple(x.buffer for x in self.operands)
        launch = Launch(program, self._signature, buffers, size)
        nest = Nest(tuple(x.origin for x in self.operands), ())
        # A plan shows the launch with the most elements: let that be the last.
        elements, products = self.outputs[0].buffer, sums * self.length
        return Job(launch, nest, groups, numbers, elements, words, _facts, products)

    @property
    def _signature(self) -> Epilogue:
        return self.epilogue._replace(sources=tuple(x.type for x in self.operands[1:]))


def _facts(problem: Problem) -> Facts:
    assert isinstance(problem, Product)
    return {"product": product_in_words(contraction(problem))}


def by_terms(problem: Product, job: Callable[[Pass], Job]) -> Kernel:
    shape = problem.dst.layout.shape
    passes = list(_passes(problem)) if prod(shape) else []
    sums, zeros = launcher(map(job, passes)), by_walks(_padding(problem))
    scratch = 4 * prod(shape) * (len(passes) > 1)
    # A vector's products cost about one move.
    work = prod(shape) * sum(x.length for x in passes) // 16

    def run(buffers: Sequence[DeviceBuffer], parameters: Sequence[float]) -> None:
        totals = DeviceBuffer.allocate(scratch) if scratch else buffers[0]  # unused
        backlog.work += work
        sums([*buffers, totals], parameters)  # contraction.SUMS is -1
        zeros(buffers, ())

    return replace(sums, run=run)


def _passes(problem: Product) -> Iterator[Pass]:
    form = contraction(problem)
    epilogue, outputs = product_epilogue(problem, form)
    terms = [t for t in form.terms if t.a.spec.layout.span and t.b.spec.layout.span]
    integer = problem.integer and bool(terms or not problem.grouped)
    grouped = integer and problem.grouped
    if len(terms) > 1:
        dense = replace(outputs[1].spec, layout=Layout(problem.dst.layout.shape))
        outputs[1] = outputs[1]._replace(spec=dense)
    between = Epilogue(outputs[1].type, (outputs[1].type,)), [outputs[1]] * 2
    if not terms:  # only the epilogue is left, however many taps an empty factor has
        rows = tuple(Dim(dim.size, dim.dst, None, None) for dim in form.rows)
        form, terms = form._replace(rows=rows), [form.terms[0]._replace(depth=0)]
    for number, term in enumerate(terms):
        a, b = ([x, *Operand.tables(problem, x.buffer)] for x in (term.a, term.b))
        own = form._replace(depth=form.depth._replace(size=term.depth))
        ending = (epilogue, outputs) if number == len(terms) - 1 else between
        yield Pass(own, *ending, a, b, integer, grouped, resume=number > 0)


def _definitions(term: Pass) -> str:
    """What sums.cl asks for."""
    first_a = len(term.outputs)
    lines = [f"INTEGER_SUMS {term.integer:d}", f"GROUPED {term.grouped:d}"]
    floats: dict[str, dict[Any, str]] = {}  # each side's tables, by role
    for side, operands, first in (
        ("A", term.a, first_a),
        ("B", term.b, first_a + len(term.a)),
    ):
        loads = {
            x.role: f"load_{x.type}(READ({k}))"
            for k, x in enumerate(operands, first - 1)
        }
        floats[side] = {role: f"TO(float, {load})" for role, load in loads.items()}
        factor = dequantized(floats[side][None], floats[side])
        if term.integer:
            whole = (loads[role] for role in (None, "zero_point") if role in loads)
            factor = " - ".join(f"AS(uint, TO(int, {load}))" for load in whole)
        lines += f"FIRST_{side} {first}", f"FACTOR_{side}(READ) ({factor})"

    def times(*entries: str | None) -> str:
        return " * ".join(filter(None, ("v", *entries)))

    a_scale, offset = floats["A"].get("scale"), floats["B"].get("offset")
    lines.append(f"SCALED(v, READ) ({times(a_scale, floats['B'].get('scale'))})")
    lines.append(f"ADDS_OFFSETS {term.grouped and offset is not None:d}")
    lines.append(f"TIMES_OFFSET(v, READ) ({times(a_scale, offset)})")
    # The epilogue's first source is in a register, and the others are in memory.
    lines.append("FINISHED_0(READ, total) AS_SOURCE(total)")
    lines += [f"FINISHED_{k}(READ, total) READ({k})" for k in range(1, first_a - 1)]
    return "\n".join(f"#define {line}" for line in lines)


def _padding(problem: Product) -> Iterator[Move]:
    """For each padded axis, a move of no elements and all of that axis's padding."""
    dst, layout = Operand.of(problem, 0), problem.dst.layout
    sizes = zip(layout.shape, layout.padded_shape, strict=True)
    axes = [
        Axis((dst.digits(axis, size),) * 2, (0, 0), size, padded - size)
        for axis, (size, padded) in enumerate(sizes, -len(layout.shape))
    ]
    for k, axis in enumerate(axes):
        if axis.padding and layout.span:
            axes[k] = axis._replace(starts=(axis.size,) * 2, size=0)
            yield Move((0, 0), (dst.origin,) * 2, tuple(axes), copy(problem.dst.dtype))
            axes[k] = axis._replace(padding=0)  # no corner is written twice
