"""Softmax and the norms."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from numpy.typing import DTypeLike

from tilebook.api.call import call
from tilebook.api.plan import plannable
from tilebook.api.post_ops import PostOp, bias_step, operation, split
from tilebook.api.request import Request, request_of
from tilebook.api.tensor import Tensor
from tilebook.core.arguments import flag, integer, integers, real
from tilebook.core.quant import Quant
from tilebook.problems.normalize import describe


def _request(
    op: str,
    x: Any,
    weight: Any,
    bias: Any,
    axis: Any,
    eps: Any,
    post_ops: Any,
    dtype: Any,
    quant: Any,
) -> Request:
    tensors = [x]
    parameters: list[float] = []
    affine = () if weight is None else (operation("mul", weight, tensors, parameters),)
    steps = affine + bias_step(bias, tensors, parameters)
    chain = split(post_ops, tensors, parameters)
    axis = axis if type(axis) is int else integers(axis, "axis")
    options = op, axis, real(eps, "eps"), steps, dtype, chain
    return request_of(describe, tensors, options, parameters, dtype, quant)


def _softmax_request(
    x: Any, axis: Any, log: Any, post_ops: Any, dtype: Any, quant: Any
) -> Request:
    op = "log_softmax" if log is not False and flag(log, "log") else "softmax"
    axis = axis if type(axis) is int else integer(axis, "axis")
    return _request(op, x, None, None, axis, 0.0, post_ops, dtype, quant)


@plannable(_softmax_request, inputs=("x",))
def softmax(
    x: Any,
    axis: int = -1,
    *,
    log: bool = False,
    post_ops: Sequence[PostOp] = (),
    dtype: DTypeLike | None = None,
    quant: Quant | None = None,
    out: Any = None,
    backend: str | None = None,
) -> Tensor:
    """``exp(x) / sum(exp(x))`` along one axis, in f32, and then the post-ops.

    No finite input overflows, and ``-inf`` gives exactly 0. As in PyTorch, a row that
    holds NaN or ``+inf``, or nothing but ``-inf``, becomes NaN.

    Args:
        x: A Tensor or an array, in any layout, with or without a Quant. The result has
            its shape, axis order and blocks.
        axis: The axis along which the results add up to 1.
        log: Give the logarithms. They stay accurate where the softmax itself is 0.
        post_ops: As for :func:`reorder`.
        dtype: By default the type of `x`, or f32 if it is quantized or holds integers.
        quant: The result's.
        out: As for :func:`reorder`. If it is `x` itself, nothing is copied.
        backend: As for :func:`reorder`.

    >>> import numpy as np
    >>> np.asarray(softmax(np.array([1000, 1000, -np.inf], "f4")))
    array([0.5, 0.5, 0. ], dtype=float32)
    """
    return call(_softmax_request(x, axis, log, post_ops, dtype, quant), out, backend)


@plannable(partial(_request, "layer_norm"), inputs=("x",))
def layer_norm(
    x: Any,
    weight: Any = None,
    bias: Any = None,
    *,
    axis: int | Sequence[int] = -1,
    eps: float = 1e-5,
    post_ops: Sequence[PostOp] = (),
    dtype: DTypeLike | None = None,
    quant: Quant | None = None,
    out: Any = None,
    backend: str | None = None,
) -> Tensor:
    """``(x - mean) / sqrt(variance + eps) * weight + bias`` for each row, in f32.

    A row is all the elements that differ only along `axis`. Its variance is the mean of
    the squares of ``x - mean``, so a large mean does not cancel it.

    Args:
        x: As for :func:`softmax`.
        weight: A number, or one for each element of a row: it has the sizes of `axis`,
            in the order in which `x` has them. It may have any type, and a Quant.
        bias: Likewise.
        axis: One axis or several.
        eps: It keeps a constant row from being divided by 0.
        post_ops: As for :func:`reorder`. They follow the bias.
        dtype: As for :func:`softmax`.
        quant: The result's.
        out: As for :func:`softmax`.
        backend: As for :func:`reorder`.

    >>> import numpy as np
    >>> x = np.array([[1, 3], [30000, 30004]], "f4")
    >>> np.asarray(layer_norm(x)).round(3)
    array([[-1.,  1.],
           [-1.,  1.]], dtype=float32)
    """
    request = _request("layer_norm", x, weight, bias, axis, eps, post_ops, dtype, quant)
    return call(request, out, backend)


@plannable(partial(_request, "rms_norm", bias=None), inputs=("x",))
def rms_norm(
    x: Any,
    weight: Any = None,
    *,
    axis: int | Sequence[int] = -1,
    eps: float = 1e-5,
    post_ops: Sequence[PostOp] = (),
    dtype: DTypeLike | None = None,
    quant: Quant | None = None,
    out: Any = None,
    backend: str | None = None,
) -> Tensor:
    """``x / sqrt(mean(x * x) + eps) * weight`` for each row, in f32.

    The arguments are those of :func:`layer_norm`. The default `eps` is not PyTorch's,
    which depends on the type.

    >>> import numpy as np
    >>> np.asarray(rms_norm(np.array([1, -7], "f4"))).round(3)
    array([ 0.2, -1.4], dtype=float32)
    """
    request = _request("rms_norm", x, weight, None, axis, eps, post_ops, dtype, quant)
    return call(request, out, backend)
