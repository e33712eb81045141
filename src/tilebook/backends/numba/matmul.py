"""Matmul on Numba."""

from tilebook.backends import Implementation
from tilebook.backends.numba.product.driver import build, build_unless_slow

IMPLEMENTATIONS = (
    Implementation("brgemm", build_unless_slow),
    Implementation("short_groups", build),
)
