"""Shuffle on Numba."""

from tilebook.backends import Implementation, Kernel
from tilebook.backends.numba.nest.general import general
from tilebook.backends.numba.nest.panels import Piece, run_panels, tiled
from tilebook.backends.numba.nest.traffic import is_large
from tilebook.lowering.nest.gather import gathered_panels
from tilebook.lowering.nest.moves import shuffle_moves
from tilebook.problems.shuffle import Shuffle


def _gather(problem: Shuffle) -> Kernel:
    moves = shuffle_moves(problem)
    return run_panels(
        problem,
        [
            Piece(m.buffers, m.epilogue, found)
            for m in moves
            for found in gathered_panels(m, is_large(problem))
        ],
    )


IMPLEMENTATIONS = (
    Implementation("tiles", lambda problem: tiled(problem, shuffle_moves(problem))),
    Implementation("gather", _gather),
    Implementation("general", lambda problem: general(problem, shuffle_moves(problem))),
)
