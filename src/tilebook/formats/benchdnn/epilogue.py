"""What a case's attributes mean for its operands and its post-ops."""

from collections.abc import Callable
from typing import TypeAlias

from tilebook.core import dtypes
from tilebook.core.layout import Layout
from tilebook.core.quant_checks import SCALE_TYPES
from tilebook.formats.benchdnn.attributes import (
    COMPUTED,
    Policy,
    PostOp,
    Spread,
    usual_mask,
)
from tilebook.formats.benchdnn.cases import Case
from tilebook.formats.benchdnn.job import (
    Operand,
    Step,
    TableOption,
    invalid,
    lacking,
    layout_of,
    masked,
)

# What a policy means for one tensor: its mask, or None if the tensor has no such axes.
Masks: TypeAlias = Callable[[Spread], int | None]


def operand(
    case: Case,
    argument: str,
    layout: Layout,
    dtype: str,
    masks: Masks = usual_mask,
    *,
    any_zero_point: bool = False,
) -> Operand:
    """One argument with its scales and zero points."""
    scale, zero_point = (
        _table(policy, len(layout.shape), masks)
        if (policy := case.options[option].get(argument))
        else None
        for option in ("attr-scales", "attr-zero-points")
    )
    found = Operand(layout, dtype, scale, zero_point)
    if scale and scale.dtype not in SCALE_TYPES:
        raise lacking(f"scales of type {scale.dtype}")
    if zero_point and not (found.is_integer or any_zero_point):
        raise invalid("a zero point on a float type")
    if scale and argument == "dst" and scale.value == 0:
        raise invalid("a destination scale of 0")
    return found


def _table(policy: Policy, rank: int, masks: Masks) -> TableOption:
    if policy.name == "common":
        return TableOption(policy.value, policy.dtype)
    if policy.name in COMPUTED:
        raise lacking(f"scales that the primitive computes ({policy.name})")
    mask = masks(policy.name)
    if mask is None or mask >= 1 << rank or len(policy.groups) > rank:
        raise invalid("a policy that its tensor does not have")
    mask &= (1 << rank) - 1
    axes = range(rank - len(policy.groups), rank)
    groups = (
        n if mask >> a & 1 else 1 for a, n in zip(axes, policy.groups, strict=True)
    )
    return TableOption(None, policy.dtype, mask, tuple(groups))


def runs_in_place(case: Case, src: Operand, dst: Operand) -> bool:
    if not case.options["inplace"]:
        return False
    if (src.layout, src.dtype) != (dst.layout, dst.dtype):
        raise invalid("in place, but src0 and dst differ")
    if any(op.name == "sum" and op.dtype for op in case.options["attr-post-ops"]):
        raise invalid("in place, with a sum of another type")
    return True


def steps(case: Case, dst: Operand, channels: int = 1) -> tuple[Step, ...]:
    """`channels` is the axis that per_oc names in a binary post-op."""
    return tuple(_step(x, dst, channels) for x in case.options["attr-post-ops"])


def _step(post_op: PostOp, dst: Operand, channels: int) -> Step:
    name, alpha, beta, dtype, policy, tag, strides = post_op
    if name == "dw":
        raise lacking("a fused depthwise convolution")
    if name == "select":
        raise lacking("the select operation")
    if dtype is None or (name == "sum" and dtype == dst.dtype):
        return Step(name, alpha, beta)
    if name == "sum":
        return Step("add", rhs=_reinterpreted(dst, dtype, alpha, beta))
    per_channel = policy == "per_oc" and name != "prelu"
    shape = masked(dst.shape, 1 << channels if per_channel else usual_mask(policy))
    like_dst = dst.layout.tag if shape == dst.shape else None
    layout = layout_of(shape, "any" if strides else tag, strides, like_dst or "abx")
    return Step(name, rhs=Operand(layout, dtype))


def _reinterpreted(dst: Operand, dtype: str, scale: float, point: float) -> Operand:
    """To sum the old bytes as another type is to add a quantized tensor of it."""
    old = Operand(dst.layout, dtype, TableOption(scale, "f32"))
    types = [dtypes.BY_NAME.get(name) for name in (dtype, dst.dtype)]
    if len({dtypes.bits(x) for x in types if x is not None}) > 1:
        raise invalid("a sum whose type is not as wide as the destination's")
    if point and not old.is_integer:
        raise invalid("a zero point on a float type")
    return old._replace(zero_point=TableOption(point, "s32")) if point else old
