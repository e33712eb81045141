"""The planner: from a product and a machine to a schedule, which the loops follow."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from tilebook.core.layout import Digit
from tilebook.lowering.product import blocks
from tilebook.lowering.product.blocks import WORD, Cut, Machine, Passes, Tasks
from tilebook.lowering.product.method import Method, choose_method, corrects_a, shift_of
from tilebook.lowering.product.micro import (
    MOST_COLUMN_OFFSETS,
    MOST_ROWS,
    Dot,
    Micro,
    Read,
)
from tilebook.lowering.product.transfers import (
    Roles,
    Transfer,
    plan_finish,
    plan_pack_a,
    plan_pack_b,
)
from tilebook.lowering.product.views import (
    SCRATCH,
    STILL,
    Matrices,
    Term,
    View,
    across,
    dense_rows,
    depth_walk,
    moves,
)


class Stage(NamedTuple):
    """All that is decided about one term of the sum."""

    term: Term | None  # None if the sum is empty
    method: Method
    passes: Passes
    pack_a: Transfer | None
    pack_b: Transfer | None
    tiles: tuple[Micro, ...]  # the loops take the first that fits
    views: tuple[View, ...]  # of a tile's factors and results


class Schedule(NamedTuple):
    matrices: Matrices
    tasks: Tasks
    stages: tuple[Stage, ...]
    finish: Transfer | None  # unless the micro-kernel runs the epilogue itself
    sums_bytes: int  # of one block, if each of a task's keeps its sums between passes
    work: int  # in units of TASK_PRODUCTS

    @property
    def task_count(self) -> int:
        m, tasks = self.matrices, self.tasks
        return m.batch * m.groups * tasks.stacks.parts * tasks.columns.parts

    @property
    def amx_dot(self) -> Dot | None:
        return next((x.method.dot for x in self.stages if x.method.dot.is_amx), None)


def schedule(m: Matrices, machine: Machine) -> Schedule:
    """Its cost does not depend on the sizes, and it compiles nothing.

    >>> from tilebook.lowering.product.views import Axis, Factor
    >>> from tilebook.lowering.epilogue import Epilogue
    >>> down, along = (Digit(1, 2048, 2048),), (Digit(1, 2048, 1),)
    >>> dst = View(0, "f32", 0, (down,), along, STILL)
    >>> a = View(1, "f32", 0, (down,), STILL, along)
    >>> b = View(2, "f32", 0, (STILL,), along, down)
    >>> terms, raw = (Term(Factor(a), Factor(b), 2048),), Epilogue("f32", ("f32",))
    >>> m = Matrices((Axis(2048, 2048),), 2048, 1, False, terms, False, raw, (dst,))
    >>> fma = Dot("fma", "f32", "f32", "f32", group=1, lanes=8, rows=6, vectors=2)
    >>> (stage,) = schedule(m, Machine((fma,), 32 << 10, 512 << 10, threads=1)).stages
    >>> stage.method.copies_a, stage.method.copies_b, stage.passes.depth
    (False, True, Cut(size=2048, parts=8, unit=32))
    """
    parts: list[tuple[Term | None, Method, Passes]] = []
    for term in m.terms:
        method = choose_method(m, term, machine.dots)
        parts.append((term, method, blocks.cut_sum(m, term, method, machine)))
    parts = parts or [_empty_sum(m, machine)]
    last = parts[-1][1]
    fused = _fuses(m, min(last.width, last.dot.lanes))
    kept = sum(passes.total for _, _, passes in parts) > 1
    depth = m.taps * sum(term.depth for term in m.terms)
    # Loading and storing count as some products too.
    work = m.batch * (m.rows + 4) * m.groups * m.columns * (depth + 8)
    work //= blocks.TASK_PRODUCTS

    tasks = _tasks(m, parts, fused, kept, work, machine)
    pitch = -(-tasks.columns.longest // tasks.columns.unit) * tasks.columns.unit
    pitch += 16 if pitch % 256 == 0 else 0  # or its rows would share sets of the cache
    rows = dense_rows(tasks.extents, pitch)
    held = View(SCRATCH, m.epilogue.sources[0], 0, rows, (Digit(1, pitch, 1),), STILL)
    stages = tuple(
        _stage(m, *part, tasks, held, fused and part is parts[-1]) for part in parts
    )
    finish = None if fused else plan_finish(m, held, tasks, last.dot.lanes)
    sums_bytes = WORD * tasks.block_rows * pitch if kept else 0
    return Schedule(m, tasks, stages, finish, sums_bytes, work)


def _empty_sum(m: Matrices, machine: Machine) -> tuple[None, Method, Passes]:
    kind = m.epilogue.sources[0]
    dot = next(dot for dot in machine.dots if dot.a == dot.sum == kind)
    method = Method(dot, "columns", dot.width, 1, copies_a=False, copies_b=False)
    return None, method, Passes(tuple(Cut(x.taps) for x in m.axes), Cut(0), 1)


def _fuses(m: Matrices, width: int) -> bool:
    """The epilogue runs on a tile's registers if strips can reach its operands.
    Otherwise the sums go to scratch memory, and another kernel finishes them."""
    return across(m, m.results[0], width) == "dense" and all(
        x.bits >= 8 and across(m, x, width) != "gather" for x in m.results
    )


def _tasks(
    m: Matrices,
    parts: Sequence[tuple[Term | None, Method, Passes]],
    fused: bool,
    kept: bool,
    work: int,
    machine: Machine,
) -> Tasks:
    dots = [method.dot for _, method, _ in parts]
    unit, widest, copies = max(dot.width for dot in dots), m.columns, []
    for term, method, passes in parts:
        widest = min(widest, MOST_COLUMN_OFFSETS * _column_step(m, term, method))
        if term:
            widest = min(widest, blocks.widest_block(m, term, method, passes, machine))
        if method.copies_a:
            copies.append(blocks.copy_of_a(m, method, passes, machine))
    if not fused:
        widest = min(widest, machine.room_for_a // (WORD * min(m.rows, 256)), 1024)
    columns = blocks.cut(m.columns, widest, unit)
    tallest = 2 * MOST_ROWS
    if kept or not fused:
        tallest = machine.room_for_sums // (WORD * max(columns.longest, unit))
    # Two threads must not write the halves of one byte.
    threads = min(machine.threads, max(work, 1)) if m.results[0].bits >= 8 else 1
    by_columns = not copies and any(method.copies_b for _, method, _ in parts)
    return blocks.cut_result(
        m, columns, max(tallest, 1), dots[0].rows, copies, threads, by_columns
    )


def _kernels_tables(m: Matrices, term: Term, method: Method) -> Roles:
    """The scales and zero points that the micro-kernel reads with a run of the sum."""
    found: Roles = []
    if term.a.scale and m.integer and blocks.scales_runs(m, term, method):
        found.append(("a_scale", term.a.scale))
    if term.b.scale and blocks.scales_runs(m, term, method):
        found.append(("b_scale", term.b.scale))
    if term.b.zero_point and not method.copies_b:
        found.append(("b_zero_point", term.b.zero_point))
    return found


def _column_step(m: Matrices, term: Term | None, method: Method) -> int:
    """One offset serves a register of columns, unless some operand is gathered."""
    tables = _kernels_tables(m, term, method) if term else []
    gathers = any(across(m, x, method.dot.lanes) == "gather" for _, x in tables)
    return 1 if gathers or method.lanes == "k" else method.dot.lanes


def _stage(
    m: Matrices,
    term: Term | None,
    method: Method,
    passes: Passes,
    tasks: Tasks,
    sums: View,
    fused: bool,
) -> Stage:
    dot, pack_a, pack_b, shift = method.dot, None, None, 0
    factors: Roles = []
    results: Roles = [("sums", sums)]
    if term:
        shift = shift_of(term.a.data.type, dot)
        if method.copies_a:
            pack_a = plan_pack_a(m, term, method, passes, tasks)
        if method.copies_b:
            pack_b = plan_pack_b(m, term, method, passes, tasks)
        factors += [("a", pack_a.views[0] if pack_a else term.a.data)]
        factors += [("b", pack_b.views[0] if pack_b else term.b.data)]
        factors += _kernels_tables(m, term, method)
        if term.a.zero_point and corrects_a(term, dot):
            results.append(("a_zero_point", term.a.zero_point))
    if fused:
        results += [("dst", m.results[0]), *(("source", x) for x in m.results[1:])]

    step, width = _column_step(m, term, method), method.width
    others = [x for _, x in factors[2:] + results[1:]]
    if width > dot.lanes and any(across(m, x, width) == "gather" for x in others):
        width = dot.lanes
    packed = _is_packed(factors, method, width)
    micro = Micro(
        dot,
        dot.rows,
        1,
        width,
        tuple(_read(m, role, x, method, width) for role, x in factors),
        tuple(_read(m, role, x, method, width) for role, x in results),
        m.epilogue,
        method.b_group,
        step,
        method.lanes,
        packed=packed,
        prefetch=_prefetch(m, method, packed),
        integer=m.integer,
        shift=shift,
        scales_runs=bool(term and blocks.scales_runs(m, term, method)),
    )
    views = tuple(x for _, x in factors + results)
    tiles = tuple(_tiles(m, micro, tasks))
    return Stage(term, method, passes, pack_a, pack_b, tiles, views)


def _is_packed(factors: Roles, method: Method, width: int) -> bool:
    """Whether a strip's steps follow each other in b with no gap."""
    strides = (depth_walk(b, method.b_group).stride for _, b in factors[1:2])
    return method.lanes == "columns" and width * method.b_group in strides


