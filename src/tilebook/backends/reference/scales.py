"""Finding scales by the reference."""

from collections.abc import Sequence

import tilebook_reference as ref
from tilebook.backends import Implementation, Kernel
from tilebook.backends.reference.adapter import read, write
from tilebook.core.dtypes import BY_NAME
from tilebook.core.storage import HostBuffer
from tilebook.problems.scales import FindScales


def _build(problem: FindScales) -> Kernel:
    def kernel(buffers: Sequence[HostBuffer], parameters: Sequence[float]) -> None:
        if not problem.dst.layout.span:
            return
        x, stored = read(problem.srcs[0], buffers[1]), BY_NAME[problem.stored]
        scale, zero_point = ref.find_scales(
            x, stored, problem.block, problem.symmetric, problem.dst.dtype
        )
        write(scale, problem.dst, buffers[0])
        if not problem.symmetric:
            write(zero_point, problem.side_results[0], buffers[2])

    return kernel


IMPLEMENTATIONS = (Implementation("numpy", _build),)
