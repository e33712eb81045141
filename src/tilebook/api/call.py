"""What every primitive does with its arguments: validate once, then run."""

from functools import partial
from typing import Any

import numpy as np

from tilebook import dispatch
from tilebook.api.creation import asarray, is_array, share
from tilebook.api.recipe import Request as Request
from tilebook.api.recipe import prepare, read_only
from tilebook.api.scales import Scales
from tilebook.api.settle import labelled, settle
from tilebook.api.tensor import Tensor, allocate
from tilebook.backends import Bindable, Bound, Kernel
from tilebook.core.layout import strided
from tilebook.core.spec import check_destination
from tilebook.problems import Problem, reorder


def call(request: Request, out: Any, backend: Any) -> Tensor:
    """Run a primitive.

    A loop tends to write to each `out` in the same way every time round, and on a small
    tensor even looking up the recipe costs more than the copy. So `out` remembers how
    it was last written. It knows the inputs only by their stamps, and keeps none alive.
    """
    if type(out) is not Tensor:
        if out is None:
            return _run(request, None, backend)
        shared = share_out(out)
        result = _run(request, labelled(out, shared, request[4]), backend)
        if shared is None:
            out[...] = np.asarray(result)
        return result
    describe, operands, options, parameters, quant = request
    this = [describe, backend, options, quant]
    for x in operands:
        if type(x) is not Tensor:
            return _run(request, out, backend)
        this.append(x._stamp)
    last, repeat = out._last_write
    if this != last:
        return _run(request, out, backend, this)
    repeat(parameters)
    return out


def _run(
    request: Request, out: Tensor | None, backend: Any, this: Any = None
) -> Tensor:
    describe, operands, options, parameters, _ = request
    inputs = [x if type(x) is Tensor else asarray(x) for x in operands]
    inputs, target, result = settle(request, inputs, out, backend)
    recipe, unsafe = prepare(describe, inputs, options, target, backend)
    if unsafe:
        for k in unsafe:
            copy = reorder.describe, [inputs[k]], (None, None, ()), (), same_scales
            inputs[k] = _run(copy, None, backend)
        _run((describe, inputs, options, parameters, None), target, backend)
        return result or out  # type: ignore[return-value]
    target = target or allocate(recipe.result)
    bound = bind(recipe.kernel, target, inputs)
    if out and this and isinstance(recipe.kernel, Bindable):
        out._last_write = this, bound
    bound(parameters)
    return result or target


def same_scales(inputs: list[Tensor], problem: Problem, backend: Any) -> Scales | None:
    return inputs[0]._scales


def bind(kernel: Kernel, out: Tensor, inputs: list[Tensor]) -> Bound:
    operands = out, *inputs
    buffers = [x._buffer for x in operands]
    for x in operands:
        if x._scales:
            buffers += x._scales.buffers
    if isinstance(kernel, Bindable):
        return kernel.bind(buffers)
    return partial(kernel, buffers)


def forget_plans() -> None:
    """Make later calls choose and build their kernels again."""
    dispatch.forget()


def share_out(out: Any) -> Tensor | None:
    """`out` as a Tensor; None for an array that must be filled from a copy."""
    if not is_array(out):
        raise TypeError(
            f"out must be a Tensor or an array, not a {type(out).__name__}. "
            "Make one with tb.empty or np.empty."
        )
    result = share(out)
    if result is None:
        if not out.flags.writeable:
            raise read_only()
        in_bytes = strided((*out.shape, out.itemsize), (*out.strides, 1))
        check_destination(in_bytes, "out, counted in bytes,")
    return result
