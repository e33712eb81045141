"""Reorder on Numba."""

from tilebook.backends import Implementation
from tilebook.backends.numba.nest.general import general
from tilebook.backends.numba.nest.panels import tiled
from tilebook.lowering.nest.moves import elementwise_moves

IMPLEMENTATIONS = (
    Implementation("tiles", lambda problem: tiled(problem, elementwise_moves(problem))),
    Implementation(
        "general", lambda problem: general(problem, elementwise_moves(problem))
    ),
)
