"""Attention on an OpenCL device."""

from tilebook.backends import Implementation, Kernel
from tilebook.backends.copies import with_copies
from tilebook.backends.opencl import reorder
from tilebook.backends.opencl.buffer import DeviceBuffer
from tilebook.backends.opencl.flash.plan import flash
from tilebook.problems.attention import Attention


def _general(problem: Attention) -> Kernel:
    return with_copies(problem, flash, reorder.IMPLEMENTATIONS, DeviceBuffer.allocate)


IMPLEMENTATIONS = (Implementation("flash", flash), Implementation("general", _general))
