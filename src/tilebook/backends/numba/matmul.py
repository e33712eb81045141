"""Matmul on Numba."""

from tilebook.backends import Implementation
from tilebook.backends.numba.grouped import plan as grouped
from tilebook.backends.numba.product.driver import build, build_unless_slow

IMPLEMENTATIONS = (
    Implementation("grouped", grouped.build),
    Implementation("brgemm", build_unless_slow),
    Implementation("short_groups", build),
)
