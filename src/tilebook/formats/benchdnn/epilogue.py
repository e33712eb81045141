"""What a case's attributes mean for its operands and its post-ops."""

from collections.abc import Mapping

from tilebook.core import dtypes
from tilebook.core.layout import Layout
from tilebook.formats.benchdnn.attributes import MASKS, Policy, PostOp
from tilebook.formats.benchdnn.cases import Case
from tilebook.formats.benchdnn.job import (
    Operand,
    Step,
    Table,
    invalid,
    lacking,
    layout_of,
    masked,
)


def operand(
    case: Case,
    argument: str,
    layout: Layout,
    dtype: str,
    masks: Mapping[str, int] = MASKS,
    *,
    any_zero_point: bool = False,
) -> Operand:
    """One argument with its scales and zero points. `masks` is what policies mean."""
    scale, zero_point = (
        _table(policy, len(layout.shape), masks)
        if (policy := case.options[option].get(argument))
        else None
        for option in ("attr-scales", "attr-zero-points")
    )
    found = Operand(layout, dtype, scale, zero_point)
    if zero_point and not (found.is_integer or any_zero_point):
        raise invalid("a zero point on a float type")
    if scale and argument == "dst" and scale.value == 0:
        raise invalid("a destination scale of 0")
    return found


def _table(policy: Policy, rank: int, masks: Mapping[str, int]) -> Table:
    if policy.name == "common":
        return Table(policy.value, policy.dtype)
    mask = masks.get(policy.name)
    if mask is None or mask >= 1 << rank or len(policy.groups) > rank:
        raise invalid("a policy that its tensor does not have")
    mask &= (1 << rank) - 1
    axes = range(rank - len(policy.groups), rank)
    groups = (
        n if mask >> a & 1 else 1 for a, n in zip(axes, policy.groups, strict=True)
    )
    return Table(None, policy.dtype, mask, tuple(groups))


def steps(case: Case, dst: Operand) -> tuple[Step, ...]:
    return tuple(_step(post_op, dst) for post_op in case.options["attr-post-ops"])


def _step(post_op: PostOp, dst: Operand) -> Step:
    name, alpha, beta, dtype, mask, tag = post_op
    if name == "dw":
        raise lacking("a fused depthwise convolution")
    if dtype is None or (name == "sum" and dtype == dst.dtype):
        return Step(name, alpha, beta)
    if name == "sum":
        return Step("add", rhs=_reinterpreted(dst, dtype, alpha, beta))
    shape = masked(dst.shape, mask)
    like_dst = dst.layout.tag if shape == dst.shape else None
    return Step(name, rhs=Operand(layout_of(shape, tag, (), like_dst or "abx"), dtype))


def _reinterpreted(dst: Operand, dtype: str, scale: float, point: float) -> Operand:
    """To sum the old bytes as another type is to add a quantized tensor of it."""
    old = Operand(dst.layout, dtype, Table(scale, "f32"))
    types = [dtypes.BY_NAME.get(name) for name in (dtype, dst.dtype)]
    if len({dtypes.bits(x) for x in types if x is not None}) > 1:
        raise invalid("a sum whose type is not as wide as the destination's")
    if point and not old.is_integer:
        raise invalid("a zero point on a float type")
    return old._replace(zero_point=Table(point, "s32")) if point else old
