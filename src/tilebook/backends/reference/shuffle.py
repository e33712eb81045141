"""Shuffle by the reference."""

import tilebook_reference as ref
from tilebook.backends import Implementation, Kernel
from tilebook.backends.reference.chain import adapt
from tilebook.problems.shuffle import Shuffle


def _build(problem: Shuffle) -> Kernel:
    groups, axis = problem.groups, problem.axis
    return adapt(lambda call: ref.shuffle(call.values(1), groups, axis), problem)


IMPLEMENTATIONS = (Implementation("numpy", _build),)
