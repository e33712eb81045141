"""Reorder by the reference."""

import tilebook_reference as ref
from tilebook.backends import Implementation, Kernel
from tilebook.backends.reference.adapter import adapt, array_dtype
from tilebook.problems.reorder import Reorder


def _build(problem: Reorder) -> Kernel:
    dtype = array_dtype(problem.dst)
    return adapt(lambda x: ref.convert(x, dtype), [problem.src], problem.dst)


IMPLEMENTATIONS = (Implementation("numpy", _build),)
