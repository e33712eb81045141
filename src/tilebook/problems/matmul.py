"""Matmul: NumPy's matrix product, with its shapes and its broadcasting."""

from dataclasses import dataclass
from typing import Any

from tilebook.core.chain import Chain
from tilebook.core.layout import Layout, Shape
from tilebook.core.spec import Spec
from tilebook.problems import product
from tilebook.problems.operands import (
    broadcast_shape,
    check_arithmetic_type,
    check_post_ops,
)
from tilebook.problems.result import result_spec


@dataclass(frozen=True)
class Matmul(product.Product):
    primitive = "matmul"


def describe(
    srcs: tuple[Spec, ...], out: Spec | None, dtype: Any, bias: Chain, post_ops: Chain
) -> Matmul:
    a, b, *rest = srcs
    check_arithmetic_type(a, "a")
    check_arithmetic_type(b, "b")
    shape = result_shape(a.layout.shape, b.layout.shape)
    dst = matrix_result(shape, dtype, out, [a, b], bias, post_ops, rest)
    product.check_sum(dst, a.layout.shape[-1], "a")
    integer = product.are_integers([a, b]) and not a.has_offset
    depth_of_b = max(-2, -len(b.layout.shape))
    grouped = product.scales_vary(a, -1) or product.scales_vary(b, depth_of_b)
    if integer and grouped:
        product.check_groups(a, b)
    chain, grouped = (*bias, *post_ops), grouped or b.has_offset
    return Matmul(srcs, dst, chain=chain, integer=integer, grouped=integer and grouped)


def result_shape(a: Shape, b: Shape, names: tuple[str, str] = ("a", "b")) -> Shape:
    for name, shape in zip(names, (a, b), strict=True):
        if not shape:
            raise ValueError(
                f"{name} has no axes, but a product needs one. To scale by a number, "
                "use tb.binary('mul', ...)."
            )
    depth = b[-2] if len(b) > 1 else b[0]
    if a[-1] != depth:
        hint = "Check the shapes."
        if a[-1] == b[-1]:
            hint = f"If {names[1]} has one row for each output, pass its transpose."
        raise ValueError(
            f"{names[0]} of shape {a} has K={a[-1]}, but {names[1]} of shape {b} has "
            f"K={depth}, and the two must be equal. {hint}"
        )
    batch = broadcast_shape({"a's batch": a[:-2], "b's batch": b[:-2]})
    return (*batch, *a[-2:-1], *b[1:][-1:])


def matrix_result(
    shape: Shape,
    dtype: Any,
    out: Spec | None,
    operands: list[Spec],
    bias: Chain,
    post_ops: Chain,
    tensors: list[Spec],
) -> Spec:
    """The result's spec, against which the bias and the post-ops must broadcast."""
    dst = result_spec(
        shape,
        None,
        dtype,
        out,
        default_layout=lambda: Layout(shape),
        default_dtype=lambda: product.product_type(operands),
    )
    addend, others = product.split_bias(bias, tensors)
    if addend:
        shapes = {"the result": shape, "bias": addend.layout.shape}
        broadcast_shape(shapes, first_may_grow=False)
    check_post_ops(post_ops, others, dst, out is not None)
    return dst
