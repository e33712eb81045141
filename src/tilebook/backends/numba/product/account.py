"""A product's plan in words. It cuts the blocks again, since a plan keeps none."""

from collections.abc import Iterator
from math import prod

from tilebook.backends import Account
from tilebook.backends.numba.account import account, threads_in_words
from tilebook.backends.numba.product import levels
from tilebook.backends.numba.product.microkernel import micro_kernel
from tilebook.backends.words import epilogue_in_words, product_in_words
from tilebook.core.text import counted
from tilebook.lowering.product import blocks
from tilebook.lowering.product.contraction import product_epilogue
from tilebook.lowering.product.method import Method
from tilebook.lowering.product.micro import Micro
from tilebook.problems import Problem


def product_account(
    method: Method, busiest: Micro, repeats: int, threads: int, parts: int, _: Problem
) -> Account:
    facts = {"product": product_in_words(method.form)}
    if busiest.factors:  # else the sum is empty
        facts["loops"] = "\n".join(_loops(method, busiest, repeats, threads))
        facts["copies"] = _copies(method)
        facts["tile"] = _tile(busiest)
        facts["instruction"] = _instruction(busiest)
    facts["epilogue"] = _epilogue(method)
    facts["threads"] = threads_in_words(parts)
    return account(facts, micro_kernel(busiest))


def _loops(method: Method, tile: Micro, repeats: int, threads: int) -> Iterator[str]:
    passes = blocks.passes(method)
    tasks = blocks.tasks(method, passes, repeats, threads)
    columns = counted(max(len(task.columns) for task in tasks), "column")
    depth = counted(max(sum(x.size for x in each) for each in passes), "product")
    rows = counted(max(prod(map(len, box)) for x in tasks for box in x.rows), "row")
    row_blocks = counted(max(len(task.rows) for task in tasks), "block")
    yield "Outermost first, with the largest size of each:"
    yield f"  {counted(repeats * len(tasks), 'task')} of {columns}"
    yield f"    {counted(len(passes), 'pass')} along the sum, of {depth}"
    if method.copy_b:
        yield "      (copy a block of b)"
    yield f"      {row_blocks} of {rows}"
    if method.copy_a:
        yield "        (copy a block of a)"
    yield f"        tiles of {tile.rows} x {tile.strips * tile.width}, row by row"
    yield "          the products of the pass"


def _copies(method: Method) -> str:
    dot = method.dot
    a = f"copied a block at a time, as {dot.a}"
    b = f"copied a block at a time, as {dot.b} in strips of {dot.width} columns"
    return (
        f"The left factor, a, is {a if method.copy_a else 'read where it lies'}. "
        f"The right factor, b, is {b if method.copy_b else 'read where it lies'}."
    )


def _tile(tile: Micro) -> str:
    size = (
        f"{counted(tile.rows, 'row')} by {counted(tile.strips * tile.width, 'column')}"
    )
    place = "AMX's tile registers" if tile.dot.steps > 1 else "vector registers"
    lanes = {
        "columns": "neighbouring columns",
        "channels": "neighbouring channels, each with its own filter",
        "k": "neighbouring products of one sum, which are added up at the end",
    }[tile.lanes]
    text = f"{size} of sums stay in {place}. The lanes hold {lanes}."
    if (stored := tile.factors[1].type) != tile.dot.b:
        text += f" b is loaded as {stored}, and converted to {tile.dot.b} in registers."
    return text


def _instruction(tile: Micro) -> str:
    dot = tile.dot
    products = f"{counted(dot.depth, 'product')} of {dot.a} x {dot.b}"
    sums = f"{dot.lanes} x {dot.lanes}" if dot.steps > 1 else dot.lanes
    return (
        f"{dot.instruction}, at the level {levels.level().name}. "
        f"It gives {products} to each of {sums} sums."
    )


def _epilogue(method: Method) -> str:
    _, operands = product_epilogue(method.problem, method.form)
    buffers = [operand.buffer for operand in operands]
    text = epilogue_in_words(method.problem, method.epilogue, buffers)
    later = " The sums go through scratch memory first, a block at a time."
    return text + later * (not method.fused)
