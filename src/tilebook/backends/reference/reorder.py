"""Reorder by the reference."""

import tilebook_reference as ref
from tilebook.backends import Implementation, Kernel
from tilebook.backends.reference.adapter import adapt, array_dtype
from tilebook.backends.reference.chain import chained
from tilebook.problems.reorder import Reorder


def _build(problem: Reorder) -> Kernel:
    if problem.chain:
        return chained(problem)
    dtype = array_dtype(problem.dst)
    return adapt(lambda x: ref.convert(x, dtype), problem)


IMPLEMENTATIONS = (Implementation("numpy", _build),)
