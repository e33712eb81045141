"""Quantize by the reference."""

from tilebook.backends import Implementation, Kernel
from tilebook.backends.reference import reorder, scales
from tilebook.backends.two_steps import two_steps
from tilebook.core.storage import HostBuffer
from tilebook.problems.quantize import Quantize


def _build(problem: Quantize) -> Kernel:
    steps = scales.IMPLEMENTATIONS, reorder.IMPLEMENTATIONS
    # The method alone: like all of the reference, it has no loops to explain.
    return two_steps(problem, *steps, HostBuffer.allocate).__call__


IMPLEMENTATIONS = (Implementation("numpy", _build),)
