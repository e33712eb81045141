"""Reorder: the same values in another layout or type."""

from dataclasses import dataclass
from typing import Any, ClassVar

from tilebook.core.dtypes import check_conversion
from tilebook.core.layout import dense_like
from tilebook.core.spec import Spec
from tilebook.problems.result import result_spec


@dataclass(frozen=True)
class Reorder:
    primitive: ClassVar[str] = "reorder"
    src: Spec
    dst: Spec


def describe(srcs: list[Spec], out: Spec | None, layout: Any, dtype: Any) -> Reorder:
    (src,) = srcs
    dst = result_spec(
        src.layout.shape,
        layout,
        dtype,
        out,
        default_layout=lambda: dense_like(src.layout),
        default_dtype=lambda: src.dtype,
    )
    check_conversion(src.dtype, dst.dtype)
    return Reorder(src, dst)
