"""A grouped product in words."""

from collections.abc import Iterator
from typing import Any

from tilebook.backends import Account
from tilebook.backends.numba.account import account, threads_in_words
from tilebook.backends.numba.grouped.block import MOST_ROWS, WIDTH
from tilebook.backends.numba.grouped.driver import Job
from tilebook.backends.numba.grouped.strip import Form
from tilebook.backends.words import epilogue_in_words, product_in_words
from tilebook.core.text import counted
from tilebook.lowering.product.contraction import contraction, product_epilogue
from tilebook.problems.product import Product


def summary(job: Job, form: Form) -> str:
    """One line."""
    tile = f"{job.tile_rows} x {WIDTH} sums"
    if not job.a_groups:
        return f"{tile} of f32 x f32 by fma, from {form.weights} in registers"
    return f"{tile} of s8 x {form.weights} by dots, scaled every {job.stretch} products"


def grouped_account(
    problem: Product, job: Job, form: Form, parts: int, kernel: Any
) -> Account:
    whole = contraction(problem)
    epilogue, operands = product_epilogue(problem, whole)
    size = f"{counted(job.tile_rows, 'row')} by {WIDTH} columns"
    tile = f"{size} of sums stay in vector registers."
    if job.a_groups:
        tile += " They are exact. After each stretch they are scaled, and added in f32."
    facts = {
        "product": product_in_words(whole),
        "loops": "\n".join(_loops(job)),
        "tile": tile,
        "weights": _weights(job, form),
        "epilogue": epilogue_in_words(problem, epilogue, [x.buffer for x in operands]),
        "threads": threads_in_words(parts),
    }
    return account(facts, kernel)


def _loops(job: Job) -> Iterator[str]:
    rows = counted(min(MOST_ROWS, job.rows), "row")
    copy = "and add up the bytes of each stretch" if job.a_groups else "as f32"
    stretches = f"{job.stretches:,} stretch" + "es" * (job.stretches > 1)
    yield "Outermost first:"
    yield f"  1: {counted(job.blocks, 'block')} of up to {rows}"
    yield f"    (copy a block of a, {copy})"
    yield f"    2: {counted(job.strips, 'strip')} of {WIDTH} columns"
    yield f"      3: tiles of {counted(job.tile_rows, 'row')}"
    yield f"        4: {stretches} of k with the same scales"
    yield f"          5: up to {job.stretch:,} products"


def _weights(job: Job, form: Form) -> str:
    text = f"b is loaded as {form.weights}, and becomes {form.widened} in registers."
    if job.is_doubled:
        text += " Twice its value is a whole number, so the scales of a are halved."
    if job.shift:
        text += (
            f" To fit that type each weight has {job.shift} added, so each sum starts "
            f"from {-job.shift} times the sum of its a."
        )
    return text
