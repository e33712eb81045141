"""What every primitive does with its arguments: validate once, then run."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tilebook import dispatch
from tilebook.api.aliasing import overlap, same_elements
from tilebook.api.creation import asarray, is_array, share
from tilebook.api.kind import Kind, kind_of
from tilebook.api.staging import staged
from tilebook.api.tensor import Tensor, allocate
from tilebook.backends import Kernel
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


def call(request: Request, out: Any, backend: Any, in_place: bool = False) -> Tensor:
    """Run a primitive. Small tensors pay for every line here, so it has few calls."""
    if out is not None and type(out) is not Tensor:
        return _call_into_array(request, out, backend)
    describe, operands, options, parameters = request
    kinds = []
    buffers: list[Any] = [None]
    for x in operands:
        if type(x) is not Tensor:
            x = asarray(x)
        kinds.append(x._kind)
        buffers.append(x._buffer)
    key: Any = describe, out and out._kind, backend, in_place, tuple(kinds), *options
    try:
        recipe = _cached_recipe(*key)
    except TypeError:  # perhaps an argument that can't be hashed; this will say
        recipe = make_recipe(*key)
    if out is None:
        out = allocate(recipe.result)
    elif not in_place:
        low = out._buffer.address
        high = low + out._buffer.size
        for source in buffers[1:]:
            if low - source.size < source.address < high:
                safe, in_place = _without_overlap(
                    operands, out, recipe.problem, backend
                )
                if in_place or safe is not operands:
                    return call(
                        (describe, safe, options, parameters), out, backend, in_place
                    )
                break
    buffers[0] = out._buffer
    recipe.kernel(buffers, parameters)
    result: Tensor = out
    return result


def make_recipe(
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


_cached_recipe = lru_cache(maxsize=dispatch.CACHED_PLANS, typed=True)(make_recipe)


def _without_overlap(
    operands: Sequence[Any], out: Tensor, problem: Problem, backend: Any
) -> tuple[Sequence[Any], bool]:
    """The operands, with a copy for each that the kernel could overwrite unread; and
    whether any that is left is `out` itself. If all is well, the same sequence."""
    safe, in_place, copied = [], False, False
    for x in map(asarray, operands):
        if problem.elementwise and same_elements(x, out):
            in_place = True
        elif overlap(x, out):
            x, copied = (
                call((reorder.describe, (x,), (None, None, ()), ()), None, backend),
                True,
            )
        safe.append(x)
    return (safe if copied else operands), in_place


def _call_into_array(request: Request, out: Any, backend: Any) -> Tensor:
    shared = share_out(out)
    result = call(request, shared or asarray(out), backend)
    if shared is None:
        out[...] = np.asarray(result)
    return result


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
