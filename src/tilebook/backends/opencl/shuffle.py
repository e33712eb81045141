"""Shuffle on an OpenCL device."""

from tilebook.backends import Implementation
from tilebook.backends.opencl.nest.moves import by_gathers, by_nests, by_walks
from tilebook.lowering.nest.moves import shuffle_moves

IMPLEMENTATIONS = (
    Implementation("nest", lambda problem: by_nests(problem, shuffle_moves(problem))),
    Implementation(
        "gather", lambda problem: by_gathers(problem, shuffle_moves(problem))
    ),
    Implementation("general", lambda problem: by_walks(shuffle_moves(problem))),
)
