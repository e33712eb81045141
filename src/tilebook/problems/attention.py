"""Attention: a product, a softmax and a second product, without the matrix between."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from tilebook.core import dtypes
from tilebook.core.layout import Layout, Shape
from tilebook.core.spec import Spec
from tilebook.problems import Problem
from tilebook.problems.operands import broadcast_shape, check_arithmetic_type
from tilebook.problems.reduction import default_type, f32_at_least
from tilebook.problems.result import result_spec

MAX_FEATURES = 1024  # so that a block of queries, keys and values has a bounded size
# The fewest and the most keys in a kernel's block, of which the last may be shorter.
# `tilebook.testing.bounds` counts roundings by them.
BLOCK_KEYS = 32, 128

# How a CPU shares out the work changes only past each multiple of so many keys.
KEY_STEP = 128
_LOWEST = -dtypes.largest("f32")
_row_major = lru_cache(maxsize=64)(Layout)  # a cache grows, but the result does not


@dataclass(frozen=True)
class Attention(Problem):
    """The sources are q, k, v and perhaps a mask. With their values, in f32:

        score[i, j] = scale * sum(q[i] * k[j]) + mask[i, j]
        result[i] = sum(softmax(score[i])[j] * v[j] for each key j)

    A key that is hidden, by False or -inf in the mask or by `causal`, has the score
    -inf whatever it holds. If all scores of a query are -inf, its result is 0. If one
    is NaN or +inf, its result is NaN. A value that is not finite may or may not reach
    the queries that give it no weight.

    The order of the sums does not depend on the number of threads.
    """

    primitive = "attention"
    causal: bool  # query i sees key j only if j - keys <= i - queries
    scale: float  # a finite f32

    @property
    def queries(self) -> int:
        return self.dst.layout.shape[-2]

    @property
    def keys(self) -> int:
        return self.srcs[1].layout.shape[-2]

    @property
    def features(self) -> int:
        """Of a query and of a key."""
        return self.srcs[0].layout.shape[-1]

    @property
    def width(self) -> int:
        """The features of a value."""
        return self.dst.layout.shape[-1]

    @property
    def sharing(self) -> int:
        """How many heads of q share one head of k and v."""
        return _heads(self.dst.layout.shape) // max(
            _heads(self.srcs[1].layout.shape), 1
        )


def describe(
    srcs: tuple[Spec, ...],
    out: Spec | None,
    causal: bool,
    scale: float | None,
    dtype: Any,
) -> Attention:
    for name, spec in zip("qkv", srcs, strict=False):
        _check_operand(spec, name)
    q, k, v = srcs[0].layout.shape, srcs[1].layout.shape, srcs[2].layout.shape
    _check_sizes(q, k, v)
    batch = q[:-3]
    if k[:-3] != batch:
        batch = broadcast_shape({"the batch of q": batch, "the batch of k": k[:-3]})
    has_heads = len(q) > 2 or len(k) > 2
    rows = *batch, *[_heads(q)] * has_heads, q[-2]
    if len(srcs) > 3:
        _check_mask(srcs[3], (*rows, k[-2]))
    if scale is None:
        scale = max(q[-1], 1) ** -0.5
    dst = result_spec(
        (*rows, v[-1]),
        None,
        dtype,
        out,
        default_layout=lambda: _row_major((*rows, v[-1])),
        default_dtype=lambda: default_type("attention", srcs[0], ()),
    )
    check_arithmetic_type(dst, "out" if out else "dtype")
    return Attention(srcs, dst, causal, f32_at_least(_LOWEST, scale, "scale"))


def _heads(shape: Shape) -> int:
    return shape[-3] if len(shape) > 2 else 1


def _check_operand(spec: Spec, name: str) -> None:
    check_arithmetic_type(spec, name)
    shape = spec.layout.shape
    if len(shape) < 2:
        raise ValueError(
            f"{name} has shape {shape}, but needs the axes (..., heads, positions, "
            f"features), or at least the last two. For one position, pass {name}[None]."
        )
    if shape[-1] > MAX_FEATURES:
        raise ValueError(
            f"{name} has shape {shape}, so a head has {shape[-1]} features; the limit "
            f"is {MAX_FEATURES}. Split the last axis into heads, or use tb.matmul and "
            "tb.softmax."
        )


def _check_sizes(q: Shape, k: Shape, v: Shape) -> None:
    axes = "The axes are (..., heads, positions, features)"
    if q[-1] != k[-1]:
        raise ValueError(
            f"q of shape {q} has {q[-1]} features, but k of shape {k} has {k[-1]}. "
            f"{axes}: pass as many features in both, and do not transpose k."
        )
    if k[:-1] != v[:-1]:
        raise ValueError(
            f"k has shape {k}, but v has shape {v}. Pass one value for each key: only "
            "their last axes may differ."
        )
    if _heads(q) % _heads(k) if _heads(k) else _heads(q):
        raise ValueError(
            f"q of shape {q} has {_heads(q)} heads, which cannot share the {_heads(k)} "
            f"of k, of shape {k}, evenly. {axes}: transpose them to that order, and "
            "give q a multiple of the heads of k."
        )


def _check_mask(mask: Spec, scores: Shape) -> None:
    if mask.dtype != np.bool_:
        name = dtypes.name(mask.dtype)
        if dtypes.integer_range(name) and not mask.scaling:
            raise TypeError(
                f"mask has the type {name}, which could mean two things. Pass "
                "booleans, such as mask != 0, where True attends; or floats, to add to "
                "the scores."
            )
        check_arithmetic_type(mask, "mask")
    elif mask.scaling:
        raise TypeError("mask holds booleans, but has a Quant. Pass it without one.")
    shapes = {"the scores": scores, "mask": mask.layout.shape}
    broadcast_shape(shapes, first_may_grow=False)
