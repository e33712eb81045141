"""Shuffle on Numba."""

from functools import partial

from tilebook.backends import Bindable, Implementation
from tilebook.backends.numba.nest.general import general
from tilebook.backends.numba.nest.panels import Piece, run_panels, tiled
from tilebook.backends.numba.nest.traffic import by_size
from tilebook.lowering.nest.gather import gathered_panels
from tilebook.lowering.nest.moves import shuffle_moves
from tilebook.problems.shuffle import Shuffle


def _gather(problem: Shuffle, large: bool) -> Bindable:
    pieces = [
        Piece(move.buffers, move.epilogue, found)
        for move in shuffle_moves(problem)
        for found in gathered_panels(move, large)
    ]
    return run_panels(problem, pieces, large)


IMPLEMENTATIONS = (
    Implementation("tiles", lambda problem: tiled(problem, shuffle_moves(problem))),
    Implementation(
        "gather", lambda problem: by_size(problem, partial(_gather, problem))
    ),
    Implementation("general", lambda problem: general(problem, shuffle_moves(problem))),
)
