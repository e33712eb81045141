"""What every primitive does with its arguments: validate once, then run."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tilebook import dispatch
from tilebook.api.aliasing import overlap, same_elements
from tilebook.api.creation import asarray, is_array, share
from tilebook.api.kind import Kind, kind_of
from tilebook.api.staging import staged
from tilebook.api.tensor import Tensor, allocate
from tilebook.backends import Bindable, Bound, Kernel
from tilebook.core.layout import strided
from tilebook.core.spec import check_destination
from tilebook.problems import Problem, reorder

# Takes the inputs' specs, out's spec or None, then the options.
Describe: TypeAlias = Callable[..., Problem]
# A call's arguments, sorted: the describer, the tensors, the options that choose the
# kernel, and the parameters that it takes at run time.
Request: TypeAlias = tuple[Describe, Sequence[Any], tuple[Any, ...], Sequence[float]]


class Recipe(NamedTuple):
    """A validated call, for any tensors of the same kinds. It holds no buffer."""

    kernel: Kernel
    result: Kind
    choice: dispatch.Choice
    problem: Problem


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
        result = _run(request, shared or asarray(out), backend)
        if shared is None:
            out[...] = np.asarray(result)
        return result
    describe, operands, options, parameters = request
    this = [describe, backend, options]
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
    describe, operands, options, parameters = request
    inputs = [x if type(x) is Tensor else asarray(x) for x in operands]
    recipe, unsafe = prepare(describe, inputs, options, out, backend)
    if unsafe:
        for k in unsafe:
            copy = reorder.describe, [inputs[k]], (None, None, ()), ()
            inputs[k] = _run(copy, None, backend)
        return _run((describe, inputs, options, parameters), out, backend)
    result = out or allocate(recipe.result)
    bound = bind(recipe.kernel, result, inputs)
    if this and isinstance(recipe.kernel, Bindable):
        result._last_write = this, bound
    bound(parameters)
    return result


def prepare(
    describe: Describe,
    inputs: list[Tensor],
    options: tuple[Any, ...],
    out: Tensor | None,
    backend: Any,
) -> tuple[Recipe, list[int]]:
    """The recipe, and which inputs it could overwrite before it has read them."""
    kinds = []
    same: list[int] = []
    unsafe: list[int] = []
    for k, x in enumerate(inputs):
        kinds.append(x._kind)
        if out is not None and overlap(x, out):
            (same if same_elements(x, out) else unsafe).append(k)
    key: Any = describe, out and out._kind, backend, bool(same), tuple(kinds), *options
    try:
        recipe = _cached_recipe(*key)
    except TypeError:  # perhaps an argument that can't be hashed; this will say
        recipe = _make_recipe(*key)
    return recipe, unsafe if recipe.problem.in_place else unsafe + same


def bind(kernel: Kernel, out: Tensor, inputs: list[Tensor]) -> Bound:
    buffers = [x._buffer for x in (out, *inputs)]
    if isinstance(kernel, Bindable):
        return kernel.bind(buffers)
    return partial(kernel, buffers)


def _make_recipe(
    describe: Describe,
    out: Kind | None,
    backend: Any,
    in_place: bool,
    kinds: tuple[Kind, ...],
    *options: Any,
) -> Recipe:
    problem = describe(tuple(kind.spec for kind in kinds), out and out.spec, *options)
    if out and not out.writable:
        raise _read_only()
    device = kinds[0].device
    if any(kind.device != device for kind in (*kinds, out) if kind):
        raise ValueError(
            f"the inputs are on {sorted({kind.device for kind in kinds})}"
            + (f" and out is on {out.device!r}" if out else "")
            + ". Move them all to one device with .to()."
        )
    problem = replace(problem, in_place=in_place and problem.elementwise)
    choice = dispatch.choose(problem, dispatch.checked_backend(backend, device))
    kernel = choice.kernel
    if choice.device != device:
        kernel = staged(kernel, problem, choice.device)
    return Recipe(kernel, kind_of(problem.dst, device, True), choice, problem)


_cached_recipe = lru_cache(maxsize=dispatch.CACHED_PLANS, typed=True)(_make_recipe)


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
            raise _read_only()
        in_bytes = strided((*out.shape, out.itemsize), (*out.strides, 1))
        check_destination(in_bytes, "out, counted in bytes,")
    return result


def _read_only() -> ValueError:
    return ValueError("out is read-only. Pass a writable tensor or array, or none.")
