"""What the reference's reductions share: the way into and out of float64."""

from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tilebook_reference as ref
from tilebook.backends import Kernel
from tilebook.backends.reference.chain import Call, adapt
from tilebook.problems import Problem


def kernel_of(
    function: Callable[[NDArray[Any]], NDArray[Any]],
    problem: Problem,
    integer: bool = False,
) -> Kernel:
    """Apply `function` to the first source's values, then round and run the chain."""
    register = np.int32 if integer else np.float32

    def result(call: Call) -> NDArray[Any]:
        v = function(ref.convert(call.values(1), register))
        return call.run(ref.convert(v, register), problem.chain, count(2))

    return adapt(result, problem)
