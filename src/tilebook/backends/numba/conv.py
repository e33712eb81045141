"""Conv on Numba."""

from tilebook.backends import Implementation
from tilebook.backends.numba.product.driver import build

IMPLEMENTATIONS = (Implementation("brgemm", build),)
