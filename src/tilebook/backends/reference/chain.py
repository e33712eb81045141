"""A chain by the reference: one whole pass over the tensor for each step."""

from collections.abc import Sequence

import numpy as np

import tilebook_reference as ref
from tilebook.backends import Kernel
from tilebook.backends.reference.adapter import read, write
from tilebook.core.storage import HostBuffer
from tilebook.problems import Problem


def chained(problem: Problem) -> Kernel:
    dst = problem.dst

    def kernel(buffers: Sequence[HostBuffer], parameters: Sequence[float]) -> None:
        if not dst.layout.span:
            return
        inputs = map(read, problem.srcs, buffers[1:])
        tensors = (ref.convert(x, np.float32) for x in inputs)
        numbers = iter(ref.convert(np.array(parameters, np.float64), np.float32))
        v = np.broadcast_to(next(tensors), dst.layout.shape)
        for kind, name, swapped in problem.chain:
            if kind == "eltwise":
                v = ref.eltwise(name, v, next(numbers), next(numbers))
            elif kind == "sum":
                v = ref.sum_post_op(
                    v, read(dst, buffers[0]), next(numbers), next(numbers)
                )
            else:
                rhs = next(tensors if kind == "tensor" else numbers)
                v = ref.binary(name, rhs, v) if swapped else ref.binary(name, v, rhs)
        write(ref.convert(v, dst.dtype), dst, buffers[0])

    return kernel
