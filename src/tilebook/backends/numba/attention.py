"""Attention on Numba."""

from tilebook.backends import Implementation, Kernel
from tilebook.backends.copies import with_copies
from tilebook.backends.numba import reorder
from tilebook.backends.numba.flash.plan import flash
from tilebook.core.storage import HostBuffer
from tilebook.problems.attention import Attention


def _general(problem: Attention) -> Kernel:
    return with_copies(problem, flash, reorder.IMPLEMENTATIONS, HostBuffer.allocate)


IMPLEMENTATIONS = (Implementation("flash", flash), Implementation("general", _general))
