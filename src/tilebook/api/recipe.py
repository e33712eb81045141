"""Validate a call and choose its kernel, once for all tensors of the same kinds."""

from dataclasses import replace
from typing import Any, NamedTuple

from tilebook import dispatch
from tilebook.api.aliasing import overlap, same_elements
from tilebook.api.kind import Kind, kind_of
from tilebook.api.request import Describe, Request
from tilebook.api.staging import staged
from tilebook.api.tensor import Tensor
from tilebook.backends import Kernel
from tilebook.problems import Problem


class Recipe(NamedTuple):
    """A validated call, for any tensors of the same kinds. It holds no buffer."""

    kernel: Kernel
    result: Kind
    side_results: tuple[Kind, ...]
    choice: dispatch.Choice
    problem: Problem


def described(request: Request, inputs: list[Tensor], out: Tensor | None) -> Problem:
    """Only the problem, for which no kernel is chosen."""
    kinds = tuple(x._kind for x in inputs)
    key = request.describe, out and out._kind, kinds, *request.options
    problem: Problem = remembered(_cached_problem, key)
    return problem


def find_recipe(
    request: Request, inputs: list[Tensor], out: Tensor | None, backend: Any
) -> tuple[Recipe, list[int]]:
    """The recipe, and which inputs it could overwrite before it has read them."""
    kinds = []
    same: list[int] = []
    unsafe: list[int] = []
    for k, x in enumerate(inputs):
        kinds.append(x._kind)
        if out is not None and overlap(x, out):
            (same if same_elements(x, out) else unsafe).append(k)
    setting = dispatch.setting(backend, kinds[0].device) if kinds else None
    key = request.describe, out and out._kind, backend, setting, bool(same), (*kinds,)
    recipe: Recipe = remembered(_cached_recipe, key + request.options)
    if same:
        unsafe += [k for k in same if k not in recipe.problem.elementwise]
    return recipe, unsafe


def remembered(function: Any, arguments: tuple[Any, ...]) -> Any:
    try:
        return function(*arguments)
    except TypeError:  # perhaps an argument that can't be hashed; this will say
        return function.__wrapped__(*arguments)


@dispatch.plan_cache
def _cached_problem(
    describe: Describe, out: Kind | None, kinds: tuple[Kind, ...], *options: Any
) -> Problem:
    problem = describe(tuple(kind.spec for kind in kinds), out and out.spec, *options)
    if out and not out.writable:
        raise read_only()
    if any(kind.device != kinds[0].device for kind in (*kinds, out) if kind):
        raise ValueError(
            f"the inputs are on {sorted({kind.device for kind in kinds})}"
            + (f" and out is on {out.device!r}" if out else "")
            + ". Move them all to one device with .to()."
        )
    return problem


@dispatch.plan_cache
def _cached_recipe(
    describe: Describe,
    out: Kind | None,
    backend: Any,
    setting: str | None,
    in_place: bool,
    kinds: tuple[Kind, ...],
    *options: Any,
) -> Recipe:
    problem: Problem = _cached_problem.__wrapped__(describe, out, kinds, *options)
    device = kinds[0].device
    if in_place and problem.elementwise:
        problem = replace(problem, in_place=True)
    choice = dispatch.choose(problem, dispatch.checked_backend(backend, device))
    kernel = choice.kernel
    if choice.device != device:
        kernel = staged(kernel, problem, choice.device)
    result, *others = (kind_of(spec, device, True) for spec in problem.results)
    return Recipe(kernel, result, tuple(others), choice, problem)


def read_only() -> ValueError:
    return ValueError("out is read-only. Pass a writable tensor or array, or none.")
