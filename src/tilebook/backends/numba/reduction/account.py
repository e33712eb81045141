"""A reduction's plan in words, and why it does without vectors."""

from collections.abc import Iterable, Sequence
from typing import Any

from tilebook.backends import Account, Facts
from tilebook.backends.numba.account import account, threads_in_words
from tilebook.backends.numba.reduction import folds
from tilebook.backends.numba.reduction.statistics import Statistic
from tilebook.backends.words import epilogue_in_words, operand_name
from tilebook.core.text import counted
from tilebook.lowering import Declined
from tilebook.lowering.rows.bands import Bands
from tilebook.lowering.rows.blocks import Blocks
from tilebook.lowering.rows.transfers import FIRST, SECOND, TERMS, Transfer
from tilebook.problems import Problem

_COMBINES = {"sum": "sum", "mul": "product", "min": "minimum"}
_TERMS = {
    "size": "absolute values",
    "square": "squares",
    "power": "powers",
    "squared_deviation": "squared deviations from the mean",
    "odds": "exponentials",
}
_FINISHES = {
    "mean": "mean",
    "inverse": "inverse of the sum",
    "log": "logarithm of the sum",
    "inverse_deviation": "inverse of the root mean square",
}


def decline(problem: Problem, transfers: Iterable[Transfer]) -> None:
    for each in transfers:
        if each.obstacle:
            buffer, reason = each.obstacle
            raise Declined(f"{operand_name(problem, buffer)}: {reason}")


def transfer_facts(
    problem: Problem, reader: Transfer | None, writer: Transfer, names: dict[int, str]
) -> Facts:
    """`reader` is None if nothing is staged. `names` are those of local operands."""
    copies = "There are none: the source is read where it lies."
    if reader:
        copies = (
            "Each piece of the source is first copied to scratch memory, as "
            f"{reader.epilogue.dst}, {_pace(reader)}."
        )
    epilogue = epilogue_in_words(problem, writer.epilogue, writer.buffers, names)
    return {"copies": copies, "epilogue": f"{epilogue} Results move {_pace(writer)}."}


def _combined(statistic: Statistic) -> str:
    if statistic.term == "key" and statistic.register.startswith("u"):
        return "minimum"
    return _COMBINES.get(statistic.combine, "maximum")


def _pace(each: Transfer) -> str:
    return "one element at a time" if each.obstacle else "in vectors"


def lanes_in_words(statistic: Statistic, along: bool) -> str:
    lanes = f"{folds.lanes_of(statistic)} lanes of {statistic.register}"
    if along:
        return f"{lanes} run along a row, and are folded into one number at its end."
    return f"{lanes} run across the rows. Each lane has a row of its own."


def account_of_rows(
    blocks: Blocks,
    statistics: Sequence[Statistic],
    reader: Transfer,
    writer: Transfer,
    written: int,
    parts: int,
    problem: Problem,
) -> Account:
    passes = ", then ".join(
        f"the {_combined(x)} of its {_TERMS.get(x.term, 'elements')}"
        for x in statistics
    )
    cut = f"A block is {counted(blocks.height, 'row')}."
    if blocks.length > blocks.piece:
        cut += (
            f" It is read in pieces of {counted(blocks.piece, 'element')}, whose "
            "results are combined in pairs."
        )
    if blocks.slices > 1:
        cut += f" So that threads can share a row, it has {blocks.slices} slices."
    names = {TERMS: "exponentials"} | {
        buffer: _FINISHES.get(x.finish, "maximum")
        for buffer, x in zip((FIRST, SECOND), statistics, strict=False)
    }
    facts = {
        "loops": f"The source is {counted(blocks.rows, 'row')} of "
        f"{counted(blocks.length, 'element')}. Passes over a row find {passes}."
        + " One more writes the results."
        * (written > 1),
        "blocks": cut,
        "vectors": lanes_in_words(statistics[-1], blocks.along),
        **transfer_facts(problem, reader if blocks.staged else None, writer, names),
        "threads": threads_in_words(parts),
    }
    return account(facts, folds.folder(statistics[-1], blocks.along))


def account_of_bands(
    bands: Bands,
    statistic: Statistic,
    reader: Transfer,
    writer: Transfer,
    parts: int,
    problem: Problem,
) -> Account:
    lanes = f"{folds.lanes_of(statistic)} lanes of {statistic.register}"
    staged = reader if bands.staged else None
    facts = {
        "loops": "For each line of the result, the input lines under the window are "
        "folded into one line in scratch memory. The window then slides along that.",
        "blocks": _band_in_words(bands),
        "vectors": f"{lanes} run along a line, through its pixels and channels.",
        **transfer_facts(problem, staged, writer, {SECOND: "number of taps"}),
        "threads": threads_in_words(parts),
    }
    return account(facts, folds.folder(statistic, False))


def account_of_pixels(
    bands: Bands,
    statistic: Statistic,
    lanes: int,
    writer: Transfer,
    kernel: Any,
    parts: int,
    problem: Problem,
) -> Account:
    facts = {
        "loops": "A window is a list of offsets, one for each tap. Several vectors of "
        "results go through that list side by side.",
        "blocks": _band_in_words(bands),
        "vectors": f"{lanes} lanes of {statistic.register} run across the channels.",
        **transfer_facts(problem, None, writer, {}),
        "threads": threads_in_words(parts),
    }
    if bands.direct:
        facts["epilogue"] = "There is none: the kernel stores each result itself."
    return account(facts, kernel)


def _band_in_words(bands: Bands) -> str:
    return (
        f"A thread makes {counted(bands.lines, 'line')} at a time, of "
        f"{counted(bands.columns, 'output')} and {counted(bands.group, 'channel')}."
    )


def account_of_taps(
    blocks: Blocks,
    statistic: Statistic,
    reader: Transfer,
    writer: Transfer,
    parts: int,
    problem: Problem,
) -> Account:
    facts = {
        "loops": "Each window is a reduction of its own, with a row for each channel. "
        "Its lines are folded one by one, and their results are combined in pairs.",
        "blocks": f"A block is {counted(blocks.height, 'channel')}.",
        "vectors": lanes_in_words(statistic, blocks.along),
        **transfer_facts(problem, reader if blocks.staged else None, writer, {}),
        "threads": threads_in_words(parts),
    }
    return account(facts, folds.folder(statistic, blocks.along))
