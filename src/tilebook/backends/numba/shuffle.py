"""Shuffle on Numba."""

from tilebook.backends import Implementation, Kernel
from tilebook.backends.numba.general import general
from tilebook.backends.numba.panels import run_panels, tiled
from tilebook.lowering.gather import gathered_panels
from tilebook.lowering.moves import shuffle_moves
from tilebook.problems.shuffle import Shuffle


def _gather(problem: Shuffle) -> Kernel:
    moves = shuffle_moves(problem)
    return run_panels([(m, found) for m in moves for found in gathered_panels(m)], 1)


IMPLEMENTATIONS = (
    Implementation("tiles", lambda problem: tiled(shuffle_moves(problem), 1)),
    Implementation("gather", _gather),
    Implementation("general", lambda p: general(shuffle_moves(p), 1, p.dst)),
)
