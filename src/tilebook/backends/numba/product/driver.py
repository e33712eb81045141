"""Run a product: threads take tasks, and a task is a list of calls."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial, reduce
from math import prod
from typing import Any

import numpy as np

from tilebook.backends import Account, Bindable, Bound
from tilebook.backends.numba.intrinsics import after, call_kernel, words
from tilebook.backends.numba.jit import Words, compiled
from tilebook.backends.numba.nest.general import general, general_call
from tilebook.backends.numba.nest.panels import tiled_call, zeroed
from tilebook.backends.numba.pool import (
    KERNEL,
    MAX_PARTS,
    SCRATCH_BYTES,
    in_turn,
    launcher,
)
from tilebook.backends.numba.product import levels
from tilebook.backends.numba.product.account import product_account
from tilebook.backends.numba.product.microkernel import micro_kernel
from tilebook.core import dtypes
from tilebook.core.layout import offset_along
from tilebook.core.storage import HostBuffer, address_of
from tilebook.core.threads import get_num_threads
from tilebook.lowering import Declined
from tilebook.lowering.nest.loops import padding_nests
from tilebook.lowering.nest.moves import Move, elementwise_moves
from tilebook.lowering.nest.tiles import Offsets
from tilebook.lowering.operand import Operand
from tilebook.lowering.product import blocks
from tilebook.lowering.product.calls import Scratch, calls
from tilebook.lowering.product.contraction import (
    Contraction,
    contraction,
    product_epilogue,
)
from tilebook.lowering.product.method import Method
from tilebook.lowering.product.micro import Micro
from tilebook.lowering.product.repeats import Repeats
from tilebook.lowering.product.sweeps import Call
from tilebook.lowering.product.views import ABSOLUTE, BUFFERS, SCRATCH
from tilebook.problems import Problem
from tilebook.problems.product import Product
from tilebook.problems.reorder import Reorder

# The table has these words; where each task starts, and where the last one ends; each
# repeat's bytes to add to each buffer; and the calls. A call is its code, a count, and
# that many arguments, each a slot and an offset.
_TASKS, _REPEATS, _BUFFERS, _PARAMETERS, _SLOTS_AT, _STARTS = range(6)
ROUND_WORK = 1 << 16  # times TASK_PRODUCTS: about a tenth of a second of one thread


def _run_tasks(frame: Words, first: int, stop: int, parts: int, scratch: int) -> None:
    table = words(frame[0])
    tasks, buffers = table[_TASKS], table[_BUFFERS]
    slots = words(scratch + table[_SLOTS_AT])
    arguments = after(slots, BUFFERS + buffers)
    slots[ABSOLUTE], slots[SCRATCH] = 0, scratch
    count = tasks * table[_REPEATS]
    for number in range(count * first // parts, count * stop // parts):
        repeat, task = divmod(number, tasks)
        shifts = after(table, _STARTS + tasks + 1 + repeat * buffers)
        for k in range(buffers):
            slots[BUFFERS + k] = frame[1 + k] + shifts[k]
        at = table[_STARTS + task]
        while at < table[_STARTS + task + 1]:
            call = after(table, at)
            for k in range(call[1]):
                arguments[k] = slots[call[2 + 2 * k]] + call[3 + 2 * k]
            for k in range(table[_PARAMETERS]):
                arguments[call[1] + k] = frame[1 + buffers + k]
            call_kernel(call[0], arguments, 0, 1, 1, 0)
            at += 2 + 2 * call[1]


def build(problem: Product) -> Bindable:
    """Tasks are cut for the number of threads, which only a run knows."""
    if not problem.dst.layout.span:
        return in_turn([])
    form, dots = contraction(problem), levels.level().dots
    wants_amx = Method(problem, form, dots, set()).dot.steps > 1
    if wants_amx and not levels.may_use_amx():
        dots = tuple(dot for dot in dots if dot.steps == 1)
    batches = [
        (Method(problem, form, dots, odd), shifts)
        for odd, shifts in _batch(problem, form)
    ]

    @cache
    def for_threads(threads: int) -> Bindable:
        kernels = [_program(*batch, threads) for batch in batches]
        whole = in_turn([*kernels, *_zero_padding(problem)])
        return replace(kernels[0], bind=whole.bind)

    def bind(buffers: Sequence[HostBuffer]) -> Bound:
        places = [HostBuffer(None, x.address, x.size, x.writable) for x in buffers]
        bound: dict[int, Bound] = {}

        def run(parameters: Sequence[float]) -> None:
            if (threads := get_num_threads()) not in bound:
                bound[threads] = for_threads(threads).bind(places)
            bound[threads](parameters)

        return run

    def explainer(problem: Problem) -> Account:
        current = for_threads(get_num_threads()).explainer
        assert current
        return current(problem)

    return Bindable(bind, for_threads(get_num_threads()).inner_loop, explainer)


def _batch(problem: Product, form: Contraction) -> Iterator[tuple[set[int], Offsets]]:
    """Every matrix of the batch has the same calls, on buffers moved by some bytes.
    Four-bit matrices that start within a byte need calls of their own."""
    if not form.batch:
        yield set(), np.zeros((1, len(problem.specs)), np.int64)
        return
    sides = [(x, "dst") for x in product_epilogue(problem, form)[1] if x.buffer >= 0]
    for term in form.terms:
        for x, side in ((term.a, "a"), (term.b, "b")):
            sides += [(each, side) for each in (x, *Operand.tables(problem, x.buffer))]
    bits = np.zeros(
        (prod(dim.size for dim in form.batch), len(problem.specs)), np.int64
    )
    for x, side in sides:
        along = (
            offset_along(x.digits(getattr(dim, side), dim.size), np.arange(dim.size))
            for dim in form.batch
            if x.spec.layout.span
        )
        offsets = reduce(np.add.outer, along, np.zeros((), np.int64))
        bits[:, x.buffer] = np.ravel(offsets) * dtypes.bits(x.spec.dtype)
    halves = bits % 8 > 0
    for odd in np.unique(halves, axis=0) if halves.any() else halves[:1]:
        yield set(np.flatnonzero(odd).tolist()), bits[(halves == odd).all(axis=1)] // 8


def _program(method: Method, shifts: Offsets, threads: int) -> Bindable:
    problem, passes = method.problem, blocks.passes(method)
    # Two threads must not write the halves of one byte.
    threads = threads if method.results[0].bits >= 8 else 1
    tasks = blocks.tasks(method, passes, len(shifts), threads)
    scratch, linker = Scratch(), _Linker(problem.reads_dst)
    repeats = Repeats(method)
    each = (calls(method, task, passes, scratch, repeats) for task in tasks)
    code = [np.concatenate([*map(linker.link, some)]) for some in each]
    starts = np.cumsum([_STARTS + len(tasks) + 1 + shifts.size, *map(len, code)])
    frames = 8 * (BUFFERS + len(problem.specs) + linker.longest + problem.parameters)
    if scratch.most + frames > SCRATCH_BYTES:
        raise Declined(f"its blocks need over {SCRATCH_BYTES} bytes of scratch memory")
    head = [len(tasks), *shifts.shape, problem.parameters, scratch.most, *starts]
    table = np.concatenate([head, shifts.ravel(), *code], dtype=np.int64)
    work = blocks.products(method, passes) * len(shifts) // blocks.TASK_PRODUCTS
    parts = min(len(tasks) * len(shifts), max(work, 1), MAX_PARTS) if threads > 1 else 1
    # Threads wait for each other after a round, so each gets several tasks in it.
    most = parts // (8 * threads) if threads > 1 else len(tasks) * len(shifts)
    rounds = max(min(work // (ROUND_WORK * threads), most, MAX_PARTS), 1)
    kernel = launcher(
        _kernel(), table, parts, rounds=rounds, scratch=True, keep=linker.tables
    )
    copied = [name for name, so in (("a", method.copy_a), ("b", method.copy_b)) if so]
    busiest = max(linker.work, key=linker.work.__getitem__)
    summary = str(busiest)
    summary += f"; blocks of {' and '.join(copied)} are copied first" * bool(copied)
    summary += "; the epilogue is a move of each block" * (not method.fused)
    explainer = partial(product_account, method, busiest, len(shifts), threads, parts)
    return replace(kernel, inner_loop=summary, explainer=explainer)


class _Linker:
    """Turns calls into words. It compiles their kernels, and keeps their tables."""

    def __init__(self, reads_dst: bool) -> None:
        self.reads_dst, self.longest = reads_dst, 0
        self.tables: dict[bytes, Offsets] = {}
        self.moves: dict[Move, tuple[Any, Offsets]] = {}
        self.work: dict[Micro, int] = {}

    def link(self, call: Call) -> Offsets:
        kernel, others, tables = call
        if isinstance(kernel, Micro):
            code, (rows, strips) = micro_kernel(kernel), tables
            sums = rows[0] * kernel.rows * strips[0] * kernel.strips * kernel.width
            self.work[kernel] = self.work.get(kernel, 0) + sums
        else:
            code, table = self._move(kernel)
            tables = (table,)
        head = [code.address, len(tables) + len(others)]
        self.longest = max(self.longest, head[1])
        for x in tables:
            head += ABSOLUTE, address_of(self.tables.setdefault(x.tobytes(), x))
        return np.append(head, others)

    def _move(self, move: Move) -> tuple[Any, Offsets]:
        if move not in self.moves:
            try:
                self.moves[move] = tiled_call(move, once=self.reads_dst)
            except Declined:
                self.moves[move] = general_call(move)
        return self.moves[move]


def _zero_padding(problem: Product) -> list[Bindable]:
    """Tasks write only elements. Copying the result onto itself writes the rest."""
    dst = replace(problem.dst, scaling=None)
    if dst.layout.padded_shape == dst.layout.shape:
        return []
    copy = Reorder((dst,), dst)
    (move,) = elementwise_moves(copy)
    try:
        return [zeroed(copy, padding_nests(move))]
    except Declined:
        return [general(copy, [move._replace(buffers=(0, 0))])]


@cache
def _kernel() -> Any:
    return compiled(_run_tasks, *KERNEL)
