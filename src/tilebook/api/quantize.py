"""Quantize and dequantize: reorders whose scales are found, given or applied."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tilebook import dispatch
from tilebook.api.call import call, share_out
from tilebook.api.creation import asarray
from tilebook.api.family import make_live
from tilebook.api.kind import Kind, kind_of
from tilebook.api.plan import plannable
from tilebook.api.recipe import remembered
from tilebook.api.request import Request, request_of
from tilebook.api.scales import Scales, Table
from tilebook.api.tensor import Tensor, allocate, assemble
from tilebook.api.updates import check_own_scales
from tilebook.core import dtypes
from tilebook.core import quant_checks as checks
from tilebook.core.arguments import flag
from tilebook.core.granularity import Spelling
from tilebook.core.layout import Layout
from tilebook.core.quant import Quant
from tilebook.problems import quantize as quantize_problem
from tilebook.problems import reorder as reorder_problem
from tilebook.problems.quantize import Search

_SEARCH = "axis", "block", "mask", "groups", "symmetric", "scale_dtype", "convention"


def _given(
    x: Any, dtype: Any, quant: Any, layout: Any, how: tuple[Any, ...]
) -> Request:
    """A request to store under given scales. `how` has a value for each name in
    `_SEARCH`, and all must be None."""
    for each in how:
        if each is not None:
            pairs = zip(_SEARCH, how, strict=True)
            said = ", ".join(f"{k}={v!r}" for k, v in pairs if v is not None)
            raise ValueError(
                f"{said} would say how to find scales, but quant or out gives them. "
                "Leave one or the other out, or pass update_scales=True."
            )
    options = layout, dtypes.resolve(dtype), ()
    return request_of(reorder_problem.describe, [x], options, (), dtype, quant)


def _finding(
    x: Any, dtype: Any, layout: Any, how: tuple[Any, ...], is_update: bool
) -> Request:
    """A request to find scales, and to write them into the tables of `out`."""
    # The cache tells 32 from 32.0 only outside a tuple, so it gets the entries too.
    entries = [n for x in how[:4] if type(x) is tuple for n in x]
    search = remembered(_search, (dtype, *how, *entries))
    options = layout, search, is_update
    return request_of(quantize_problem.describe, [x], options, finds=True)


@lru_cache(maxsize=256, typed=True)
def _search(dtype: Any, *how: Any) -> Search:
    *spelled, symmetric, scale_dtype, convention = how[: len(_SEARCH)]
    spelling = Spelling.checked(*spelled)
    stored, is_symmetric, scale_type = checks.checked_search(
        dtype, symmetric, "f32" if scale_dtype is None else scale_dtype
    )
    return Search(
        stored,
        None if spelling == Spelling() else spelling,
        None if symmetric is None else is_symmetric,
        None if scale_dtype is None else dtypes.name(scale_type),
        None if convention is None else checks.checked_convention(convention),
    )


def _with_new_tables(request: Request, out: Tensor | None) -> Tensor:
    """The result, over the memory of `out` if there is one. Nothing in it is set."""
    x, (layout, search, live) = asarray(request.operands[0]), request.options
    request.operands = [x]
    key = x._kind, out and out._kind, layout, search
    kind, kinds, name = remembered(_new_kinds, key)
    scaling = kind.spec.scaling
    pairs = zip(kinds, scaling.tables, strict=True)
    tables = tuple([Table(allocate(each), table.block) for each, table in pairs])
    scales = Scales(tables, scaling.convention, True, False, made_for=name, live=live)
    return assemble(kind, (out or allocate(kind))._buffer, scales)


@dispatch.plan_cache
def _new_kinds(
    x: Kind, out: Kind | None, layout: Any, search: Search
) -> tuple[Kind, list[Kind], str]:
    """The Kinds of the result and of its tables, and the name of its type."""
    given = out.spec if out else None
    dst = quantize_problem.describe_new((x.spec,), given, layout, search).dst
    device = (out or x).device
    tables = [kind_of(table.spec, device, True) for table in dst.tables]
    return kind_of(dst, device, not out or out.writable), tables, dtypes.name(dst.dtype)


def _ready_for_update(out: Any, quant: Any) -> None:
    if quant is not None:
        raise ValueError(
            "update_scales=True finds new scales, but quant gives them. Leave one or "
            "the other out."
        )
    if not (isinstance(out, Tensor) and out._scales):
        given = out if out is None or isinstance(out, Tensor) else type(out).__name__
        raise ValueError(
            f"update_scales=True replaces the scales of out, but out={given} has none. "
            "Pass a quantized Tensor or a slice of one, or leave update_scales out."
        )
    check_own_scales(out)
    make_live(out)


def _request(
    x: Any, dtype: Any, quant: Any, layout: Any, update_scales: bool, **search: Any
) -> Request:
    how = tuple(search[name] for name in _SEARCH)
    if update_scales:
        return _finding(x, dtype, layout, how, is_update=True)
    return _given(x, dtype, quant, layout, how)


def _begin_plan(arguments: dict[str, Any]) -> None:
    """A plan that finds scales updates those of an `out` that it makes first."""
    out, quant = arguments["out"], arguments["quant"]
    if flag(arguments["update_scales"], "update_scales"):
        _ready_for_update(out, quant)
    elif quant is None and not (isinstance(out, Tensor) and out._scales):
        shared = None if out is None else share_out(out)
        if out is not None and shared is None:
            raise ValueError(
                f"out is an array of {out.dtype} whose memory no Tensor can share, so "
                "a plan cannot keep scales with it. Pass a Tensor from tb.empty."
            )
        arguments["update_scales"] = True
        others = {k: v for k, v in arguments.items() if k not in ("out", "backend")}
        out = arguments["out"] = _with_new_tables(_request(**others), shared)
        assert out._scales
        # Until the first run, the scales are 1 and the zero points 0.
        for (values, _), number in zip(out._scales.tables, (1, 0), strict=False):
            start = asarray(np.full(values.shape, number, values.dtype))
            values._overwrite(start.to(values.device))


@plannable(_request, inputs=("x",), begin=_begin_plan)
def quantize(
    x: Any,
    dtype: DTypeLike,
    *,
    axis: int | Sequence[int] | None = None,
    block: Sequence[int | None] | None = None,
    mask: int | None = None,
    groups: Sequence[int] | None = None,
    symmetric: bool | None = None,
    scale_dtype: DTypeLike | None = None,
    convention: str | None = None,
    quant: Quant | None = None,
    layout: Layout | str | None = None,
    out: Any = None,
    update_scales: bool = False,
    backend: str | None = None,
) -> Tensor:
    """Store values in a narrow type, with scales that are found or given.

    A symmetric scale is ``max|x|`` over the type's largest value. An asymmetric one
    spreads the type over the block's range, widened to hold 0. An all-zero block gets
    the scale 1, and no scale is below the smallest normal f32. The result saturates.

    A :func:`plan` finds new scales on each run, and its ``out`` carries them.

    Args:
        x: A Tensor or an array. To find scales, all its values must be finite, and
            one that is quantized already is first dequantized into a temporary.
        dtype: ``s8 u8 s4 u4 f8_e4m3 f8_e5m2 f4_e2m1``; with `quant`, any number type.
        axis: As for :class:`Granularity`. By default one scale serves all.
        block: Likewise.
        mask: Likewise.
        groups: Likewise.
        symmetric: Whether the zero point is 0. By default it is, unless the type is
            unsigned, where that would lose all negative values.
        scale_dtype: f32 (the default), f16, bf16 or e8m0. Symmetric e8m0 scales follow
            the MX rule: a block's largest value gets the type's largest exponent.
        convention: As for :class:`Quant`.
        quant: Scales to use, instead of finding them.
        layout: As for :func:`reorder`.
        out: As for :func:`reorder`. If it has a Quant, that is used. If not, the
            result is a new Tensor over its memory.
        update_scales: Find new scales, and write them over those of `out`, which
            decide the blocks and all else about the search. `out` may be a slice of a
            cache, if it takes whole blocks. The cache, its views and plans that read
            them all see the new scales. No Quant changes, nor any other tensor that
            was made from one. After an error, `out` is as it was.
        backend: As for :func:`reorder`.

    >>> t = quantize(np.array([[1, -3.5], [70, 21]], "f4"), "s4", axis=0)
    >>> np.asarray(t).tolist(), t.quant.scale.tolist()
    ([[2, -7], [7, 2]], [[0.5], [10.0]])
    >>> _ = quantize(np.array([[14, -6]], "f4"), "s4", out=t[1:], update_scales=True)
    >>> np.asarray(t).tolist(), t.quant.scale.tolist()
    ([[2, -7], [7, -3]], [[0.5], [2.0]])
    """
    how = axis, block, mask, groups, symmetric, scale_dtype, convention
    if update_scales is not False and flag(update_scales, "update_scales"):
        request = _finding(x, dtype, layout, how, is_update=True)
        _ready_for_update(out, quant)
        return call(request, out, backend)
    carries = isinstance(out, Tensor) and out._scales
    if carries or quant is not None:
        if isinstance(out, Tensor) and not carries:
            out = asarray(out, quant)
        return call(_given(x, dtype, quant, layout, how), out, backend)
    request = _finding(x, dtype, layout, how, is_update=False)
    shared = None if out is None else share_out(out)
    target = None if out is None else shared or asarray(out)
    result = call(request, _with_new_tables(request, target), backend)
    # Its tables may be shared from now on, so no remembered call may write them again.
    result._last_write = (), None
    if target is not shared:
        out[...] = np.asarray(result)
    return result


def _describe_values(srcs: Any, out: Any, layout: Any, dtype: Any) -> Any:
    dtype = "f32" if dtype is None and out is None else dtype
    return reorder_problem.describe(srcs, out, layout, dtype, ())


def _values(t: Any, dtype: Any, layout: Any) -> Request:
    return request_of(_describe_values, [t], (layout, dtype))


@plannable(_values, inputs=("t",))
def dequantize(
    t: Any,
    dtype: DTypeLike | None = None,
    *,
    layout: Layout | str | None = None,
    out: Any = None,
    backend: str | None = None,
) -> Tensor:
    """The values that a tensor's stored numbers stand for.

    Args:
        t: A Tensor. One without a Quant is only converted.
        dtype: The result's type: that of `out`, or else f32.
        layout: As for :func:`reorder`.
        out: As for :func:`reorder`.
        backend: As for :func:`reorder`.

    >>> np.asarray(dequantize(quantize(np.array([1, -3.5, 0.7], "f4"), "s4")))
    array([ 1. , -3.5,  0.5], dtype=float32)
    """
    return call(_values(t, dtype, layout), out, backend)
