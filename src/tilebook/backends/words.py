"""Loops, epilogues and products in words, for the accounts of every back end."""

from collections.abc import Mapping, Sequence
from math import prod

from tilebook.core.text import counted
from tilebook.lowering.epilogue import Epilogue, Stage
from tilebook.lowering.nest.loops import Nest
from tilebook.lowering.product.contraction import SUMS, Contraction
from tilebook.problems import Problem

_VERBS = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply by",
    "div": "divide by",
    "mul_inverse": "multiply by the inverse of",
    "min": "take the minimum with",
    "max": "take the maximum with",
}


def operand_name(problem: Problem, buffer: int) -> str:
    if buffer == SUMS:
        return "the sum"
    if buffer < problem.first_table[0]:
        return f"input {buffer - 1}" if buffer else "result"
    if buffer >= problem.first_table[-1]:
        return f"result {1 + buffer - problem.first_table[-1]}"
    roles = [role for x in (problem.dst, *problem.srcs) for role in x.roles]
    return f"{roles[buffer - problem.first_table[0]].replace('_', ' ')}s"


def loops_in_words(
    problem: Problem,
    nest: Nest,
    buffers: Sequence[int],
    tile: Mapping[int, int] | None = None,
) -> str:
    """A table of the loops. `tile` has the steps of each that one tile covers."""
    if not nest.loops:
        return "There are none: it is a single element."
    names = [operand_name(problem, k) for k in buffers[: len(nest.origins)]]
    rows = [["steps", *names]]
    rows += [[f"{n:,}" for n in (x.extent, *x.strides)] for x in nest.loops]
    if tile:
        steps = (f"{tile.get(k, 1)}" for k in range(len(nest.loops)))
        for row, entry in zip(rows, ("per tile", *steps), strict=True):
            row.append(entry)
    widths = [2 + max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["Outermost first, with each operand's stride in elements:"]
    lines += ["".join(map(str.rjust, row, widths)) for row in rows]
    if nest.zeros:
        lines.append(f"The last loop then writes {counted(nest.zeros, 'zero')}.")
    return "\n".join(lines)


def epilogue_in_words(
    problem: Problem,
    epilogue: Epilogue,
    buffers: Sequence[int],
    names: Mapping[int, str] | None = None,
) -> str:
    """`buffers` are those of the destination and of the epilogue's sources. `names`
    are for any that are not the call's."""
    if not epilogue.stages:
        return "There is none: values are stored as they are."
    sources = [(names or {}).get(k) or operand_name(problem, k) for k in buffers[1:]]
    steps = (_stage_in_words(stage, sources) for stage in epilogue.stages)
    return f"On each value, in registers: {'; '.join(steps)}."


def _stage_in_words(stage: Stage, sources: list[str]) -> str:
    verb = _VERBS.get(stage.name, f"compare ({stage.name}) with")
    match stage.kind:
        case "tensor" | "wrapping":
            source = sources[stage.source]
            return f"{verb} {source if source[-1].isdigit() else f'the {source}'}"
        case "number" if stage.swapped:
            return f"{stage.name}, with a number on its left"
        case "number":
            return f"{verb} a number"
        case "eltwise":
            return stage.name
        case "sum":
            return "add a multiple of the old result"
        case "partial":
            return f"add a multiple of {sources[stage.source]}"
        case "rint":
            return "round to a whole number"
        case "nonzero":
            return "compare with zero"
    return f"{stage.kind} to {stage.name}"


def product_in_words(form: Contraction) -> str:
    rows = counted(prod(dim.size for dim in form.rows), "row")
    taps = prod(dim.taps for dim in form.rows)
    depth = sum(term.depth for term in form.terms)
    text = f"{rows} by {counted(form.columns.size, 'column')} of sums"
    if form.groups > 1:
        text += f", in each of {form.groups:,} groups"
    if form.batch:
        text += f", for each of {prod(dim.size for dim in form.batch):,} matrices"
    text += f". A sum has {counted(taps * depth, 'product')}"
    return text + f": {depth:,} for each of {taps:,} taps or blocks" * (taps > 1) + "."
