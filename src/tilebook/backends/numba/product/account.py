"""A product's schedule in words."""

from collections.abc import Iterator
from math import prod

from tilebook.backends import Account
from tilebook.backends.numba.account import account, threads_in_words
from tilebook.backends.numba.product.job import WrittenJob
from tilebook.backends.numba.product.levels import Level
from tilebook.backends.numba.product.microkernel import micro_kernel
from tilebook.backends.words import epilogue_in_words, product_in_words
from tilebook.core.text import counted
from tilebook.lowering.product.contraction import contraction, product_epilogue
from tilebook.lowering.product.micro import Micro
from tilebook.lowering.product.schedule import Schedule, Stage
from tilebook.problems.product import Product


def summary(job: WrittenJob) -> str:
    """One line."""
    plan, tile = job.plan, _busiest(job)
    (term, method, *_), dot, stored = plan.stages[-1], tile.dot, tile.factors[1].type
    if not term.depth:
        return "an empty sum"
    text = (
        f"{tile.rows} x {tile.columns} sums of {dot.a} x {dot.b} by {dot.instruction}"
    )
    if stored != dot.b:
        text += f", from {stored} in registers"
    if tile.lanes != "columns":
        text += f", with lanes along {tile.lanes}"
    if copied := [
        x for x, so in (("a", method.copies_a), ("b", method.copies_b)) if so
    ]:
        text += f"; blocks of {' and '.join(copied)} are copied first"
    return text if plan.fused else text + "; the epilogue is a move of each block"


def _busiest(job: WrittenJob) -> Micro:
    tiles = job.tile_sets[-1].tiles
    return max(tiles, key=lambda x: (not x.masked, x.columns, x.rows))


def product_account(
    problem: Product, job: WrittenJob, level: Level, parts: int
) -> Account:
    plan, form = job.plan, contraction(problem)
    facts, tile = {"product": product_in_words(form)}, _busiest(job)
    if (stage := plan.stages[-1]).term.depth:
        facts["loops"] = "\n".join(_loops(plan, stage, tile))
        facts["copies"] = _copies(stage)
        facts["tile"] = _tile(tile)
        facts["instruction"] = _instruction(tile, level)
    buffers = [operand.buffer for operand in product_epilogue(problem, form)[1]]
    facts["epilogue"] = epilogue_in_words(problem, plan.matrices.epilogue, buffers)
    if not plan.fused:
        facts["epilogue"] += (
            " The sums go through scratch memory first, a block at a time."
        )
    facts["threads"] = threads_in_words(parts)
    return account(facts, micro_kernel(tile))


def _loops(plan: Schedule, stage: Stage, tile: Micro) -> Iterator[str]:
    tasks, passes = plan.tasks, stage.passes
    columns = counted(tasks.columns.longest, "column")
    count = counted(sum(x.passes.total for x in plan.stages), "pass")
    depth = counted(prod(x.longest for x in (*passes.taps, passes.depth)), "product")
    yield "Outermost first, with a bound on the size of each:"
    yield f"  1: {counted(plan.task_count, 'task')} of {columns}"
    yield f"    2: {count} along the sum, of {depth}"
    if stage.method.copies_b:
        yield "      (copy a block of b)"
    blocks, rows = (
        counted(tasks.stacks.longest, "block"),
        counted(prod(x.longest for x in tasks.rows), "row"),
    )
    yield f"      3: {blocks} of {rows}, in tiles of {counted(tile.rows, 'row')}"
    if stage.method.copies_a:
        yield "        (copy a block of a)"
    if any(axis.has_padding for axis in plan.matrices.axes):
        yield "        (split it into regions, by which taps fall inside the image)"
    yield f"        4: strips of {counted(tile.columns, 'column')}"
    yield "          5: the products of the pass, in the micro-kernel"


def _copies(stage: Stage) -> str:
    method, width = stage.method, stage.method.dot.width
    a = f"copied a block at a time, as {stage.a.type}"
    b = f"copied a block at a time, as {stage.b.type} in strips of {width} columns"
    return (
        f"The left factor, a, is {a if method.copies_a else 'read where it lies'}. "
        f"The right factor, b, is {b if method.copies_b else 'read where it lies'}."
    )


def _tile(tile: Micro) -> str:
    size = f"{counted(tile.rows, 'row')} by {counted(tile.columns, 'column')}"
    place = "AMX's tile registers" if tile.dot.is_amx else "vector registers"
    lanes = {
        "columns": "neighbouring columns",
        "channels": "neighbouring channels or pixels, each with its own element of a",
        "k": "neighbouring products of one sum, which are added up at the end",
    }[tile.lanes]
    text = f"{size} of sums stay in {place}. The lanes hold {lanes}."
    if (stored := tile.factors[1].type) != tile.dot.b:
        text += f" b is loaded as {stored}, and converted to {tile.dot.b} in registers."
    return text


def _instruction(tile: Micro, level: Level) -> str:
    dot = tile.dot
    products = f"{counted(dot.depth, 'product')} of {dot.a} x {dot.b}"
    sums = f"{dot.lanes} x {dot.lanes}" if dot.is_amx else dot.lanes
    return (
        f"{dot.instruction}, at the level {level.name}. "
        f"It gives {products} to each of {sums} sums."
    )
