"""Quantize: find the scales of a tensor, and store its values under them."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tilebook.core import dtypes
from tilebook.core import quant_checks as checks
from tilebook.core.dtypes import DType
from tilebook.core.granularity import Granularity, Spelling
from tilebook.core.spec import Scaling, Spec, TableSpec, check_destination
from tilebook.problems import Problem, reorder, scales


class NoScaleError(ArithmeticError):
    """A kernel found a scale that is not finite, and has left `out` as it was."""


@dataclass(frozen=True)
class Quantize(Problem):
    """`FindScales` into the destination's tables, and then a `Reorder`. If there are
    no zero points among those tables, the scales are symmetric."""

    primitive = "quantize"
    writes_tables = True
    is_update: bool  # if so, a failure must leave the tables as they were


class Search(NamedTuple):
    """How to find scales, as the caller said it. None leaves the choice open."""

    stored: DType
    spelling: Spelling | None
    symmetric: bool | None
    scale_type: str | None
    convention: str | None


def describe_new(
    srcs: tuple[Spec, ...], out: Spec | None, layout: Any, search: Search
) -> Quantize:
    """For a result that has no tables yet."""
    dst = reorder.describe(srcs, out, layout, search.stored, ()).dst
    _, symmetric, scale_type = checks.checked_search(
        search.stored, search.symmetric, search.scale_type or "f32"
    )
    block = (search.spelling or Spelling()).block_in(dst.layout.shape)
    found = scales.describe(srcs, None, block, dst.dtype, symmetric, scale_type)
    tables = tuple(TableSpec(spec, block) for spec in found.results)
    scaling = Scaling(tables, search.convention or "onednn", saturate=True)
    return Quantize(srcs, replace(dst, scaling=scaling), is_update=False)


def describe(
    srcs: tuple[Spec, ...], out: Spec, layout: Any, search: Search, is_update: bool
) -> Quantize:
    """For an `out` whose tables decide how the scales are found."""
    reorder.describe(srcs, out, layout, search.stored, ())
    assert out.scaling
    if out.has_offset:
        raise ValueError(
            "out has offsets, which quantize cannot find. Leave update_scales out, or "
            "make out with tb.quantize, from zeros of its shape."
        )
    _check_agreement(search, out.layout.shape, out.scaling)
    _check_tables(search, out.layout.shape, out.scaling)
    return Quantize(srcs, out, is_update)


def _check_agreement(search: Search, shape: tuple[int, ...], own: Scaling) -> None:
    table = own.tables[0]
    asked = search.spelling.block_in(shape) if search.spelling else None
    block = Granularity(shape, block=table.block).block
    pairs = {
        "block": (
            None if asked is None else Granularity(shape, block=asked).block,
            block,
        ),
        "symmetric": (search.symmetric, len(own.tables) == 1),
        "scale_dtype": (search.scale_type, dtypes.name(table.spec.dtype)),
        "convention": (search.convention, own.convention),
    }
    for name, (given, has) in pairs.items():
        if given is not None and given != has:
            said = search.spelling if name == "block" else f"{name}={given!r}"
            raise ValueError(
                f"{said} contradicts out, whose scales have {name}={has!r}. "
                "Leave it out: out decides it."
            )


def _check_tables(search: Search, shape: tuple[int, ...], own: Scaling) -> None:
    table, *points = own.tables
    name = dtypes.name(search.stored)
    way_out = "Make it with tb.quantize, from zeros of its shape."
    if name[0] == "u" and not points and not search.symmetric:
        raise ValueError(
            f"out holds {name} and has no zero points to update, so it would lose all "
            f"negative values. {way_out} Or pass symmetric=True."
        )
    if len({Granularity(shape, block=x.block) for x in own.tables}) > 1:
        raise ValueError(
            f"out has scales for blocks of {table.block}, but zero points for blocks "
            f"of {points[0].block}, and they are found together. {way_out}"
        )
    if points and not _holds(points[0].spec.dtype, search.stored):
        raise ValueError(
            f"out keeps its zero points as {dtypes.name(points[0].spec.dtype)}, which "
            f"cannot hold every zero point of {name}. {way_out}"
        )
    if (name[:2], dtypes.name(table.spec.dtype)) == ("f8", "e8m0") and not own.saturate:
        raise ValueError(
            "out has saturate=False, but under e8m0 scales the largest values "
            f"overflow {name}. {way_out}"
        )
    for each in own.tables:
        check_destination(each.spec.layout, "the table of out's scales")


def _holds(wide: DType, narrow: DType) -> bool:
    (lowest, highest), (low, high) = (
        dtypes.integer_range(dtypes.name(x)) or (0, 0) for x in (wide, narrow)
    )
    return lowest <= low and high <= highest
