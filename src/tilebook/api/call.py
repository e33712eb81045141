"""What every primitive does with its arguments: validate once, then run."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tilebook import dispatch
from tilebook.api import arrays
from tilebook.api.creation import asarray, is_array, share
from tilebook.api.kind import Kind, kind_of
from tilebook.api.staging import staged
from tilebook.api.tensor import Tensor, allocate
from tilebook.backends import Kernel
from tilebook.core import dtypes
from tilebook.core.layout import strided
from tilebook.core.spec import check_destination
from tilebook.problems import Problem, reorder

# Takes the inputs' specs, out's spec or None, then the primitive's other arguments.
Describe: TypeAlias = Callable[..., Problem]


class Recipe(NamedTuple):
    """A validated call, for any tensors of the same kinds. It holds no buffer."""

    kernel: Kernel
    result: Kind
    choice: dispatch.Choice


def call(
    describe: Describe,
    operands: Sequence[Any],
    out: Any,
    backend: Any,
    options: tuple[Any, ...],
) -> Tensor:
    """Run a primitive. Small tensors pay for every line here, so it has few calls."""
    if out is not None and type(out) is not Tensor:
        result = share_out(out)
        if result is not None:
            return call(describe, operands, result, backend, options)
        result = call(describe, operands, asarray(out), backend, options)
        out[...] = np.asarray(result)
        return result
    inputs, kinds = [], []
    for x in operands:
        if type(x) is not Tensor:
            x = asarray(x)
        inputs.append(x)
        kinds.append(x._kind)
    key = describe, out and out._kind, backend, tuple(kinds), *options
    try:
        kernel, result_kind, _ = _cached_recipe(*key)
    except TypeError:  # perhaps an argument that can't be hashed; this will say
        kernel, result_kind, _ = make_recipe(*key)
    result = out or allocate(result_kind)
    target = result._buffer
    buffers = [target]
    for x in inputs:
        source = x._buffer
        if -source.size < source.address - target.address < target.size and overlap(
            x, result
        ):
            safe = [_copy(x, backend) if overlap(x, result) else x for x in inputs]
            return call(describe, safe, result, backend, options)
        buffers.append(source)
    kernel(buffers)
    return result


def make_recipe(
    describe: Describe,
    out: Kind | None,
    backend: Any,
    kinds: tuple[Kind, ...],
    *options: Any,
) -> Recipe:
    problem = describe([kind.spec for kind in kinds], out and out.spec, *options)
    if out and not out.writable:
        raise _read_only()
    device = kinds[0].device
    if any(kind.device != device for kind in (*kinds, out) if kind):
        raise ValueError(
            f"the inputs are on {sorted({kind.device for kind in kinds})}"
            + (f" and out is on {out.device!r}" if out else "")
            + ". Move them all to one device with .to()."
        )
    choice = dispatch.choose(problem, dispatch.checked_backend(backend, device))
    kernel = choice.kernel
    if choice.device != device:
        kernel = staged(kernel, problem.dst, choice.device)
    return Recipe(kernel, kind_of(problem.dst, device, True), choice)


_cached_recipe = lru_cache(maxsize=dispatch.CACHED_PLANS, typed=True)(make_recipe)


def share_out(out: Any) -> Tensor | None:
    """`out` as a Tensor; None for an array that must be filled from a copy."""
    if not is_array(out):
        raise TypeError(
            f"out must be a Tensor or an array, not a {type(out).__name__}. "
            "Make one with tb.empty or np.empty."
        )
    result = share(out)
    if result is None and not out.flags.writeable:
        raise _read_only()
    if result is None:  # its strides are not whole elements, so check it byte by byte
        shape, strides = (*out.shape, out.itemsize), (*out.strides, 1)
        check_destination(strided(shape, strides), "out, in bytes,")
    return result


def overlap(a: Tensor, b: Tensor) -> bool:
    """Whether two tensors may share a byte. In doubt they do."""
    one, other = a._buffer, b._buffer
    if one.space is not other.space or not (one.size and other.size):
        return False
    if not -one.size < one.address - other.address < other.size:
        return False
    if a.device != "cpu" or 4 in (dtypes.bits(a.dtype), dtypes.bits(b.dtype)):
        return True
    # Two column ranges of one matrix interleave without touching, and need no copy.
    places = [arrays.places(x._kind.spec, x._buffer.to_host()) for x in (a, b)]
    try:
        return bool(np.shares_memory(places[0], places[1], max_work=10_000))  # type: ignore[arg-type]
    except (np.exceptions.TooHardError, OverflowError):
        return True


def _copy(x: Tensor, backend: Any) -> Tensor:
    return call(reorder.describe, (x,), None, backend, (None, None))


def _read_only() -> ValueError:
    return ValueError("out is read-only. Pass a writable tensor or array, or none.")