def _prefetch(m: Matrices, method: Method, packed: bool) -> int:
    """The CPU fetches several streams ahead by itself, but one alone too timidly."""
    if method.lanes == "channels":  # past the pixels that a tile reads itself
        is_far = blocks.waits_for_memory(m, m.terms[0])
        return 6 << 10 if is_far and not method.copies_a else 0
    if method.lanes == "k":
        return 0
    # Down a packed strip; or else along b's rows, to a later strip.
    return 2048 if packed else 4 * WORD * method.width


def _read(m: Matrices, role: str, x: View, method: Method, width: int) -> Read:
    if role == "b":
        return Read(role, x.type, "gather" if method.lanes == "k" else "dense", False)
    if role in ("sums", "dst") or (role == "a" and m.depthwise):
        return Read(role, x.type, "dense")
    way = across(m, x, width) if moves(x.columns) else "broadcast"
    if role == "source":
        return Read(role, x.type, way, any(map(moves, x.rows)))
    return Read(role, x.type, way, by_row=role not in ("b_scale", "b_zero_point"))


def _tiles(m: Matrices, full: Micro, tasks: Tasks) -> Iterator[Micro]:
    """Those of a small, fixed set of shapes that this product can use, shortest and
    then widest first. A tile that is missing costs some speed, and nothing else."""
    dot = full.dot
    along_k = full.lanes == "k"
    tallest = dot.rows * dot.vectors // 4 if along_k and full.width > 1 else dot.rows
    if dot.is_amx:
        heights = [dot.lanes] if m.rows <= dot.lanes else [tallest]
    elif m.rows == 1:
        heights = [1]
    else:  # the loops share the last rows of a block out evenly, among these
        heights = list(range(2 * tallest // 3, tallest + 1))
        if any(axis.has_padding for axis in m.axes):
            heights = [1, *heights]  # for the corners of an image
        elif m.rows <= tallest:
            heights = [max(m.rows, heights[0])]
        elif m.rows % tallest == 0 and len(tasks.rows) == 1:
            heights = [tallest]
    if along_k:
        yield from (full._replace(rows=rows, masked=True) for rows in heights)
        return

    shaped = partial(_shaped, full, m.depthwise)
    # One row has registers to spare, unless it unpacks eight k at a time.
    widest = 4 * (dot.width if full.b_group < 8 else dot.lanes)
    if m.rows == 1 and tasks.columns.longest >= widest > dot.width:
        yield shaped(1, widest)
    whole, rest = divmod(m.columns, dot.width)
    if whole:
        yield from (shaped(rows, dot.width) for rows in heights)
    if dot.lanes < dot.width // 2 <= rest:
        yield shaped(tallest, dot.width // 2)
        rest -= dot.width // 2
    if rest:
        yield shaped(tallest, dot.lanes)


@cache  # there are as few of these as there are kernels
def _shaped(full: Micro, depthwise: bool, rows: int, columns: int) -> Micro:
    dot, width = full.dot, min(full.width, columns)
    strips, masked = columns // width, columns == dot.lanes
    tile = full._replace(rows=rows, strips=strips, width=width, masked=masked)
    if depthwise or columns == dot.width:
        return tile
    # Several strips need no prefetch, and an edge serves any layout of b.
    return tile._replace(packed=tile.packed and columns > dot.width, prefetch=0)
