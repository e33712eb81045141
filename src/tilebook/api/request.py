"""A primitive's arguments, sorted by what they decide."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from tilebook.api.scales import Scales
from tilebook.api.tensor import Tensor
from tilebook.core.quant import Quant, checked_quant
from tilebook.problems import Problem

# Takes the operands' specs, out's spec or None, then the options.
Describe: TypeAlias = Callable[..., Problem]
# Takes the inputs, the problem and the back end. Gives the scales under which the
# result can keep the inputs' stored numbers, or None if there are none.
Travel: TypeAlias = Callable[[list[Tensor], Any, Any], Scales | None]


@dataclass(slots=True, init=False)
class Request:
    """At most one of `quant`, `travel` and `finds` gives the result its scales."""

    describe: Describe
    operands: Sequence[Any]  # Tensors, or whatever `asarray` takes
    options: tuple[Any, ...]  # they choose the kernel
    # Works the options out again, if they depend on scales, which an update may change.
    present_options: Callable[[], tuple[Any, ...]] | None
    parameters: Sequence[float]  # the kernel takes them when it runs
    dtype: Any  # as the caller gave it
    quant: Quant | None  # likewise
    travel: Travel | None  # where bits only move
    finds: bool  # `quantize` writes new scales into the tables of `out`


def request_of(
    describe: Describe,
    operands: Sequence[Any],
    options: tuple[Any, ...],
    parameters: Sequence[float] = (),
    dtype: Any = None,
    quant: Any = None,
    travel: Travel | None = None,
    finds: bool = False,
) -> Request:
    """Python calls a function faster than an `__init__`, and a small call feels it."""
    request = Request()
    request.describe = describe
    request.operands = operands
    request.options = options
    request.present_options = None
    request.parameters = parameters
    request.dtype = dtype
    request.quant = None if quant is None else checked_quant(quant)
    request.travel = travel
    request.finds = finds
    return request
