"""Binary on an OpenCL device."""

from tilebook.backends import Implementation, by_strategy
from tilebook.backends.opencl.nest.moves import by_nests, by_walks
from tilebook.lowering.nest.moves import elementwise_moves

IMPLEMENTATIONS = (
    Implementation(
        by_strategy, lambda problem: by_nests(problem, elementwise_moves(problem))
    ),
    Implementation("general", lambda problem: by_walks(elementwise_moves(problem))),
)
