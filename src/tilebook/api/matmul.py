"""The matmul primitive."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from tilebook.api.call import call
from tilebook.api.plan import plannable
from tilebook.api.post_ops import PostOp, bias_step, split
from tilebook.api.request import Request, request_of
from tilebook.api.tensor import Tensor, provided
from tilebook.core.quant import Quant
from tilebook.problems.matmul import describe


def _request(
    a: Any, b: Any, bias: Any, post_ops: Any, dtype: Any, quant: Any
) -> Request:
    tensors = [a, b]
    parameters: list[float] = []
    steps = bias_step(bias, tensors, parameters), split(post_ops, tensors, parameters)
    return request_of(describe, tensors, (dtype, *steps), parameters, dtype, quant)


@plannable(_request, inputs=("a", "b"))
def matmul(
    a: Any,
    b: Any,
    *,
    bias: Any = None,
    post_ops: Sequence[PostOp] = (),
    dtype: DTypeLike | None = None,
    quant: Quant | None = None,
    out: Any = None,
    backend: str | None = None,
) -> Tensor:
    """The matrix product, then bias, post-ops and requantizing, in one pass.

    Floats are summed in f32. Two integer operands are summed exactly in s32, on every
    CPU, and their scales are applied to that sum; it wraps if it leaves s32, which at
    8 bits takes a K above 33,000. ``a @ b`` calls this if either side is a Tensor.

    Args:
        a: A Tensor or an array, in any layout, with or without a Quant.
        b: Likewise, perhaps from :func:`pack_weights`. Shapes are as in ``np.matmul``.
        bias: Added to the scaled product, against which it broadcasts.
        post_ops: As for :func:`reorder`.
        dtype: By default s32 for integers, f32 if either side is quantized or the
            types differ, and otherwise the operands' type.
        quant: The result's.
        out: As for :func:`reorder`.
        backend: As for :func:`reorder`.

    >>> import numpy as np
    >>> np.asarray(matmul(np.array([[250, 250]], "u1"), np.array([[100], [100]], "i1")))
    array([[50000]], dtype=int32)
    """
    return call(_request(a, b, bias, post_ops, dtype, quant), out, backend)


provided.matmul = matmul
