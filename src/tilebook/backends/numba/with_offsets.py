"""The general path of an integer matmul or brgemm whose weights have offsets."""

from tilebook.backends import Implementation, Kernel
from tilebook.backends.numba.offset_sums import offset_sums
from tilebook.lowering import Unrelated
from tilebook.problems.product import Product, have_offsets


def _build(problem: Product) -> Kernel:
    if not (problem.integer and have_offsets(problem.factors)):
        raise Unrelated
    return offset_sums(problem)


WITH_OFFSETS = Implementation("offsets", _build)
