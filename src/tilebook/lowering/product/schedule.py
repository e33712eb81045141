"""The planner: from a product and a machine to a schedule, which the loops follow."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from tilebook.core.layout import Digit
from tilebook.lowering.product import blocks
from tilebook.lowering.product.blocks import WORD, Machine, Passes, Tasks
from tilebook.lowering.product.method import Method, choose_method
from tilebook.lowering.product.micro import MOST_COLUMNS, MOST_ROWS
from tilebook.lowering.product.views import (
    STILL,
    Digits,
    Matrices,
    Term,
    View,
    across,
    in_scratch,
)

TASK_PRODUCTS = 100_000  # a few microseconds


class Stage(NamedTuple):
    """All that is decided about one term of the sum."""

    term: Term
    method: Method
    passes: Passes
    a: View  # as the micro-kernel finds it: the factor itself, or its copy
    b: View


class Schedule(NamedTuple):
    matrices: Matrices
    tasks: Tasks
    task_count: int
    stages: tuple[Stage, ...]
    sums: View  # of one block, in scratch memory
    keeps_sums: bool  # there, for each block of a task, from one pass to the next
    fused: bool  # whether the micro-kernel runs the epilogue; else a move of the sums
    work: int  # in units of TASK_PRODUCTS
    threads: int  # that are worth using


def schedule(m: Matrices, machine: Machine) -> Schedule:
    """Its cost does not depend on the sizes, and it compiles nothing.

    >>> from tilebook.lowering.epilogue import Epilogue
    >>> from tilebook.lowering.product.micro import Dot
    >>> from tilebook.lowering.product.views import Axis, Factor
    >>> down, along = (Digit(1, 2048, 2048),), (Digit(1, 2048, 1),)
    >>> dst = View(0, "f32", 32, 0, (down,), along, STILL)
    >>> a = View(1, "f32", 32, 0, (down,), STILL, along)
    >>> b = View(2, "f32", 32, 0, (STILL,), along, down)
    >>> terms, raw = (Term(Factor(a), Factor(b), 2048),), Epilogue("f32", ("f32",))
    >>> m = Matrices((Axis(2048, 2048),), 2048, 1, False, terms, False, raw, (dst,))
    >>> fma = Dot("fma", "f32", "f32", "f32", group=1, lanes=8, rows=6, vectors=2)
    >>> plan = schedule(m, Machine((fma,), 32 << 10, 512 << 10, threads=1))
    >>> (stage,) = plan.stages
    >>> stage.method.copies_a, stage.method.copies_b
    (False, True)
    >>> stage.passes.depth.longest, plan.tasks.columns.longest  # a block of b
    (1024, 64)
    """
    methods = [choose_method(m, term, machine.dots) for term in m.terms]
    sums = [blocks.cut_sum(m, *x, machine) for x in zip(m.terms, methods, strict=True)]
    keeps_sums, dst = len(sums) > 1 or sums[0].total > 1, m.results[0]
    # The epilogue runs on a tile's registers if those can reach all of its operands.
    ways = [across(m, x, methods[-1].dot.lanes) for x in m.results if x.bits >= 8]
    fused = len(ways) == len(m.results) and ways[0] == "dense" and "gather" not in ways
    # Loading and storing count as some products too.
    depth = m.taps * sum([term.depth for term in m.terms]) + 8
    work = m.batch * m.groups * (m.rows + 4) * m.columns * depth // TASK_PRODUCTS
    # Two threads must not write the halves of one byte.
    threads = min(machine.threads, max(work, 1)) if dst.bits >= 8 else 1

    unit = max([method.dot.width for method in methods])
    widest = min(MOST_COLUMNS, *[passes.widest for passes in sums])
    if not fused:  # sums wait to be moved: 256 rows get an eighth of the second cache
        room = machine.second_cache // (8 * WORD * min(m.rows, 256))
        widest = min(widest, room, MOST_COLUMNS // 4)
    columns, tallest = blocks.cut(m.columns, widest, unit), 2 * MOST_ROWS
    if keeps_sums or not fused:
        tallest = machine.second_cache // (WORD * max(columns.longest, unit)) or 1
    # Each stack of rows would copy the same b again.
    by_columns = methods[0].copies_b and not methods[0].copies_a
    down, tile_rows = -(-m.rows // tallest), methods[0].dot.rows
    columns, down = blocks.share_out(m, columns, down, tile_rows, threads, by_columns)
    tasks = Tasks(columns, *blocks.cut_rows(m, sums, tallest, down, tile_rows))

    stages = [_stage(m, *x, tasks) for x in zip(m.terms, methods, sums, strict=True)]
    pitch = -(-columns.longest // unit) * unit
    pitch += 16 if pitch % 256 == 0 else 0  # or its rows would share sets of the cache
    name, extents = m.epilogue.sources[0], _longest(tasks.rows)
    held = in_scratch(name, extents, pitch, _line(pitch), STILL)
    count = m.batch * m.groups * tasks.stacks.parts * columns.parts
    return Schedule(m, tasks, count, (*stages,), held, keeps_sums, fused, work, threads)


def _longest(cuts: Sequence[blocks.Cut]) -> list[int]:
    return [x.longest for x in cuts]


def _line(length: int) -> Digits:
    return (Digit(1, length, 1),)


def _stage(
    m: Matrices, term: Term, method: Method, passes: Passes, tasks: Tasks
) -> Stage:
    a = _copy_of_a(m, method, passes, tasks) if method.copies_a else term.a.data
    b = _copy_of_b(m, method, passes, tasks) if method.copies_b else term.b.data
    return Stage(term, method, passes, a, b)


def _copy_of_a(m: Matrices, method: Method, passes: Passes, tasks: Tasks) -> View:
    """The rows of a that a block reads, once, each with its k side by side. It is no
    im2col buffer: the taps share it."""
    patch = [
        min(axis.reach(rows.longest, taps.longest), axis.length) or 1
        for axis, rows, taps in zip(m.axes, tasks.rows, passes.taps, strict=True)
    ]
    if m.depthwise:
        width = tasks.columns.longest
        return in_scratch(method.dot.sum, patch, width, _line(width), STILL)
    return in_scratch(method.dot.a, patch, passes.padded, STILL, _line(passes.padded))


def _copy_of_b(m: Matrices, method: Method, passes: Passes, tasks: Tasks) -> View:
    """Strips of columns, one after another, with the k of each lane together."""
    width, group, taps = method.dot.width, method.b_group, _longest(passes.taps)
    size = 1 if m.depthwise else passes.padded
    strips = Digit(width, -(-tasks.columns.longest // width), prod(taps) * size * width)
    words = Digit(group, size // group, group * width)
    depth = (Digit(1, group, 1), words) if group > 1 else (words,)
    name = method.dot.sum if m.depthwise else method.dot.b
    return in_scratch(name, taps, size * width, (Digit(1, width, group), strips), depth)
