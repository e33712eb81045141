"""Compile flash.cl for the operands' types, and write its table."""

from collections.abc import Sequence
from functools import cache, partial
from math import prod
from typing import Any

import numpy as np

from tilebook.backends import Account
from tilebook.backends.opencl.backlog import backlog
from tilebook.backends.opencl.buffer import DeviceBuffer
from tilebook.backends.opencl.device import kernel_shape, queue
from tilebook.backends.opencl.epilogue.expression import c_name
from tilebook.backends.opencl.launch import DeviceKernel, _groups_at_once, enqueue
from tilebook.backends.opencl.program import Compiled, kernel_in, read, types
from tilebook.core.text import counted
from tilebook.lowering import attention as lowering
from tilebook.lowering.attention import MASK, NAMES, K, V
from tilebook.problems.attention import Attention

LANES = lowering.SCALE_GROUP
VECTORS = 8  # of its result, that a work-item holds
BLOCK = 32  # keys
GPU_GROUP = 64


@cache
def _program(operand_types: tuple[str, ...]) -> Compiled:
    numbers = {"LANES": LANES, "VECTORS": VECTORS, "BLOCK": BLOCK}
    numbers["MASKED"] = len(operand_types) > MASK
    numbers |= {f"{NAMES[x]}_SCALED": operand_types[x] == "s8" for x in (K, V)}
    lines = [f"#define {name} {int(number)}" for name, number in numbers.items()]
    for name, held in zip(NAMES, (*operand_types, "f32"), strict=False):
        stored = c_name(held)
        convert = f"TO(float, load_{stored}(x))"
        if name == "out":
            convert = f"store_{stored}(x)"
        elif held == "bool":
            convert = "(TO(int, x) == 0 ? (floats)-INFINITY : (floats)0)"
        lines.append(f"typedef {stored}_bits {name}_bits;")
        lines.append(f"typedef {stored}_lanes {name}_lanes;")
        lines.append(f"#define {name}_convert(x) {convert}")
    texts = types("float", False, LANES), '#line 1 "definitions"', *lines, read("flash")
    return kernel_in("\n".join(texts), "flash")


def flash(problem: Attention) -> DeviceKernel:
    lowering.decline_obstacles(problem)
    if 0 in problem.dst.layout.shape:
        return DeviceKernel(lambda buffers, parameters: None)
    program = _program(tuple(map(lowering.type_of, (problem.dst, *problem.srcs))))
    extents, accesses = lowering.outer_extents(problem), lowering.accesses(problem)
    items = prod(problem.dst.layout.shape[:-1]) * -(-problem.width // (VECTORS * LANES))
    numbers = [items, problem.queries, problem.keys, problem.features, problem.width]
    numbers += problem.sharing, problem.causal, len(extents)
    for x in accesses:
        numbers += x.origin, x.member, x.position, x.feature, x.group
    for axis, extent in enumerate(extents):
        numbers += extent, *(x.outer[axis] for x in accesses)
    table = DeviceBuffer.constant(np.array(numbers, np.int64))

    size = min(GPU_GROUP, program.max_group) if kernel_shape() == "gpu" else 1
    products = problem.keys * (problem.features + problem.width)
    groups, most = -(-items // size), _groups_at_once(size, size * products)
    operands = [(x.buffer, problem.specs[x.buffer].dtype.itemsize) for x in accesses]
    scale = np.float32(problem.scale)

    def run(buffers: Sequence[DeviceBuffer], parameters: Sequence[float]) -> None:
        backlog.work += items * products
        places: list[Any] = []
        for buffer, item in operands:
            places += buffers[buffer].space, np.int64(buffers[buffer].address // item)
        for first in range(0, groups, most):
            arguments = table.space, np.int64(first * size), scale, *places
            enqueue(program, arguments, min(most, groups - first), size)
            if groups > most:  # or the driver may send the parts to the device as one
                queue().flush()

    inner_loop = "a work-item takes one query through its keys"
    explainer = partial(_account, program, groups, size)
    return DeviceKernel(run, inner_loop, program.source, explainer=explainer)


def _account(program: Compiled, groups: int, size: int, problem: Any) -> Account:
    facts = {
        "loops": f"Each query meets up to {counted(problem.keys, 'key')}, in blocks of "
        f"{BLOCK}. An online softmax joins the blocks, so only one block's scores are "
        "ever stored.",
        "kernel": f"flash.cl: a work-item takes one query, and up to {VECTORS * LANES} "
        "features of its result. It reads keys and values where they lie.",
        "threads": f"{counted(groups, 'work-group')} of {counted(size, 'work-item')}, "
        "which the driver shares out among the device's compute units.",
    }
    return Account(facts, lambda: program.source)
