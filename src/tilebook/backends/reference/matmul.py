"""Matmul by the reference."""

from typing import Any

from numpy.typing import NDArray

import tilebook_reference as ref
from tilebook.backends import Implementation, Kernel
from tilebook.backends.reference.chain import Call
from tilebook.backends.reference.product import factor, finished, offset, scale
from tilebook.problems.matmul import Matmul
from tilebook.problems.product import group_starts


def _build(problem: Matmul) -> Kernel:
    left, right = problem.srcs[:2]

    def product(call: Call) -> NDArray[Any]:
        a, b = (factor(call, problem, k) for k in (1, 2))
        if not (problem.integer and (left.scaling or right.scaling)):
            return ref.matmul(a, b)
        rows = (None,) if a.ndim == 1 else ()
        columns = (..., None) if b.ndim == 1 else ()
        scales = scale(call, 1)[rows], scale(call, 2)[columns]
        offsets = offset(call, 2)[columns] if right.has_offset else None
        total = ref.scaled_matmul(
            a[rows], b[columns], *scales, group_starts(left, right), offsets
        )
        return total.reshape(problem.dst.layout.shape)

    return finished(product, problem)


IMPLEMENTATIONS = (Implementation("numpy", _build),)
