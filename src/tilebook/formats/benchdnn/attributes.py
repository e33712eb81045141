"""The values of ``--attr-scales``, ``--attr-zero-points`` and ``--attr-post-ops``."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import tilebook_reference as ref
from tilebook.core import dtypes
from tilebook.core.chain import MAX_POST_OPS, OPERATIONS
from tilebook.core.eltwise import ALGORITHMS
from tilebook.core.layout import Shape
from tilebook.core.quant_checks import SCALE_TYPES, ZERO_POINT_TYPES
from tilebook.formats.benchdnn import values

MASKS = {
    **{"common": 0, "per_oc": 2, "per_ocic": 3, "per_dim_01": 3, "per_tensor": -1},
    **{f"per_dim_{axis}": 1 << axis for axis in range(4)},
}


class Policy(NamedTuple):
    """The scales or the zero points of one argument. Only `common` has a value."""

    name: str
    value: float
    dtype: str
    groups: Shape


class PostOp(NamedTuple):
    name: str
    alpha: float = 0.0  # a sum's scale
    beta: float = 0.0  # a sum's zero point
    dtype: str | None = None
    mask: int = 0
    tag: str = "any"


def scales(text: str) -> dict[str, Policy]:
    """The scales by argument, less those that change nothing.

    >>> scales("src:common:1+wei:per_ocic:f16:32x1")
    {'wei': Policy(name='per_ocic', value=1.0, dtype='f16', groups=(32, 1))}
    """
    return _policies(text, _scale, 1.0, SCALE_TYPES)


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
        if not fields or not re.fullmatch("src[01]?|wei|dst|msrc[0-9]{1,4}", argument):
            raise ValueError(
                f"{item!r} is not ARG:POLICY[:VALUE][:TYPE[:GROUPS]], where ARG is "
                "src, src1, wei, dst or msrc0, msrc1, ..."
            )
        name = values.among(fields.pop(0), MASKS, "a policy")
        number = fields.pop(0) if name == "common" and fields else str(neutral)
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
    name = re.sub("^(eltwise|binary)_|_dst$", "", name.lower())
    known = ("sum", "prelu", "dw", *OPERATIONS, *ALGORITHMS)
    name = values.among(name, known, "a post-op")
    if name in ALGORITHMS:
        alpha, beta = map(values.real, _fields(item, fields, "0", "0"))
        return PostOp(name, alpha, beta)
    if name == "sum":
        scale, point, dtype = _fields(item, fields, "1", "0", "undef")
        numbers = values.real(scale), values.whole(point)
        return PostOp(name, *numbers, values.optional_type(dtype))
    if name == "prelu":
        return PostOp(name, dtype="f32", mask=_mask(*_fields(item, fields, "common")))
    if name == "dw":
        return PostOp(name)
    if not fields:
        raise ValueError(f"{item!r} needs the type of its operand, as in {name}:f32.")
    dtype, mask, tag = _fields(item, fields, "", "common", "any")
    return PostOp(name, 0.0, 0.0, values.data_type(dtype), _mask(mask), values.tag(tag))


def _mask(text: str) -> int:
    if text.isdigit():
        return values.natural(text)
    return MASKS[values.among(text, MASKS, "a policy or a mask")]


def fpmath(text: str) -> str:
    mode, to_integers = _fields(text, text.split(":"), "", "false")
    values.truth(to_integers)
    return values.one_of("strict bf16 f16 tf32 any")(mode)


def is_stochastic(text: str) -> bool:
    modes = (values.joined(str, 2)(item)[1] for item in _items(text))
    return "stochastic" in list(map(values.one_of("environment stochastic"), modes))


def dropout(text: str) -> float:
    """The probability."""
    return values.real(_fields(text, text.split(":"), "0", "0", "any")[0] or "0")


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
