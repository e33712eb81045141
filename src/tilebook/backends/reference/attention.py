"""Attention by the reference."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import tilebook_reference as ref
from tilebook.backends import Implementation, Kernel
from tilebook.backends.reference.chain import Call, adapt
from tilebook.problems.attention import Attention


def _build(problem: Attention) -> Kernel:
    def result(call: Call) -> NDArray[Any]:
        q, k, v = (ref.convert(call.values(n), np.float32) for n in (1, 2, 3))
        mask = call.values(4) if len(problem.srcs) > 3 else None
        mixed = ref.attention(q, k, v, mask, problem.causal, problem.scale)
        return ref.convert(mixed, np.float32)

    return adapt(result, problem)


IMPLEMENTATIONS = (Implementation("numpy", _build),)
