"""The reduce primitive."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from tilebook.api.call import call
from tilebook.api.plan import plannable
from tilebook.api.post_ops import PostOp, check_name, split
from tilebook.api.request import Request, request_of
from tilebook.api.tensor import Tensor
from tilebook.api.travel import travel_of_extremes
from tilebook.core.arguments import integers, real
from tilebook.core.quant import Quant
from tilebook.problems.reduce import OPERATIONS, describe


def _request(
    op: Any,
    x: Any,
    axis: Any,
    keepdims: Any,
    p: Any,
    eps: Any,
    post_ops: Any,
    dtype: Any,
    quant: Any,
) -> Request:
    if type(op) is not str or op not in OPERATIONS:
        check_name(op, OPERATIONS, "op")
    tensors = [x]
    parameters: list[float] = []
    chain = split(post_ops, tensors, parameters)
    axis = axis if axis is None or type(axis) is int else integers(axis, "axis")
    p = None if p is None else real(p, "p")
    eps = None if eps is None else real(eps, "eps")
    options = op, axis, keepdims, p, eps, dtype, chain
    moves = dtype is None and quant is None and not chain
    travel = travel_of_extremes(op, x) if moves else None
    return request_of(describe, tensors, options, parameters, dtype, quant, travel)


@plannable(_request, inputs=("x",))
def reduce(
    op: str,
    x: Any,
    axis: int | Sequence[int] | None = None,
    *,
    keepdims: bool = False,
    p: float | None = None,
    eps: float | None = None,
    post_ops: Sequence[PostOp] = (),
    dtype: DTypeLike | None = None,
    quant: Quant | None = None,
    out: Any = None,
    backend: str | None = None,
) -> Tensor:
    """Combine the elements along some axes, then apply post-ops, in one pass.

    ``max`` and ``min`` are exact and pass NaN on. Integers without a Quant are summed
    exactly in s32, which wraps. Everything else is computed in f32.

    Args:
        op: ``sum mean max min mul``, or one of oneDNN's Lp norms: ``norm_lp_sum
            norm_lp_max norm_lp_power_p_sum norm_lp_power_p_max``.
        x: A Tensor or an array, in any layout, with or without a Quant. The result has
            its axis order, and its blocks on the axes that remain.
        axis: One axis or several; by default all of them.
        keepdims: Keep each reduced axis, with the size 1.
        p: The power of an Lp norm: at least 1, and by default 2.
        eps: It is added to a norm's sum of powers (``_sum``), or is the least that this
            sum can be (``_max``). By default it is 0.
        post_ops: As for :func:`reorder`. Operands broadcast against the result.
        dtype: By default the type of `x` if that can hold the result, s32 for an exact
            sum, and otherwise f32.
        quant: The result's. ``max`` and ``min`` keep a Quant that has one scale.
        out: As for :func:`reorder`.
        backend: As for :func:`reorder`.

    >>> import numpy as np
    >>> x = np.array([[200, 100], [3, 4]], "u1")
    >>> np.asarray(reduce("sum", x, axis=1))
    array([300,   7], dtype=int32)
    """
    request = _request(op, x, axis, keepdims, p, eps, post_ops, dtype, quant)
    return call(request, out, backend)
