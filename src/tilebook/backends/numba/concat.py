"""Concat on Numba."""

from tilebook.backends import Implementation, Kernel
from tilebook.backends.numba.nest.general import general
from tilebook.backends.numba.nest.panels import tiled
from tilebook.backends.numba.nest.runs import copy_runs
from tilebook.lowering import Declined
from tilebook.lowering.nest.moves import concat_moves
from tilebook.lowering.nest.runs import runs
from tilebook.problems.concat import Concat

MANY_INPUTS = 16
SMALL_INPUT = 4096  # elements


def _simple(problem: Concat) -> Kernel:
    return copy_runs(problem, runs(problem))


def _tiles(problem: Concat) -> Kernel:
    inputs = len(problem.srcs)
    if inputs > MANY_INPUTS and problem.dst.layout.span < inputs * SMALL_INPUT:
        raise Declined(
            f"{inputs} inputs this small would not repay compiling their tiles"
        )
    return tiled(problem, concat_moves(problem))


def _general(problem: Concat) -> Kernel:
    return general(problem, concat_moves(problem))


IMPLEMENTATIONS = (
    Implementation("simple", _simple),
    Implementation("tiles", _tiles),
    Implementation("general", _general),
)
