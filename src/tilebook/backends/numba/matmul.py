"""Matmul on Numba."""

from tilebook.backends import Implementation
from tilebook.backends.numba.grouped import plan, unpacked
from tilebook.backends.numba.product.driver import build, build_unless_slow
from tilebook.backends.numba.with_offsets import WITH_OFFSETS

IMPLEMENTATIONS = (
    Implementation("grouped", plan.build),
    Implementation("grouped_unpacked", unpacked.build),
    Implementation("brgemm", build_unless_slow),
    Implementation("short_groups", build),
    WITH_OFFSETS,
)
