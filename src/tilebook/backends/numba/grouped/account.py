"""A grouped product in words."""

from typing import Any

from tilebook.backends import Account
from tilebook.backends.numba.account import account, threads_in_words
from tilebook.backends.numba.grouped.block import TILE_ROWS, WIDTH
from tilebook.backends.numba.grouped.driver import Job
from tilebook.backends.numba.grouped.kernel import Form, kernel
from tilebook.backends.words import epilogue_in_words, product_in_words
from tilebook.core.text import counted
from tilebook.lowering.product.contraction import contraction, product_epilogue


def _tile_rows(job: Job) -> int:
    return TILE_ROWS if job.rows >= TILE_ROWS else 1


def summary(job: Job, form: Form) -> str:
    """One line."""
    return (
        f"{_tile_rows(job)} x {WIDTH} sums of s8 x {form.weights} by simd.dot, scaled "
        f"after every {job.stretch} products"
    )


def grouped_account(job: Job, form: Form, parts: int, problem: Any) -> Account:
    rows, whole = _tile_rows(job), contraction(problem)
    stretches = f"{job.stretches:,} stretch" + "es" * (job.stretches > 1)
    loops = [
        "Outermost first, with the largest size of each:",
        f"  1: {counted(job.blocks, 'block')} of "
        + counted(min(job.block_rows, job.rows), "row"),
        "    (copy a block of a, and add up the bytes of each stretch)",
        f"    2: {counted(job.strips, 'strip')} of {WIDTH} columns",
        f"      3: tiles of {counted(rows, 'row')}, then single rows",
        f"        4: {stretches} between changes of scale",
        f"          5: {job.stretch} products, four to a dot",
    ]
    tile = (
        f"{counted(rows, 'row')} by {WIDTH} columns of exact sums stay in vector "
        "registers. After each stretch they are scaled, and added to totals in f32."
    )
    weights = (
        f"b is loaded as {form.weights}, and becomes {form.dot_bytes} in registers."
    )
    if job.shift:
        weights += (
            f" That adds {job.shift} to each weight, so each sum starts from "
            f"{-job.shift} times the sum of its a."
        )
    epilogue, operands = product_epilogue(problem, whole)
    facts = {
        "product": product_in_words(whole),
        "loops": "\n".join(loops),
        "tile": tile,
        "weights": weights,
        "epilogue": epilogue_in_words(problem, epilogue, [x.buffer for x in operands]),
        "threads": threads_in_words(parts),
    }
    return account(facts, kernel(form, rows))
