"""Batch-reduce GEMM by the reference."""

from itertools import count
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tilebook_reference as ref
from tilebook.backends import Implementation, Kernel
from tilebook.backends.reference.chain import Call, adapt
from tilebook.backends.reference.product import (
    factor,
    offset,
    outer_scale,
    scale,
    scaled,
)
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
        early, inputs = problem.unscaled_steps, count(1 + 2 * terms)
        if problem.grouped:
            a_scale = in_a_row([scale(call, k).mT for k in lefts]).T
            b_scale = in_a_row([scale(call, k) for k in rights])
            b_offset = in_a_row([offset(call, k) for k in rights])
            v = ref.scaled_matmul(a, b, a_scale, b_scale, _starts(problem), b_offset)
        else:
            v = ref.matmul(a, b)
            if problem.exact_c:
                v, _ = v + call.stored(next(inputs)), next(call.numbers)
            else:
                v = call.run(v, problem.chain[:early], inputs)
            v = scaled(problem, v, *_outer_scales(call, problem))
        return call.run(v, problem.chain[early:], inputs)

    return adapt(result, problem)


def _outer_scales(call: Call, problem: Brgemm) -> list[NDArray[Any]]:
    """One for each row and one for each column. Any term that is not empty has them."""
    if not problem.integer:
        return []
    k = max(range(problem.terms), key=lambda k: problem.srcs[k].layout.shape[-1])
    batch = range(len(problem.srcs[k].layout.shape) - 2)
    rows = outer_scale(call, 1 + k, *batch, -1)
    columns = outer_scale(call, 1 + problem.terms + k, *batch, -2)
    return [rows.reshape(-1, 1), columns.reshape(1, -1)]


def _starts(problem: Brgemm) -> list[int]:
    """Where the groups start, with all blocks joined along K."""
    starts, depth = [], 0
    for a, b in zip(
        problem.srcs[: problem.terms], problem.srcs[problem.terms :], strict=False
    ):
        for _ in range(prod(a.layout.shape[:-2]) if a.layout.span else 0):
            starts += [depth + k for k in group_starts(a, b)]
            depth += a.layout.shape[-1]
    return starts


IMPLEMENTATIONS = (Implementation("numpy", _build),)
