"""Decide which scales a call's result carries."""

from typing import Any

import numpy as np

from tilebook.api.attach import fitted, with_quant
from tilebook.api.creation import asarray
from tilebook.api.kind import kind_of
from tilebook.api.recipe import Request, described
from tilebook.api.scales import Scales
from tilebook.api.tensor import Tensor, allocate
from tilebook.core.quant import Quant


def settle(
    request: Request, inputs: list[Tensor], out: Tensor | None, backend: Any
) -> tuple[list[Tensor], Tensor | None, Tensor | None]:
    """Decide the result's scales. Returns the inputs and the destination as the kernel
    sees them, which is without scales if those only travel along, and the result."""
    describe, _, options, _, quant = request
    travels = callable(quant)
    carried = out._scales if out else travels and any(x._scales for x in inputs)
    if not carried and (quant is None or travels):
        return inputs, out, out
    problem = described(describe, inputs, options, out)
    dst, device = problem.dst, (out or inputs[0]).device
    scales = quant if isinstance(quant, Scales) else None
    if isinstance(quant, Quant):
        scales = fitted(quant, dst.layout.shape, dst.dtype, device)
    elif travels and all(x.dtype == dst.dtype for x in inputs):
        scales = quant(inputs, problem, backend)
    if out is None:
        if scales is None:
            raise ValueError(
                "xs have Quants that cannot be joined into one. Pass dtype for their "
                "values, or quant to requantize them."
            )
        out = allocate(kind_of(dst, device, True))._with(scales)
    elif scales and not scales.same(out._scales):
        if not travels:
            raise ValueError(
                f"quant={scales.quant!r} contradicts out, which has {out.quant!r}. "
                "Leave quant out: out decides it, and tb.empty takes one."
            )
        scales = None
    if travels and scales:
        return [x._with(None) for x in inputs], out._with(None), out
    if out._scales and out._scales.has_zero:
        zeros = np.flatnonzero(out._scales.quant.scale.astype(np.float32) == 0)
        raise ValueError(
            f"the result's scale number {zeros[0]} is 0, and storing a value divides "
            "by its scale. Pass a quant without zeros; any scale stores a block of 0s."
        )
    return inputs, out, out


def labelled(out: Any, shared: Tensor | None, quant: Any) -> Tensor:
    """`out` as a Tensor. An array cannot carry scales, so it takes the call's."""
    tensor = shared or asarray(out)
    if isinstance(quant, Scales) and tensor is not out:
        return tensor._with(quant)
    given = isinstance(quant, Quant) and tensor is not out
    return with_quant(tensor, quant if given else None)
