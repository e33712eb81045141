"""What every primitive does with its arguments: validate once, then run."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tilebook import dispatch
from tilebook.api.creation import asarray, is_array, share
from tilebook.api.recipe import Recipe, find_recipe, read_only
from tilebook.api.request import Request, request_of
from tilebook.api.settle import labelled, may_change, settle
from tilebook.api.tensor import Tensor, allocate
from tilebook.api.updates import updating
from tilebook.backends import Bindable, Bound
from tilebook.core.layout import strided
from tilebook.core.spec import check_destination
from tilebook.problems import reorder


@dataclass(slots=True)
class Prepared:
    """A call with nothing left to check or choose. To repeat it is to call `run` again.
    A Plan keeps that function, and so does the `out` of a call."""

    run: Bound  # takes the request's parameters
    result: Tensor
    side_results: list[Tensor]
    recipe: Recipe
    inputs: list[Tensor]  # kept alive here, as `run` may know only their addresses
    holds_memory: bool  # whether `run` itself keeps a tensor alive


def call(request: Request, out: Any, backend: Any) -> Tensor:
    """Run a primitive.

    A loop tends to write to each `out` in the same way every time round, and on a small
    tensor even looking up the recipe costs more than the copy. So `out` remembers how
    it was last written. It knows the inputs only by their stamps, and keeps none alive.
    """
    this = None
    if type(out) is Tensor:
        this = [request.describe, backend, request.options, request.quant]
        for x in request.operands:
            if type(x) is not Tensor:
                this = None
                break
            this.append(x._stamp)
        last, run = out._last_write
        if this == last:
            run(request.parameters)
            return out
    prepared = prepare(request, out, backend)
    if this and not (
        prepared.holds_memory or may_change(request, request.operands, out)
    ):
        out._last_write = this, prepared.run
    prepared.run(request.parameters)
    return prepared.result


def prepare(request: Request, out: Any, backend: Any) -> Prepared:
    """Validate a call, choose its kernel, and allocate its results. It runs nothing."""
    given, array_to_fill = out, None
    if out is not None and type(out) is not Tensor:
        shared = share_out(out)
        given = labelled(out, shared, request)
        array_to_fill = None if shared else out
    inputs = [x if type(x) is Tensor else asarray(x) for x in request.operands]
    inputs, target, result = settle(request, inputs, given, backend)
    recipe, unsafe = find_recipe(request, inputs, target, backend)
    copies = []
    if unsafe:
        for k in unsafe:
            # The copy shares the input's tables, so a plan sees their updates.
            copies.append(prepare(_copy_of(inputs[k]._with(None)), None, backend))
            inputs[k] = copies[-1].result._with(inputs[k]._scales)
        recipe, _ = find_recipe(request, inputs, target, backend)
    target = target or allocate(recipe.result)
    result = result or target
    side_results = [*map(allocate, recipe.side_results)] if recipe.side_results else []
    run = _bind(recipe, [target, *inputs], side_results)
    holds_memory = not isinstance(recipe.kernel, Bindable)
    if request.finds:
        run = updating(run, inputs[0], result)
    if unsafe or array_to_fill is not None:
        run = partial(_run_with_copies, copies, run, result, array_to_fill)
        holds_memory = True
    return Prepared(run, result, side_results, recipe, inputs, holds_memory)


def _bind(recipe: Recipe, operands: list[Tensor], side_results: list[Tensor]) -> Bound:
    """The buffers go in the order of the problem's `specs`."""
    buffers = [x._buffer for x in operands]
    for x in operands:
        if x._scales:
            buffers += x._scales.buffers
    for x in side_results:
        buffers.append(x._buffer)
    if isinstance(recipe.kernel, Bindable):
        return recipe.kernel.bind(buffers)
    return partial(recipe.kernel, buffers)


def _run_with_copies(
    copies: list[Prepared], run: Bound, result: Tensor, array: Any, parameters: Any
) -> None:
    """First save the inputs that `run` would overwrite before it has read them. Last
    fill an `out` whose memory no Tensor can share."""
    for copy in copies:
        copy.run(())
    run(parameters)
    if array is not None:
        array[...] = np.asarray(result)


def _copy_of(x: Tensor) -> Request:
    return request_of(reorder.describe, [x], (None, None, ()))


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
