"""The general path of matmul, brgemm and conv for factors that have offsets."""

from dataclasses import replace

from tilebook.backends import Implementation, Kernel
from tilebook.backends.copies import on_copies
from tilebook.backends.numba import reorder
from tilebook.backends.numba.offset_sums import offset_sums
from tilebook.backends.numba.product.driver import build
from tilebook.core.dtypes import BY_NAME
from tilebook.core.layout import dense_like
from tilebook.core.spec import Spec
from tilebook.core.storage import HostBuffer
from tilebook.lowering import Unrelated
from tilebook.problems.product import Product, have_offsets


def _build(problem: Product) -> Kernel:
    if not have_offsets(problem.factors):
        raise Unrelated
    if problem.integer:
        return offset_sums(problem)
    # A float product multiplies values, so a side with offsets is dequantized first.
    srcs = list(problem.srcs)
    for side in (slice(problem.terms), slice(problem.terms, 2 * problem.terms)):
        if have_offsets(srcs[side]):
            srcs[side] = [
                Spec(dense_like(x.layout), BY_NAME["f32"]) for x in srcs[side]
            ]
    plain = replace(problem, srcs=tuple(srcs))
    return on_copies(
        problem, plain, build, reorder.IMPLEMENTATIONS, HostBuffer.allocate
    )


WITH_OFFSETS = Implementation("offsets", _build)
