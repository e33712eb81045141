"""Pooling by the reference."""

from typing import Any

from numpy.typing import NDArray

import tilebook_reference as ref
from tilebook.backends import Implementation, Kernel
from tilebook.backends.reference.reduction import kernel_of
from tilebook.problems.pooling import Pooling


def _build(problem: Pooling) -> Kernel:
    _, _, taps, stride, dilation, before, after = zip(*problem.windows, strict=True)
    how = taps, stride, list(zip(before, after, strict=True)), dilation

    def pooled(x: NDArray[Any]) -> NDArray[Any]:
        counting = problem.ceil_mode, problem.count_include_pad
        return ref.pool(problem.op, x, *how, *counting)

    return kernel_of(pooled, problem, problem.integer)


IMPLEMENTATIONS = (Implementation("numpy", _build),)
