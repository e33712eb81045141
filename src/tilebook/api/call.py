"""What every primitive does with its arguments: validate once, then run."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tilebook import dispatch
from tilebook.api.aliasing import overlap, same_elements
from tilebook.api.attach import fitted, with_quant
from tilebook.api.creation import asarray, is_array, share
from tilebook.api.kind import Kind, kind_of
from tilebook.api.scales import Scales
from tilebook.api.staging import staged
from tilebook.api.tensor import Tensor, allocate
from tilebook.backends import Bindable, Bound, Kernel
from tilebook.core.layout import strided
from tilebook.core.quant import Quant
from tilebook.core.spec import check_destination
from tilebook.problems import Problem, reorder

# Takes the inputs' specs, out's spec or None, then the options.
Describe: TypeAlias = Callable[..., Problem]
# A call's arguments, sorted: the describer, the tensors, the options that choose the
# kernel, the parameters that it takes at run time, and the result's scales. Those are
# None, a Quant, Scales, or, where bits only move, a function that gives the scales that
# travel along. It takes the inputs, the problem and the back end, and may give None.
Request: TypeAlias = tuple[
    Describe, Sequence[Any], tuple[Any, ...], Sequence[float], Any
]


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
    key = describe, out and out._kind, tuple(x._kind for x in inputs), *options
    problem = _remembered(_cached_problem, key)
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
    recipe: Recipe = _remembered(_cached_recipe, key)
    if same:
        unsafe += [k for k in same if k not in recipe.problem.elementwise]
    return recipe, unsafe


def _remembered(function: Any, arguments: tuple[Any, ...]) -> Any:
    try:
        return function(*arguments)
    except TypeError:  # perhaps an argument that can't be hashed; this will say
        return function.__wrapped__(*arguments)


def bind(kernel: Kernel, out: Tensor, inputs: list[Tensor]) -> Bound:
    operands = out, *inputs
    buffers = [x._buffer for x in operands]
    for x in operands:
        if x._scales:
            buffers += x._scales.buffers
    if isinstance(kernel, Bindable):
        return kernel.bind(buffers)
    return partial(kernel, buffers)


@lru_cache(maxsize=dispatch.CACHED_PLANS, typed=True)
def _cached_problem(
    describe: Describe, out: Kind | None, kinds: tuple[Kind, ...], *options: Any
) -> Problem:
    problem = describe(tuple(kind.spec for kind in kinds), out and out.spec, *options)
    if out and not out.writable:
        raise _read_only()
    if any(kind.device != kinds[0].device for kind in (*kinds, out) if kind):
        raise ValueError(
            f"the inputs are on {sorted({kind.device for kind in kinds})}"
            + (f" and out is on {out.device!r}" if out else "")
            + ". Move them all to one device with .to()."
        )
    return problem


@lru_cache(maxsize=dispatch.CACHED_PLANS, typed=True)
def _cached_recipe(
    describe: Describe,
    out: Kind | None,
    backend: Any,
    in_place: bool,
    kinds: tuple[Kind, ...],
    *options: Any,
) -> Recipe:
    problem = _cached_problem.__wrapped__(describe, out, kinds, *options)
    device = kinds[0].device
    problem = replace(problem, in_place=in_place and bool(problem.elementwise))
    choice = dispatch.choose(problem, dispatch.checked_backend(backend, device))
    kernel = choice.kernel
    if choice.device != device:
        kernel = staged(kernel, problem, choice.device)
    return Recipe(kernel, kind_of(problem.dst, device, True), choice, problem)


def forget_plans() -> None:
    """Make later calls choose and build their kernels again."""
    _cached_recipe.cache_clear()
    dispatch.choose.cache_clear()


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
