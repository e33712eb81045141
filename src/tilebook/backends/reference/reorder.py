"""Reorder by the reference."""

from tilebook.backends import Implementation
from tilebook.backends.reference.chain import chained

IMPLEMENTATIONS = (Implementation("numpy", chained),)
