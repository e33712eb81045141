"""From a formula and its axes to a program, and to that program's launches."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from math import prod

import numpy as np

from tilebook.backends import Facts
from tilebook.backends.opencl import launch
from tilebook.backends.opencl.buffer import DeviceBuffer
from tilebook.backends.opencl.device import kernel_shape
from tilebook.backends.opencl.epilogue.expression import dequantized
from tilebook.backends.opencl.launch import DeviceKernel, Job, Launch, launcher
from tilebook.backends.opencl.nest import moves
from tilebook.backends.opencl.nest.vectors import LANES
from tilebook.backends.opencl.program import Compiled, compiled, read
from tilebook.backends.opencl.reduction.formula import Formula
from tilebook.backends.opencl.reduction.matrix import Axes, Matrix, matrix, table
from tilebook.backends.opencl.reduction.shares import (
    HELD,
    Shares,
    for_a_cpu,
    for_a_gpu,
)
from tilebook.core import dtypes
from tilebook.core.layout import Layout
from tilebook.core.spec import Spec
from tilebook.core.text import counted
from tilebook.lowering.epilogue import Assembly, Epilogue, copy
from tilebook.lowering.nest.loops import Nest, padding_nests
from tilebook.lowering.nest.moves import Axis, Move
from tilebook.lowering.operand import Operand
from tilebook.problems import Problem

SCRATCH = -1  # the buffer for the slices' totals, which follows those of the call
ALL_PHASES = -1  # as in rows.cl
TERM_COST = 32  # a guess at how many of a tile's products take as long as one term


def by_rows(
    problem: Problem, formula: Formula, axes: Axes, dst: Operand | None = None
) -> DeviceKernel:
    """The results go to `dst`, if that is not the problem's own."""
    if not prod(problem.dst.layout.shape):
        return launcher([])
    epilogue, outputs = _epilogue(problem, formula, dst or Operand.of(problem, 0))
    inputs = [Operand.of(problem, 1), *Operand.tables(problem, 1)]
    operands, form = [*outputs, *inputs], matrix(axes, outputs, inputs)
    signature = epilogue._replace(sources=tuple(x.type for x in operands[1:]))
    halves, on_cpu = epilogue.bits[0] == 4, kernel_shape() == "cpu"
    elements = form.row_count * max(form.length, 1)
    lanes = LANES if on_cpu and elements >= moves.MIN_TILED and not halves else 1

    lines = [*formula.definitions(), *_reads(operands, form.source, formula.integer)]
    if on_cpu:
        shares, size = for_a_cpu(form, lanes), 1
        program = _program(signature, lines, lanes, held=HELD, along=shares.along)
    else:
        program = _program(signature, lines, max_team=launch.GROUP_SIZE)
        size = 1 << launch.group_size(program).bit_length() - 1
        shares = for_a_gpu(form, size)

    # A result of four bits takes two launches, and the first must not change the
    # statistics that the second finds.
    phased = shares.slices > 1 or (halves and problem.in_place)
    last = len(formula.statistics)
    constants = np.array([formula.eps, formula.p], np.float32).view(np.int32).tolist()
    teams, tables = size // shares.team, table(form, axes.counts_padding, on_cpu)
    terms = teams * shares.height * form.length // shares.slices

    def job(phase: int) -> Job:
        buffers = tuple(x.buffer for x in operands)
        slices = 1 if phase == last and not formula.element else shares.slices
        return Job(
            Launch(program, signature, buffers, size, whole_bytes=0 <= phase < last),
            Nest(tuple(x.origin for x in operands), ()),
            -(-shares.blocks // teams) * slices,
            [*shares, phase, *constants, *tables],
            elements,
            _inner_loop(shares, lanes),
            partial(_facts, formula, form, shares),
            TERM_COST * terms * (last + 1),
        )

    phases = [launcher([job(k)]) for k in (range(last + 1) if phased else [ALL_PHASES])]
    zeros = launcher(_padding_jobs(problem))
    held = shares.height if shares.along else -(-shares.height // lanes)
    scratch = 4 * lanes * held * shares.blocks * shares.slices * last

    def run(buffers: Sequence[DeviceBuffer], parameters: Sequence[float]) -> None:
        totals = DeviceBuffer.allocate(scratch) if phased else buffers[0]  # unused
        for phase in phases:
            phase([*buffers, totals], parameters)
        zeros(buffers, ())

    return replace(phases[0], run=run)


def _program(
    signature: Epilogue,
    lines: list[str],
    lanes: int = 1,
    held: int = 1,
    along: bool = False,
    max_team: int = 1,
) -> Compiled:
    sizes = f"LANES {lanes}", f"HELD {held}", f"MAX_TEAM {max_team}"
    way = f"ALONG {along and lanes > 1:d}"  # scalars need no program for each way
    texts = [f"#define {line}" for line in (*sizes, way, *lines)]
    texts += read("matrix"), read("totals")
    return compiled("rows", signature, "\n".join(texts), lanes)


def _epilogue(
    problem: Problem, formula: Formula, dst: Operand
) -> tuple[Epilogue, list[Operand]]:
    """Its first source is the formula's result, which is in a register."""
    value = Spec(Layout(()), dtypes.BY_NAME["s32" if formula.integer else "f32"])
    line = Assembly(problem, dst, Operand(SCRATCH, value, SCRATCH))
    line.run(problem.chain, count(2))
    line.quantize()
    return line.finish(), line.operands


def _reads(operands: Sequence[Operand], source: int, integer: bool) -> list[str]:
    """The definitions with which rows.cl reads its operands."""
    value, *tables = (
        f"TO({'int' if integer else 'float'}, load_{x.type}(READ({k})))"
        for k, x in enumerate(operands[source:], source - 1)
    )
    roles = (x.role for x in operands[source + 1 :])
    value = dequantized(value, dict(zip(roles, tables, strict=True)))
    lines = [f"VALUE(READ) {value}", "FINISHED_0(READ, result) (result)"]
    lines += [f"FINISHED_{k}(READ, result) READ({k})" for k in range(1, source - 1)]
    for k, x in enumerate(operands[1:]):
        lines.append(f"IS_PACKED_{k} {dtypes.bits(x.spec.dtype) == 4:d}")
    each = " ".join(f"X({k})" for k in range(1, len(operands) - 1))
    return [*lines, f"EACH_SOURCE(X) {each}"]


def _padding_jobs(problem: Problem) -> Iterator[Job]:
    dst, layout = Operand.of(problem, 0), problem.dst.layout
    sizes = zip(layout.shape, layout.padded_shape, strict=True)
    axes = tuple(
        Axis((dst.digits(axis, size),), (0,), size, padded - size)
        for axis, (size, padded) in enumerate(sizes, -len(layout.shape))
    )
    zeros = copy(problem.dst.dtype)
    for nest in padding_nests(Move((0,), (dst.origin,), axes, zeros)):
        yield from moves.nest_jobs(problem, nest, zeros, (0, 0))


def _inner_loop(shares: Shares, lanes: int) -> str:
    if lanes > 1:
        way = "along a row" if shares.along else "across the rows"
        return f"a work-item reads vectors of {lanes} {way}"
    if shares.team > 1:
        return f"{shares.team} work-items share a row, and then combine their totals"
    return "a work-item reads one term at a time"


def _facts(formula: Formula, form: Matrix, shares: Shares, problem: Problem) -> Facts:
    length = "up to " * bool(form.slides) + counted(form.length, "term")
    names = " and then its ".join(x.name for x in formula.statistics)
    rows = f"{counted(form.row_count, 'row')} of {length}. "
    rows += f"Each is read to find its {names}"
    rows += ", and once more to write its results." if formula.element else "."
    facts = {"rows": rows}
    if shares.height > 1:
        facts["blocks"] = f"A work-item takes up to {shares.height} rows together."
    if shares.slices > 1:
        facts["slices"] = (
            f"There are too few rows to fill a device, so each is cut into "
            f"{shares.slices} slices. Work-groups cannot wait for each other: each "
            "statistic is a launch, which leaves the slices' totals for the next one."
        )
    return facts
