"""Plan a product, and hand its loops to the threads."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from tilebook.backends import Account, Bindable, Bound
from tilebook.backends.numba.jit import compiled
from tilebook.backends.numba.nest.general import general
from tilebook.backends.numba.nest.panels import zeroed
from tilebook.backends.numba.pool import (
    KERNEL,
    MAX_PARTS,
    SCRATCH_BYTES,
    in_turn,
    launcher,
)
from tilebook.backends.numba.product import amx, levels
from tilebook.backends.numba.product.account import product_account, summary
from tilebook.backends.numba.product.job import WrittenJob
from tilebook.backends.numba.product.loops import five_loops
from tilebook.backends.numba.product.microkernel import micro_kernel
from tilebook.core.storage import HostBuffer
from tilebook.core.text import counted
from tilebook.core.threads import get_num_threads
from tilebook.lowering import Declined
from tilebook.lowering.nest.loops import padding_nests
from tilebook.lowering.nest.moves import elementwise_moves
from tilebook.lowering.product.blocks import Machine
from tilebook.lowering.product.pixels import by_pixels
from tilebook.lowering.product.schedule import Schedule, schedule
from tilebook.lowering.product.views import Matrices, matrices
from tilebook.problems import Problem
from tilebook.problems.product import Product, group_sizes
from tilebook.problems.reorder import Reorder

ROUND_WORK = 1 << 16  # times TASK_PRODUCTS: about a tenth of a second of one thread
SHORT_GROUP = 16


def build_unless_slow(problem: Product) -> Bindable:
    """Say so where the caller's own choice of scales costs many times the product."""
    for k in range(problem.terms if problem.grouped else 0):
        a, b = problem.srcs[k], problem.srcs[problem.terms + k]
        length = min(group_sizes(a, b))
        if 0 < length < min(SHORT_GROUP, a.layout.shape[-1]):
            raise Declined(
                f"a scale changes along K after every {counted(length, 'element')}, so "
                "each short sum is scaled on its own. Give the weights one scale for "
                "each column (axis=-1), or groups of 32 or more along K"
            )
    return build(problem)


def build(problem: Product) -> Bindable:
    """Tasks are cut for the number of threads, which only a run knows."""
    if not problem.dst.layout.span:
        return in_turn([])
    pieces, level = by_pixels(matrices(problem)), levels.level()
    padding = _zero_padding(problem)
    planned: dict[int, tuple[WrittenJob, Bindable]] = {}

    def for_threads() -> tuple[WrittenJob, Bindable]:
        if (threads := get_num_threads()) not in planned:
            jobs = [
                WrittenJob(_schedule(m, level, threads), problem.specs, micro_kernel)
                for m in pieces
            ]
            planned[threads] = jobs[0], in_turn([*map(_launch, jobs), *padding])
        return planned[threads]

    def bind(buffers: Sequence[HostBuffer]) -> Bound:
        places = [HostBuffer(None, x.address, x.size, x.writable) for x in buffers]
        bound: dict[int, Bound] = {}

        def run(parameters: Sequence[float]) -> None:
            if (kernel := bound.get(threads := get_num_threads())) is None:
                kernel = bound[threads] = for_threads()[1].bind(places)
            kernel(parameters)

        return run

    def explainer(_: Problem) -> Account:
        job, _kernel = for_threads()
        return product_account(problem, job, level, _parts(job.plan))

    return Bindable(bind, summary(for_threads()[0]), explainer)


def _schedule(m: Matrices, level: levels.Level, threads: int) -> Schedule:
    machine = Machine(level.dots, *levels.cache_bytes(), threads)
    plan = schedule(m, machine)
    if _amx_instruction(plan) and not levels.may_use_amx():
        others = tuple(dot for dot in level.dots if not dot.is_amx)
        return schedule(m, machine._replace(dots=others))
    return plan


def _amx_instruction(plan: Schedule) -> str | None:
    for stage in plan.stages:
        if stage.method.dot.is_amx:
            return stage.method.dot.instruction
    return None


def _parts(plan: Schedule) -> int:
    return 1 if plan.threads == 1 else min(plan.task_count, plan.work, MAX_PARTS)


def _launch(job: WrittenJob) -> Bindable:
    if job.scratch_bytes > SCRATCH_BYTES:
        raise Declined(f"its blocks need over {SCRATCH_BYTES} bytes of scratch memory")
    plan, kernel, parts = job.plan, _loops(), _parts(job.plan)
    # Threads wait for each other after a round, so each gets several tasks in it.
    most = parts // (8 * plan.threads) if parts > 1 else plan.task_count
    rounds = max(min(plan.work // (ROUND_WORK * plan.threads), most, MAX_PARTS), 1)
    # With AMX, a wrapper sets up the tiles and finds the loops behind the Job.
    table = np.array([*job.record, kernel.address], np.int64)
    if instruction := _amx_instruction(plan):
        kernel = amx.with_tiles(instruction)
    return launcher(kernel, table, parts, rounds=rounds, scratch=True, keep=job.kept)


def _zero_padding(problem: Product) -> list[Bindable]:
    """Tasks write only elements. Copying the result onto itself writes the rest."""
    layout = problem.dst.layout
    if layout.padded_shape == layout.shape:
        return []
    dst = replace(problem.dst, scaling=None)
    copy = Reorder((dst,), dst)
    (move,) = elementwise_moves(copy)
    try:
        return [zeroed(copy, padding_nests(move))]
    except Declined:
        return [general(copy, [move._replace(buffers=(0, 0))])]


@cache
def _loops() -> Any:
    return compiled(five_loops, *KERNEL)
