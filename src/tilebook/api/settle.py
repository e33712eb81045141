"""Decide which scales a call's result carries."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from tilebook.api.attach import fitted, with_quant
from tilebook.api.creation import asarray
from tilebook.api.kind import kind_of
from tilebook.api.recipe import described
from tilebook.api.request import Request
from tilebook.api.tensor import Tensor, allocate
from tilebook.core import dtypes
from tilebook.core.quant import Quant


def settle(
    request: Request, inputs: list[Tensor], out: Tensor | None, backend: Any
) -> tuple[list[Tensor], Tensor | None, Tensor | None]:
    """Decide the result's scales. Returns the inputs and the destination as the kernel
    sees them, which is without scales if those only travel along, and the result."""
    quant, travel, scales = request.quant, request.travel, None
    carried = out._scales if out else travel and any(x._scales for x in inputs)
    if request.finds or (not carried and quant is None):
        return inputs, out, out
    problem = described(request, inputs, out)
    dst, device = problem.dst, (out or inputs[0]).device
    if quant is not None:
        scales = fitted(quant, dst.layout.shape, dst.dtype, device)
        if out is None and request.dtype is None:
            _warn_of_a_missing_dtype(quant, dst.dtype)
    elif travel and all(x.dtype == dst.dtype for x in inputs):
        # A new result must not follow later updates of its inputs' scales.
        scales = travel(inputs if out else [*map(_as_now, inputs)], problem, backend)
    if out is None:
        if scales is None:
            raise ValueError(
                "xs have Quants that cannot be joined into one. Pass dtype for their "
                "values, or quant to requantize them."
            )
        out = allocate(kind_of(dst, device, True))._with(scales)
    elif scales and not scales.same(out._scales):
        if not travel:
            raise ValueError(
                f"quant={scales.quant!r} contradicts out, which has {out.quant!r}. "
                "Leave quant out: out decides it, and tb.empty takes one."
            )
        scales = None
    # Under a negative scale, the largest stored number is the smallest value.
    if travel and scales and not (problem.compares and scales.has_negative):
        return [x._with(None) for x in inputs], out._with(None), out
    if out._scales and out._scales.has_zero:
        zeros = np.flatnonzero(out._scales.quant.scale.astype(np.float32) == 0)
        raise ValueError(
            f"the result's scale number {zeros[0]} is 0, and storing a value divides "
            "by its scale. Pass a quant without zeros; any scale stores a block of 0s."
        )
    return inputs, out, out


def _as_now(x: Tensor) -> Tensor:
    """The same stored numbers, under scales that no update will change."""
    return x._with(x._scales.snapshot()) if x._scales and x._scales.live else x


def may_change(request: Request, inputs: Sequence[Tensor], out: Tensor) -> bool:
    """Whether `settle` compared scales that an update can change."""
    if not out._scales or (request.travel is None and request.quant is None):
        return False
    compared = [out, *inputs] if request.travel else [out]
    return any(x._scales and x._scales.live for x in compared)


def _warn_of_a_missing_dtype(quant: Quant, stored: dtypes.DType) -> None:
    if quant._made_for not in (None, dtypes.name(stored)):
        warnings.warn(
            f"quant was made for {quant._made_for}, but without dtype the result is "
            f"stored as {dtypes.name(stored)}. Pass dtype={quant._made_for!r}, or "
            f"dtype={dtypes.name(stored)!r} if that is what you mean.",
            stacklevel=6,  # past settle, prepare, call or Plan, and the public function
        )


def labelled(out: Any, shared: Tensor | None, request: Request) -> Tensor:
    """An array as a Tensor. It cannot carry scales, so it takes the call's."""
    return with_quant(shared or asarray(out), request.quant)
