"""A case in tilebook's terms, without its data. Cases with equal jobs share one run."""

from functools import lru_cache
from typing import Any, NamedTuple

from tilebook.core import dtypes
from tilebook.core.layout import Layout, Shape

REDUCING = ("softmax", "layer_norm", "rms_norm", "pool", "reduce")


class Skip(Exception):
    """A case that is not run, and the reason under which it is counted."""


def lacking(feature: str) -> Skip:
    return Skip(f"not supported: {feature}")


def invalid(why: str) -> Skip:
    """The options, each of them right, mean nothing together."""
    return Skip(f"invalid case: {why}")


def forward_only(direction: str, primitive: str) -> None:
    if direction.startswith("bwd"):
        raise lacking(f"backward {primitive}")


class TableOption(NamedTuple):
    """Scales or zero points: one given value, or values that the fill chooses."""

    value: float | None
    dtype: str
    mask: int = 0
    groups: Shape = ()


class Operand(NamedTuple):
    layout: Layout
    dtype: str
    scale: TableOption | None = None
    zero_point: TableOption | None = None

    @property
    def shape(self) -> Shape:
        return self.layout.shape

    @property
    def is_integer(self) -> bool:
        return dtypes.integer_range(self.dtype) is not None

    @property
    def nbytes(self) -> int:
        return -(-self.layout.span * dtypes.bits(dtypes.BY_NAME[self.dtype]) // 8)


class Step(NamedTuple):
    """A post-op: an eltwise algorithm, "sum", or an operation with `rhs`."""

    name: str
    alpha: float = 0.0
    beta: float = 0.0
    rhs: Operand | None = None


class Job(NamedTuple):
    primitive: str
    srcs: tuple[Operand, ...]
    dst: Operand
    steps: tuple[Step, ...] = ()
    options: tuple[tuple[str, Any], ...] = ()  # the primitive's keyword arguments
    bias: Operand | None = None
    partial: Operand | None = None  # brgemm's c
    in_place: bool = False  # dst is the partial sum, or else the first source
    depth: int | None = None  # the number of terms in each of a product's sums
    listed: bool = False  # brgemm's blocks are passed one by one
    packed: bool = False  # the layout of the weights is left to the back end
    window: tuple[tuple[int, int], ...] = ()  # the part of the input that is read

    @property
    def op(self) -> str:
        """What a binary operation, a pooling or a reduction computes."""
        return str(dict(self.options).get("op", ""))

    @property
    def operands(self) -> list[Operand]:
        others = self.bias, self.partial, *(step.rhs for step in self.steps)
        return [*self.srcs, self.dst, *filter(None, others)]


@lru_cache(maxsize=256)
def layout_of(shape: Shape, tag: str, strides: Shape = (), any_: str = "abx") -> Layout:
    """The layout that a tag or strides give; `any_` is our choice for "any"."""
    if not strides:
        return Layout(shape, any_ if tag == "any" else tag)
    if tag not in ("any", "abx"):
        raise ValueError(f"one tensor has both --strides and the tag {tag}. Drop one.")
    return Layout.from_strides(shape, strides)


def masked(shape: Shape, mask: int) -> Shape:
    return tuple(size if mask >> axis & 1 else 1 for axis, size in enumerate(shape))
