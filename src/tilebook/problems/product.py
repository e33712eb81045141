"""What matmul, brgemm and conv share: a sum of products, and then the epilogue."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tilebook.core import dtypes
from tilebook.core.chain import Chain
from tilebook.core.dtypes import BY_NAME, DType
from tilebook.core.spec import Spec
from tilebook.problems import Problem
from tilebook.problems.operands import check_arithmetic_type, result_type

MAX_GROUP = 8192  # along K, between two scales of an integer product
MAX_SUM = 2**28  # products in one sum; a plan lists every stretch of them


@dataclass(frozen=True)
class Product(Problem):
    """The sources are the left factors, as many right ones, and the chain's tensors.
    A bias is the chain's first step.

    A float product sums the dequantized values in f32, in any order. An `integer` one
    sums (a - zero point) * (b - zero point) in s32, which wraps. Its value is then
    f32(sum) * a's scale * b's scale, rounded at each step. If it is `grouped`, each
    stretch of each term's K between changes of scale has such a value, and they are
    added in order, starting from -0 (which leaves the first one as it is).

    An integer product has no offset in a. With one in b it is `grouped`, and after each
    stretch's value it adds f32(sum of a - zero point) * a's scale * b's offset.
    """

    terms: int = field(default=1, kw_only=True)
    integer: bool = field(kw_only=True)
    grouped: bool = field(default=False, kw_only=True)

    @property
    def factors(self) -> tuple[Spec, ...]:
        return self.srcs[: 2 * self.terms]

    @property
    def elementwise(self) -> range:
        return range(2 * self.terms, len(self.srcs))


def are_integers(factors: Sequence[Spec]) -> bool:
    return all(dtypes.integer_range(dtypes.name(spec.dtype)) for spec in factors)


def have_offsets(factors: Sequence[Spec]) -> bool:
    return any(spec.has_offset for spec in factors)


def product_type(operands: Sequence[Spec]) -> DType:
    plain = not any(spec.scaling for spec in operands)
    return BY_NAME["s32"] if plain and are_integers(operands) else result_type(operands)


def scales_vary(spec: Spec, *axes: int) -> bool:
    return any(table.varies(axis) for table in spec.tables[:1] for axis in axes)


def group_starts(a: Spec, b: Spec) -> list[int]:
    """Where along K the scale of either matrix changes, and 0."""
    depth = a.layout.shape[-1]
    steps = group_sizes(a, b) if a.layout.span and b.layout.span else [depth]
    return sorted({k for n in steps for k in range(0, depth, n or 1)})


def group_sizes(a: Spec, b: Spec) -> list[int]:
    depth, axes = a.layout.shape[-1], (-1, max(-2, -len(b.layout.shape)))
    return [depth] + [
        table.block[axis] or depth
        for spec, axis in zip((a, b), axes, strict=True)
        for table in spec.tables[:1]
    ]


def check_sum(dst: Spec, length: int, argument: str) -> None:
    if length > MAX_SUM and dst.layout.span:
        raise ValueError(
            f"with this {argument}, each result is a sum of {length} products, but the "
            f"limit is {MAX_SUM}. Split the sum in parts, and add their results."
        )


def check_groups(a: Spec, b: Spec) -> None:
    longest = min(group_sizes(a, b))  # the first: no scale lasts beyond its own group
    if longest > MAX_GROUP:
        raise ValueError(
            f"the scales change along K after {longest} elements, but an integer "
            f"product takes groups of at most {MAX_GROUP}. Use smaller groups, one "
            "scale for all of K, or tb.dequantize one side."
        )


def split_bias(bias: Chain, tensors: Sequence[Spec]) -> tuple[Any, Sequence[Spec]]:
    """The bias if it is a tensor, else None; and the post-ops' operands."""
    if not bias or bias[0].kind != "tensor":
        return None, tensors
    check_arithmetic_type(tensors[0], "bias")
    return tensors[0], tensors[1:]
