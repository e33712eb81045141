"""Reorder on Numba."""

from tilebook.backends import Implementation
from tilebook.backends.numba.general import general
from tilebook.backends.numba.panels import tiled
from tilebook.lowering.moves import reorder_moves

IMPLEMENTATIONS = (
    Implementation("tiles", lambda problem: tiled(reorder_moves(problem), 1)),
    Implementation("general", lambda p: general(reorder_moves(p), 1, p.dst)),
)
