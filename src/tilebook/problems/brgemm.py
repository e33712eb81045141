"""Batch-reduce GEMM: beta * c + alpha * the sum of several matrix products."""

from dataclasses import dataclass
from math import prod
from typing import Any

from tilebook.core import dtypes
from tilebook.core.chain import Chain, Step
from tilebook.core.layout import Shape
from tilebook.core.spec import Spec
from tilebook.problems import product
from tilebook.problems.matmul import matrix_result, result_shape
from tilebook.problems.operands import check_arithmetic_type


@dataclass(frozen=True)
class Brgemm(product.Product):
    """The terms are pairs of matrices, or one pair of 3-D batches. The chain starts
    with a step for alpha, unless that is 1, and a step for c, unless there is none.
    If `grouped`, no group reaches from one matrix to the next."""

    primitive = "brgemm"
    # An s32 c is a sum of stored numbers, so these first steps come before the scales.
    unscaled_steps: int
    exact_c: bool  # and with alpha and beta of 1, its step is an addition in s32


def describe(
    srcs: tuple[Spec, ...],
    out: Spec | None,
    terms: int,
    rank: int,
    same_scales: bool,
    alpha: Chain,
    beta: str,
    dtype: Any,
    bias: Chain,
    post_ops: Chain,
) -> Brgemm:
    """`beta` is "absent" without a c, and otherwise "zero", "one" or "other". With
    a beta of zero nothing reads c, so it comes last, after the chain's tensors."""
    lefts, rights, rest = srcs[:terms], srcs[terms : 2 * terms], list(srcs[2 * terms :])
    shape = _common_shape(lefts, rights, rank)
    operands = [*lefts, *rights]
    integer = product.are_integers(operands) and not product.have_offsets(lefts)
    grouped = integer and (
        not same_scales
        or any(product.scales_vary(a, -1, *[0] * (rank - 2)) for a in lefts)
        or any(product.scales_vary(b, -2, *[0] * (rank - 2)) for b in rights)
    )
    for a, b in zip(lefts, rights, strict=True):
        if grouped:
            product.check_groups(a, b)
    grouped = grouped or (integer and product.have_offsets(rights))
    steps, stored = alpha, False
    if beta != "absent":
        operands.append(c := rest.pop(-1 if beta == "zero" else 0))
        stored = _check_c(c, shape, integer and not grouped)
        steps += (Step("partial"),) * (beta != "zero")
    dst = matrix_result(shape, dtype, out, operands, bias, post_ops, rest)
    length = sum(prod(a.layout.shape[:-2]) * a.layout.shape[-1] for a in lefts)
    product.check_sum(dst, length, "a_blocks")
    return Brgemm(
        srcs,
        dst,
        len(steps) * stored,
        stored and not alpha and beta == "one",
        chain=(*steps, *bias, *post_ops),
        terms=terms,
        integer=integer,
        grouped=grouped,
    )


def _common_shape(
    lefts: tuple[Spec, ...], rights: tuple[Spec, ...], rank: int
) -> Shape:
    shapes = []
    for i, pair in enumerate(zip(lefts, rights, strict=True)):
        at = f"[{i}]" * (rank == 2)
        names = f"a_blocks{at}", f"b_blocks{at}"
        for name, spec, first in zip(names, pair, (lefts[0], rights[0]), strict=True):
            check_arithmetic_type(spec, name)
            if len(spec.layout.shape) != rank:
                raise ValueError(
                    f"{name} has shape {spec.layout.shape}. Pass a list of matrices, "
                    "or one array of 3 axes."
                )
            if spec.dtype != first.dtype:
                raise ValueError(
                    f"{name} holds {dtypes.name(spec.dtype)}, but the first block "
                    f"holds {dtypes.name(first.dtype)}. Convert them to one type."
                )
        a, b = (spec.layout.shape for spec in pair)
        check_counts(a[:-2], b[:-2])
        shapes.append(result_shape(a[-2:], b[-2:], names))
        if shapes[-1] != shapes[0]:
            raise ValueError(
                f"{' times '.join(names)} has shape {shapes[-1]}, but the first "
                f"product has {shapes[0]}. All must have one M and one N."
            )
    return shapes[0]


def check_counts(a: Shape, b: Shape) -> None:
    if a != b:
        raise ValueError(
            f"a_blocks has {a[0]} blocks, but b_blocks has {b[0]}. "
            "Pass as many of each."
        )


def _check_c(c: Spec, shape: Shape, one_integer_sum: bool) -> bool:
    """Whether c is a sum of stored numbers."""
    name = dtypes.name(c.dtype)
    if c.layout.shape != shape:
        raise ValueError(
            f"c has shape {c.layout.shape}, but the products have shape {shape}. "
            "Pass a c of that shape; bias is the one that broadcasts."
        )
    if c.scaling or name not in ("f32", "s32")[: 1 + one_integer_sum]:
        raise TypeError(
            f"c is a {'quantized ' * bool(c.scaling)}tensor of {name}, but a partial "
            "sum is plain f32, or s32 if the blocks are integers whose scales are the "
            "same all along the sum, with no offset. Convert it with "
            "tb.reorder(c, dtype='f32')."
        )
    return name == "s32"
