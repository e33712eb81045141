"""Binary: one operation on two operands that broadcast against each other."""

from dataclasses import dataclass
from typing import Any

from tilebook.core.chain import Chain, Step
from tilebook.core.layout import Layout, Shape, dense_like
from tilebook.core.spec import Spec
from tilebook.problems import Problem
from tilebook.problems.operands import (
    broadcast_shape,
    check_arithmetic_type,
    check_post_ops,
    result_type,
)
from tilebook.problems.result import result_spec


@dataclass(frozen=True)
class Binary(Problem):
    """The first source, then a chain whose first step is the operation itself."""

    primitive = "binary"
    broadcast: Shape  # of b; of a, if only a is smaller than the result

    @property
    def elementwise(self) -> range:
        return range(len(self.srcs))


def describe(
    srcs: tuple[Spec, ...],
    out: Spec | None,
    operation: Step,
    layout: Any,
    dtype: Any,
    post_ops: Chain,
) -> Binary:
    names = "ab" if operation.kind == "tensor" else "b" if operation.swapped else "a"
    tensors = dict(zip(names, srcs, strict=False))
    for name, spec in tensors.items():
        check_arithmetic_type(spec, name)
    shapes = {
        name: tensors[name].layout.shape if name in tensors else () for name in "ab"
    }
    shape = broadcast_shape(shapes)
    full = [spec.layout for spec in tensors.values() if spec.layout.shape == shape]
    dst = result_spec(
        shape,
        layout,
        dtype,
        out,
        default_layout=lambda: dense_like(full[0]) if full else Layout(shape),
        default_dtype=lambda: result_type(tensors.values()),
    )
    check_post_ops(post_ops, srcs[len(names) :], dst, out is not None)
    broadcast = shapes["a" if shapes["b"] == shape else "b"]
    return Binary(srcs, dst, broadcast, chain=(operation, *post_ops))
