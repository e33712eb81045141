"""Concat by the reference."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import tilebook_reference as ref
from tilebook.backends import Implementation, Kernel
from tilebook.backends.reference.adapter import array_dtype
from tilebook.backends.reference.chain import Call, adapt
from tilebook.problems.concat import Concat


def _build(problem: Concat) -> Kernel:
    dtype = np.float32 if problem.dst.scaling else array_dtype(problem.dst)

    def result(call: Call) -> NDArray[Any]:
        xs = [call.values(1 + k) for k in range(len(problem.srcs))]
        return ref.concat(xs, problem.axis, dtype)

    return adapt(result, problem)


IMPLEMENTATIONS = (Implementation("numpy", _build),)
