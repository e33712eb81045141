"""The pool primitive."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from tilebook.api.call import call
from tilebook.api.plan import plannable
from tilebook.api.post_ops import PostOp, check_name, split
from tilebook.api.request import Request, request_of
from tilebook.api.tensor import Tensor
from tilebook.api.travel import travel_of_extremes
from tilebook.core.arguments import frozen
from tilebook.core.layout import Layout
from tilebook.core.quant import Quant
from tilebook.problems.pooling import OPERATIONS, describe


def _request(
    op: Any,
    x: Any,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    ceil_mode: Any,
    count_include_pad: Any,
    post_ops: Any,
    layout: Any,
    dtype: Any,
    quant: Any,
) -> Request:
    if type(op) is not str or op not in OPERATIONS:
        check_name(op, OPERATIONS, "op")
    tensors = [x]
    parameters: list[float] = []
    chain = split(post_ops, tensors, parameters)
    window = (
        frozen(kernel_size, "kernel_size"),
        None if stride is None else frozen(stride, "stride"),
        frozen(padding, "padding"),
        frozen(dilation, "dilation"),
    )
    options = op, *window, ceil_mode, count_include_pad, layout, dtype, chain
    moves = dtype is None and quant is None and not chain
    travel = travel_of_extremes(op, x) if moves else None
    return request_of(describe, tensors, options, parameters, dtype, quant, travel)


@plannable(_request, inputs=("x",))
def pool(
    op: str,
    x: Any,
    kernel_size: int | Sequence[int],
    *,
    stride: int | Sequence[int] | None = None,
    padding: int | str | Sequence[int | Sequence[int]] = 0,
    dilation: int | Sequence[int] = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    post_ops: Sequence[PostOp] = (),
    layout: Layout | str | None = None,
    dtype: DTypeLike | None = None,
    quant: Quant | None = None,
    out: Any = None,
    backend: str | None = None,
) -> Tensor:
    """The maximum or the average of each window, over 1 to 3 axes, as PyTorch has it.

    A maximum is exact and passes NaN on. An average is computed in f32.

    Args:
        op: ``"max"`` or ``"avg"``.
        x: The input, of shape ``(images, channels, *sizes)``, in any layout.
        kernel_size: The taps of a window: one number, or one for each axis.
        stride: Likewise. By default it is `kernel_size`.
        padding: As for :func:`conv`. It is never an element, so it cannot be a maximum.
        dilation: As for :func:`conv`.
        ceil_mode: Keep a last window that hangs over the end, if it starts within `x`.
        count_include_pad: Whether an average's divisor counts the taps in the padding.
        post_ops: As for :func:`reorder`.
        layout: As for :func:`conv`.
        dtype: As for :func:`reduce` with ``"max"`` or ``"mean"``.
        quant: The result's. ``"max"`` keeps a Quant that has one scale.
        out: As for :func:`reorder`.
        backend: As for :func:`reorder`.

    >>> import numpy as np
    >>> x = np.array([[[-3, -1, -2]]], "i1")
    >>> np.asarray(pool("max", x, 2, stride=1, padding=1))
    array([[[-3, -1, -1, -2]]], dtype=int8)
    """
    window = kernel_size, stride, padding, dilation, ceil_mode, count_include_pad
    return call(_request(op, x, *window, post_ops, layout, dtype, quant), out, backend)
