"""What the reference's three products share: factors, scales and the chain."""

from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tilebook_reference as ref
from tilebook.backends import Kernel
from tilebook.backends.reference.chain import Call, adapt
from tilebook.problems.product import Product


def factor(call: Call, problem: Product, k: int) -> NDArray[Any]:
    """What is multiplied: the values, or the stored integers less their zero points."""
    if problem.integer:
        zero_point: NDArray[Any] = call.tables(k)["zero_point"]
        return call.stored(k).astype(np.int64) - zero_point.astype(np.int64)
    return ref.convert(call.values(k), np.float32)


def scale(call: Call, k: int) -> NDArray[np.float32]:
    return ref.convert(call.tables(k)["scale"], np.float32)


def offset(call: Call, k: int) -> NDArray[np.float32]:
    """NaN if the factor has none, as `scaled_matmul` takes it."""
    none = np.broadcast_to(np.float32("nan"), call.problem.specs[k].layout.shape)
    return ref.convert(call.tables(k).get("offset", none), np.float32)


def scaled(problem: Product, total: NDArray[Any], *scales: Any) -> NDArray[Any]:
    """The value of an integer sum whose scales are the same all along it."""
    quantized = any(x.scaling for x in problem.srcs[: 2 * problem.terms])
    if not (problem.integer and quantized):
        return total
    for each in scales:
        total = ref.binary("mul", total, each)
    return total


def outer_scale(call: Call, k: int, *summed: int) -> NDArray[np.float32]:
    """Scales that do not change along the summed axes, which get size 1."""
    spec = call.problem.specs[k]
    shape = list(spec.layout.shape)
    for axis in summed:
        shape[axis] = 1
    if not (spec.tables and spec.tables[0].spec.layout.span):
        return np.ones(shape, np.float32)
    table = call.stored(call.problem.first_table[k])
    return ref.convert(ref.spread(table, shape, spec.tables[0].block), np.float32)


def finished(product: Callable[[Call], NDArray[Any]], problem: Product) -> Kernel:
    def result(call: Call) -> NDArray[Any]:
        return call.run(product(call), problem.chain, count(3))

    return adapt(result, problem)
