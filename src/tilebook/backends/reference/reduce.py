"""Reduce by the reference."""

from typing import Any

from numpy.typing import NDArray

import tilebook_reference as ref
from tilebook.backends import Implementation, Kernel
from tilebook.backends.reference.reduction import kernel_of
from tilebook.problems.reduce import Reduce


def _build(problem: Reduce) -> Kernel:
    def reduced(x: NDArray[Any]) -> NDArray[Any]:
        how = problem.axes, problem.keepdims, problem.p, problem.eps
        return ref.reduce(problem.op, x, *how)

    return kernel_of(reduced, problem, problem.integer)


IMPLEMENTATIONS = (Implementation("numpy", _build),)
