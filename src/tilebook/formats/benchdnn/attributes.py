"""The values of ``--attr-scales``, ``--attr-zero-points`` and ``--attr-post-ops``."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

import tilebook_reference as ref
from tilebook.core import dtypes
from tilebook.core.chain import MAX_POST_OPS, OPERATIONS
from tilebook.core.eltwise import ALGORITHMS
from tilebook.core.layout import Shape
from tilebook.core.quant_checks import SCALE_TYPES, ZERO_POINT_TYPES
from tilebook.formats.benchdnn import values

# A set bit stands for an axis along which the values differ.
MASKS = {
    **{"common": 0, "per_oc": 2, "per_ocic": 3, "per_tensor": -1},
    **{
        f"per_dim_{axes}": sum(1 << int(axis) for axis in axes)
        for axes in ("0", "1", "2", "3", "01", "03", "23", "023")
    },
}
COMPUTED = ("mx", "dynamic_fp")  # the primitive finds these scales, and stores them
_SAME_POLICY = {"host_scalar": "common", "0": "common", "4095": "per_tensor"}
_SCALE_TYPES = (*SCALE_TYPES, "f8_e4m3", "f8_e5m2")
_ARGUMENT = "src[01]?|wei|dst|msrc[0-9]{1,4}|attr_post_op_dw_(wei|dst)"

Spread: TypeAlias = str | int  # the name of a policy, or a mask as a log prints it


class Policy(NamedTuple):
    """The scales or the zero points of one argument. Only `common` has a value."""

    name: Spread
    value: float
    dtype: str
    groups: Shape


class PostOp(NamedTuple):
    name: str
    alpha: float = 0.0  # a sum's scale
    beta: float = 0.0  # a sum's zero point
    dtype: str | None = None
    policy: Spread = "common"
    tag: str = "any"
    strides: Shape = ()


def usual_mask(policy: Spread) -> int:
    return policy if isinstance(policy, int) else MASKS[policy]


def scales(text: str) -> dict[str, Policy]:
    """The scales by argument, less those that change nothing.

    >>> scales("src:common:1+wei:per_ocic:f16:32x1")
    {'wei': Policy(name='per_ocic', value=1.0, dtype='f16', groups=(32, 1))}
    """
    return _policies(text, _scale, 1.0, _SCALE_TYPES)


def zero_points(text: str) -> dict[str, Policy]:
    return _policies(text, _zero_point, 0, ZERO_POINT_TYPES)


def _policies(
    text: str,
    read: Callable[[str, str], float],
    neutral: float,
    types: tuple[str, ...],
) -> dict[str, Policy]:
    found = {}
    for item in _items(text):
        argument, *fields = item.lower().split(":")
        if not fields or not re.fullmatch(_ARGUMENT, argument):
            raise ValueError(
                f"{item!r} is not ARG:POLICY[:VALUE][:TYPE[:GROUPS]], where ARG is "
                "src, src1, wei, dst or msrc0, msrc1, ..."
            )
        name, number = _policy(fields.pop(0), *COMPUTED), str(neutral)
        if name == "common" and fields:
            number = fields.pop(0).removesuffix("*")  # a star said "given at run time"
        elif fields and re.fullmatch(r"[-+.0-9][-+.0-9e]*\*?", fields[0]):
            fields.pop(0)  # early releases grew their values from this one
        dtype, groups = _fields(item, fields, types[0], "")
        dtype = values.among(dtype, types, f"a type for {argument}:{name}")
        if groups and (name == "common" or len(sizes := values.dims(groups)) != 2):
            raise ValueError(f"{item!r} needs a mask and two groups: per_ocic:..:32x1.")
        if groups and 0 in sizes:
            raise ValueError(f"{item!r} has a group of 0. Use 1 or more.")
        policy = Policy(name, read(number, dtype), dtype, values.dims(groups))
        found["src" if argument == "src0" else argument] = policy
    return {key: x for key, x in found.items() if x[:2] != ("common", neutral)}


def _scale(text: str, dtype: str) -> float:
    stored = float(ref.convert(np.array(values.real(text)), dtypes.BY_NAME[dtype]))
    if not 0 <= stored < np.inf:
        raise ValueError(f"the scale {text} is negative, or does not fit {dtype}.")
    return stored


def _zero_point(text: str, dtype: str) -> float:
    low, high = dtypes.integer_range(dtype) or (0, 0)
    if not low <= values.whole(text) <= high:
        raise ValueError(f"the zero point {text} does not fit {dtype}.")
    return int(text)


def post_ops(text: str) -> tuple[PostOp, ...]:
    """The chain, with names as tilebook has them.

    >>> [op[:2] for op in post_ops("sum+eltwise_relu_dst:0.5+add:f32:per_oc")]
    [('sum', 1.0), ('relu', 0.5), ('add', 0.0)]
    """
    if len(items := _items(text)) > MAX_POST_OPS:
        raise ValueError(f"it has {len(items)} post-ops; the limit is {MAX_POST_OPS}.")
    return tuple(map(_post_op, items))


def _post_op(item: str) -> PostOp:
    name, *fields = item.split(":")
    known = ("sum", "prelu", "dw", "select", *OPERATIONS, *ALGORITHMS)
    name = values.among(_short(name), known, "a post-op")
    if name in ALGORITHMS:
        # The third number was a scale. Since 3.0, benchdnn reads past it.
        alpha, beta, _ = map(values.real, _fields(item, fields, "0", "0", "1"))
        return PostOp(name, alpha, beta)
    if name == "sum":
        scale, point, dtype = _fields(item, fields, "1", "0", "undef")
        numbers = values.real(scale), values.whole(point)
        return PostOp(name, *numbers, values.optional_type(dtype))
    if name == "prelu":
        (policy,) = _fields(item, fields, "common")
        return PostOp(name, dtype="f32", policy=_policy(policy))
    if name in ("dw", "select"):
        return PostOp(name)
    if not fields:
        raise ValueError(f"{item!r} needs the type of its operand, as in {name}:f32.")
    dtype, policy, tag, strides = _fields(item, fields, "", "common", "any", "")
    return PostOp(
        name,
        dtype=values.data_type(dtype),
        policy=_policy(policy),
        tag="any" if tag == "grouped" else values.tag(tag),
        strides=values.dims(strides),
    )


def algorithm(text: str) -> str:
    """An eltwise algorithm, by any of its names.

    >>> algorithm("eltwise_relu_use_dst_for_bwd"), algorithm("SRELU")
    ('relu', 'soft_relu')
    """
    return values.among(_short(text), ALGORITHMS, "an eltwise algorithm")


def _short(name: str) -> str:
    """What only the backward pass needs to know is dropped, and so is the family."""
    extras = "^(eltwise|binary)_|(_use)?_dst(_for_bwd)?$|(?<=^dw)_k3s[12]p1$"
    name = re.sub(extras, "", name.lower())
    return "soft_relu" if name == "srelu" else name


def _policy(text: str, *more: str) -> Spread:
    text = _SAME_POLICY.get(text.lower(), text)
    if text.isdigit():
        return values.natural(text) or "common"
    return values.among(text, (*MASKS, *more), "a policy or a mask")


def fpmath(text: str) -> str:
    mode, to_integers = _fields(text, text.split(":"), "", "false")
    values.truth(to_integers)
    return values.one_of("strict bf16 f16 tf32 any")(mode)


def is_stochastic(text: str) -> bool:
    modes = (values.joined(str, 2, 3)(item)[1] for item in _items(text))
    return "stochastic" in list(map(values.one_of("environment stochastic"), modes))


def dropout(text: str) -> float:
    """The probability."""
    probability, *_ = _fields(text, text.split(":"), "0", "0", "any", "0", "false")
    return values.real(probability or "0")


def is_sparse(text: str) -> bool:
    return any(text.split(":"))


def brgemm_settings(text: str) -> tuple[str, ...]:
    """Those that are switched on, and are more than a hint to oneDNN's generator."""
    hint = "hint_.*|wary_.*|use_uker|use_interleave_stores|extendable_k|max_bs"
    pairs = (values.joined(str, 2)(item.lower()) for item in _items(text))
    return tuple(k for k, n in pairs if values.whole(n) and not re.fullmatch(hint, k))


def _items(text: str) -> list[str]:
    """The plus of 1e+3 separates nothing."""
    return re.split(r"\+(?![0-9.])", text) if text else []


def _fields(item: str, fields: list[str], *defaults: str) -> list[Any]:
    if len(fields) > len(defaults):
        raise ValueError(f"{item!r} has too many fields. Drop {fields[-1]!r}.")
    return [*fields, *defaults[len(fields) :]]
