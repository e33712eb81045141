"""Reorder: the same values in another layout or type."""

from dataclasses import dataclass
from typing import Any

from tilebook.core.chain import Chain
from tilebook.core.dtypes import BY_NAME, check_conversion
from tilebook.core.layout import dense_like
from tilebook.core.spec import Spec
from tilebook.problems import Problem
from tilebook.problems.operands import check_arithmetic_type, check_post_ops
from tilebook.problems.result import result_spec


@dataclass(frozen=True)
class Reorder(Problem):
    """The first source is x; the others are the post-ops' operands."""

    primitive = "reorder"

    @property
    def elementwise(self) -> range:
        return range(len(self.srcs))


def describe(
    srcs: tuple[Spec, ...], out: Spec | None, layout: Any, dtype: Any, post_ops: Chain
) -> Reorder:
    src, *operands = srcs
    dst = result_spec(
        src.layout.shape,
        layout,
        dtype,
        out,
        default_layout=lambda: dense_like(src.layout),
        default_dtype=lambda: BY_NAME["f32"] if post_ops and src.scaling else src.dtype,
    )
    if post_ops:
        check_arithmetic_type(src, "x")
        check_post_ops(post_ops, operands, dst, out is not None)
    check_conversion(src.dtype, dst.dtype)
    return Reorder(srcs, dst, chain=post_ops)
