"""Quantize and dequantize: reorders whose scales are found, given or applied."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tilebook.api.call import call, prepare, share_out
from tilebook.api.creation import asarray
from tilebook.api.plan import plannable
from tilebook.api.request import Request, request_of
from tilebook.api.scales import Scales, Table
from tilebook.api.tensor import Tensor
from tilebook.core import dtypes
from tilebook.core import quant_checks as checks
from tilebook.core.granularity import Block, Spelling
from tilebook.core.layout import Layout
from tilebook.core.quant import Quant
from tilebook.problems import reorder as reorder_problem
from tilebook.problems import scales as scales_problem

_SCANNED = 1 << 16  # elements at a time, in the search for one that is not finite
_LONG_SEARCH = 1 << 24  # elements


def _plans_cannot_search() -> ValueError:
    return ValueError(
        "a plan cannot find scales, since the result carries new ones each time. "
        "Pass quant or an out that has one, or call tb.quantize."
    )


def _describe_into(srcs: Any, out: Any, *options: Any) -> Any:
    if out is None or not out.scaling:
        raise _plans_cannot_search()
    return reorder_problem.describe(srcs, out, *options)


def _given(x: Any, dtype: Any, quant: Any, layout: Any, **search: Any) -> Request:
    if asked := search and [f"{k}={x!r}" for k, x in search.items() if x is not None]:
        if quant is None:
            raise _plans_cannot_search()
        raise ValueError(
            f"{', '.join(asked)} would say how to find scales, but quant or out gives "
            "them. Leave one or the other out."
        )
    options = layout, dtypes.resolve(dtype), ()
    if quant is None:
        return request_of(_describe_into, [x], options)
    return request_of(reorder_problem.describe, [x], options, (), dtype, quant)


@plannable(_given, inputs=("x",))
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
    backend: str | None = None,
) -> Tensor:
    """Store values in a narrow type, with scales that are found or given.

    A symmetric scale is ``max|x|`` over the type's largest value. An asymmetric one
    spreads the type over the block's range, widened to hold 0. An all-zero block gets
    the scale 1, and no scale is below the smallest normal f32. The result saturates.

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
        backend: As for :func:`reorder`.

    >>> t = quantize(np.array([[1, -3.5], [70, 21]], "f4"), "s4", axis=0)
    >>> np.asarray(t).tolist(), t.quant.scale.tolist()
    ([[2, -7], [7, 2]], [[0.5], [10.0]])
    """
    if isinstance(out, Tensor) and not out._scales:
        out = asarray(out, quant)
    elif isinstance(out, Tensor) and quant is None:
        quant = out.quant
    if quant is not None:
        search: dict[str, Any] = {}  # filling it takes as long as a small call
        if not (axis is None and block is None and mask is None and groups is None):
            search = {"axis": axis, "block": block, "mask": mask, "groups": groups}
        if not (symmetric is None and scale_dtype is None and convention is None):
            search |= {"symmetric": symmetric, "scale_dtype": scale_dtype}
            search |= {"convention": convention}
        return call(_given(x, dtype, quant, layout, **search), out, backend)
    x = asarray(x)
    blocks = Spelling.checked(axis, block, mask, groups).block_in(x.shape)
    stored, symmetric, scale_type = checks.checked_search(
        dtype, symmetric, "f32" if scale_dtype is None else scale_dtype
    )
    convention = checks.checked_convention(
        "onednn" if convention is None else convention
    )
    if prod(x.shape) >= _LONG_SEARCH:  # so refuse a bad result before it, not after
        target = None if out is None else share_out(out) or asarray(out)
        spec = target._kind.spec if target else None
        reorder_problem.describe((x._kind.spec,), spec, layout, stored, ())
    if x._scales:
        x = dequantize(x, backend=backend)
    tables = _find(x, blocks, stored, symmetric, scale_type, backend)
    scales = Scales(
        tables,
        convention,
        saturate=True,
        maybe_zero=False,
        made_for=dtypes.name(stored),
    )
    if isinstance(out, Tensor):
        out = out._with(scales)
    request = request_of(
        reorder_problem.describe, [x], (layout, stored, ()), found=scales
    )
    return call(request, out, backend)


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


def _find(
    x: Tensor, block: Block, stored: Any, symmetric: bool, scale: Any, backend: Any
) -> tuple[Table, ...]:
    request = request_of(
        scales_problem.describe, [x], (block, stored, symmetric, scale)
    )
    search = prepare(request, None, backend)
    search.run(())
    tables = search.result, *search.side_results
    # Scales are not negative, so the largest bit pattern is the largest, or a NaN.
    found = tables[0].to("cpu").data
    worst = found.view(f"u{found.itemsize}").max(keepdims=True, initial=0)
    if not np.isfinite(worst.view(found.dtype).astype(np.float32)):
        raise _not_finite(x) or checks.scale_overflow(scale)
    return tuple(Table(t, block) for t in tables)


def _not_finite(x: Tensor) -> ValueError | None:
    values = np.asarray(x)
    with np.errstate(all="ignore"):
        for start in range(0, values.size, _SCANNED):
            bad = ~np.isfinite(values.flat[start : start + _SCANNED].astype(np.float32))
            if bad.any():
                at = tuple(map(int, np.unravel_index(start + bad.argmax(), x.shape)))
                return ValueError(
                    f"x at {at} is {values[at]}, and no scale fits that. Replace it, "
                    "as np.nan_to_num does, or give the scales as quant."
                )
    return None
