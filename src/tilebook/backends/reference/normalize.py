"""Softmax and the norms by the reference."""

from typing import Any

from numpy.typing import NDArray

import tilebook_reference as ref
from tilebook.backends import Implementation, Kernel
from tilebook.backends.reference.reduction import kernel_of
from tilebook.problems.normalize import Normalize


def _build(problem: Normalize) -> Kernel:
    def normalized(x: NDArray[Any]) -> NDArray[Any]:
        if problem.op == "layer_norm":
            return ref.layer_norm(x, axis=problem.axes, eps=problem.eps)
        if problem.op == "rms_norm":
            return ref.rms_norm(x, axis=problem.axes, eps=problem.eps)
        return ref.softmax(x, problem.axes[0], log=problem.op == "log_softmax")

    return kernel_of(normalized, problem)


IMPLEMENTATIONS = (Implementation("numpy", _build),)
