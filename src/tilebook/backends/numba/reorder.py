"""Reorder on Numba."""

from tilebook.backends import Implementation
from tilebook.backends.numba.general import general
from tilebook.backends.numba.panels import tiled
from tilebook.lowering.moves import elementwise_moves

IMPLEMENTATIONS = (
    Implementation("tiles", lambda problem: tiled(problem, elementwise_moves(problem))),
    Implementation(
        "general", lambda problem: general(problem, elementwise_moves(problem))
    ),
)
