"""Concat by the reference."""

import tilebook_reference as ref
from tilebook.backends import Implementation, Kernel
from tilebook.backends.reference.adapter import adapt, array_dtype
from tilebook.problems.concat import Concat


def _build(problem: Concat) -> Kernel:
    axis, dtype = problem.axis, array_dtype(problem.dst)
    return adapt(lambda *xs: ref.concat(xs, axis, dtype), problem)


IMPLEMENTATIONS = (Implementation("numpy", _build),)
