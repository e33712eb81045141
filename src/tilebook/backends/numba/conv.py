"""Conv on Numba."""

from tilebook.backends import Implementation
from tilebook.backends.numba.product.driver import build
from tilebook.backends.numba.with_offsets import WITH_OFFSETS

IMPLEMENTATIONS = (Implementation("brgemm", build), WITH_OFFSETS)
