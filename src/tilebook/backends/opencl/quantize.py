"""Quantize on an OpenCL device."""

from tilebook.backends import Implementation, Kernel
from tilebook.backends.opencl import allocate, reorder, scales
from tilebook.backends.two_steps import two_steps
from tilebook.problems.quantize import Quantize


def _general(problem: Quantize) -> Kernel:
    return two_steps(problem, scales.IMPLEMENTATIONS, reorder.IMPLEMENTATIONS, allocate)


IMPLEMENTATIONS = (Implementation("general", _general),)
