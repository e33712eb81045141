"""Batch-reduce GEMM by the reference."""

from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tilebook_reference as ref
from tilebook.backends import Implementation, Kernel
from tilebook.backends.reference.chain import Call, adapt
from tilebook.backends.reference.product import factor, first_along, scale, scaled
from tilebook.problems.brgemm import Brgemm
from tilebook.problems.product import group_starts


def _build(problem: Brgemm) -> Kernel:
    terms = problem.terms
    lefts, rights = range(1, 1 + terms), range(1 + terms, 1 + 2 * terms)

    def in_a_row(xs: list[NDArray[Any]]) -> NDArray[Any]:
        """All blocks of one side joined along K, which has been moved to the front."""
        return np.concatenate(
            [x.reshape(np.prod(x.shape[:-1]), x.shape[-1]) for x in xs]
        )

    def result(call: Call) -> NDArray[Any]:
        a = in_a_row([factor(call, problem, k).mT for k in lefts]).T
        b = in_a_row([factor(call, problem, k) for k in rights])
        a_scale = in_a_row([scale(call, k).mT for k in lefts]).T
        b_scale = in_a_row([scale(call, k) for k in rights])
        early, inputs = problem.unscaled_steps, count(1 + 2 * terms)
        if problem.grouped:
            v = ref.scaled_matmul(a, b, a_scale, b_scale, _starts(problem))
        else:
            v = ref.matmul(a, b)
            if problem.exact_c:
                v, _ = v + call.stored(next(inputs)), next(call.numbers)
            else:
                v = call.run(v, problem.chain[:early], inputs)
            v = scaled(problem, v, first_along(a_scale, 1), first_along(b_scale, 0))
        return call.run(v, problem.chain[early:], inputs)

    return adapt(result, problem)


def _starts(problem: Brgemm) -> list[int]:
    """Where the groups start, with all blocks joined along K."""
    starts, depth = [], 0
    for a, b in zip(
        problem.srcs[: problem.terms], problem.srcs[problem.terms :], strict=False
    ):
        for _ in np.ndindex(a.layout.shape[:-2]):
            starts += [depth + k for k in group_starts(a, b)]
            depth += a.layout.shape[-1]
    return starts


IMPLEMENTATIONS = (Implementation("numpy", _build),)
