"""A call as the reference sees it: arrays of values, and a whole pass for each step."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tilebook_reference as ref
from tilebook.backends import Kernel
from tilebook.backends.reference.adapter import array_dtype, read, write
from tilebook.core.chain import Chain
from tilebook.core.storage import HostBuffer
from tilebook.problems import Problem


class Call:
    """Operands go by their buffer's number: 0 is the destination."""

    def __init__(
        self, problem: Problem, buffers: Sequence[HostBuffer], numbers: Sequence[float]
    ) -> None:
        self.problem, self.buffers = problem, buffers
        self.numbers = iter(ref.convert(np.array(numbers, np.float64), np.float32))

    def stored(self, k: int) -> NDArray[Any]:
        return read(self.problem.specs[k], self.buffers[k])

    def tables(self, k: int) -> dict[str, Any]:
        """By role: a scale, a zero point and any offset, for every element."""
        spec, first = self.problem.specs[k], self.problem.first_table[k]
        shape = spec.layout.shape
        found = {"scale": np.broadcast_to(np.int8(1), shape)}
        found["zero_point"] = np.broadcast_to(np.int8(0), shape)
        for n, (_, block) in enumerate(spec.tables):
            found[spec.roles[n]] = ref.spread(self.stored(first + n), shape, block)
        return found

    def values(self, k: int) -> NDArray[Any]:
        if self.problem.specs[k].scaling:
            return ref.dequantize(self.stored(k), **self.tables(k))
        return self.stored(k)

    def run(self, v: NDArray[Any], chain: Chain, inputs: Iterator[int]) -> NDArray[Any]:
        def single(x: NDArray[Any]) -> NDArray[np.float32]:
            return ref.convert(x, np.float32)

        for kind, name, swapped in chain:
            v, numbers = single(v), self.numbers
            if kind == "eltwise":
                v = ref.eltwise(name, v, next(numbers), next(numbers))
            elif kind == "sum":
                old = self.stored(0) if name == "stored" else self.values(0)
                v = ref.sum_post_op(v, old, next(numbers), next(numbers))
            elif kind == "partial":
                c = single(self.stored(next(inputs)))
                v = ref.binary("add", v, ref.binary("mul", next(numbers), c))
            else:
                tensor = kind == "tensor"
                rhs = single(self.values(next(inputs))) if tensor else next(numbers)
                v = ref.binary(name, rhs, v) if swapped else ref.binary(name, v, rhs)
        return v

    def store(self, v: NDArray[Any]) -> None:
        dst = self.problem.dst
        if dst.scaling:
            _, convention, saturate = dst.scaling
            v = ref.quantize(
                v, dst.dtype, convention=convention, saturate=saturate, **self.tables(0)
            )
        v = ref.convert(v, array_dtype(dst))
        write(np.broadcast_to(v, dst.layout.shape), dst, self.buffers[0])


def adapt(function: Callable[[Call], NDArray[Any]], problem: Problem) -> Kernel:
    """A kernel from a function that returns the result's values."""

    def kernel(buffers: Sequence[HostBuffer], parameters: Sequence[float]) -> None:
        if problem.dst.layout.span:
            call = Call(problem, buffers, parameters)
            call.store(function(call))

    return kernel


def chained(problem: Problem) -> Kernel:
    def result(call: Call) -> NDArray[Any]:
        v = np.broadcast_to(call.values(1), problem.dst.layout.shape)
        return call.run(v, problem.chain, count(2))

    return adapt(result, problem)
