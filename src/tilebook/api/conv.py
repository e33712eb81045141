"""The conv primitive."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from tilebook.api.call import call
from tilebook.api.plan import plannable
from tilebook.api.post_ops import PostOp, bias_step, split
from tilebook.api.request import Request, request_of
from tilebook.api.tensor import Tensor
from tilebook.core.arguments import frozen
from tilebook.core.layout import Layout
from tilebook.core.quant import Quant
from tilebook.problems.conv import describe


def _request(
    x: Any,
    w: Any,
    bias: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: Any,
    post_ops: Any,
    layout: Any,
    dtype: Any,
    quant: Any,
) -> Request:
    tensors = [x, w]
    parameters: list[float] = []
    steps = bias_step(bias, tensors, parameters), split(post_ops, tensors, parameters)
    slides: Any = stride, padding, dilation
    if not type(stride) is type(padding) is type(dilation) is int:
        slides = map(frozen, slides, ("stride", "padding", "dilation"))
    options = *slides, groups, layout, dtype, *steps
    return request_of(describe, tensors, options, parameters, dtype, quant)


@plannable(_request, inputs=("x", "w"))
def conv(
    x: Any,
    w: Any,
    *,
    bias: Any = None,
    stride: int | Sequence[int] = 1,
    padding: int | str | Sequence[int | Sequence[int]] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
    post_ops: Sequence[PostOp] = (),
    layout: Layout | str | None = None,
    dtype: DTypeLike | None = None,
    quant: Quant | None = None,
    out: Any = None,
    backend: str | None = None,
) -> Tensor:
    """Convolution over 1 to 3 axes, as PyTorch has it, then the epilogue.

    Types and scales are as for :func:`matmul`. Integers are summed exactly if the
    scales of `x` vary at most by image, and those of `w` by output channel. With any
    other scales, the values are summed in f32.

    Args:
        x: The input, of shape ``(images, channels, *sizes)``, in any layout.
        w: The filters, of shape ``(outputs, channels / groups, *taps)``, perhaps from
            :func:`pack_weights`.
        bias: One value for each output channel.
        stride: One number, or one for each axis.
        padding: A number; for each axis a number or ``(before, after)``; ``"valid"``;
            or ``"same"``. Padding adds nothing, whatever the zero point.
        dilation: The distance between taps: 1 is dense. oneDNN counts from 0.
        groups: How many equal parts the channels and the outputs are cut into. With
            one channel and one output in each, the convolution is depthwise.
        post_ops: As for :func:`reorder`.
        layout: A Layout or a tag. By default the result has the axis order and blocks
            of `x`. ``"any"`` gives channels last, which is the fastest.
        dtype: As for :func:`matmul`.
        quant: The result's.
        out: As for :func:`reorder`.
        backend: As for :func:`reorder`.

    >>> import numpy as np
    >>> x, w = np.array([[[1, 2, 3]]], "f4"), np.ones((1, 1, 3), "f4")
    >>> np.asarray(conv(x, w, padding=1))
    array([[[3., 6., 5.]]], dtype=float32)
    """
    request = _request(
        x, w, bias, stride, padding, dilation, groups, post_ops, layout, dtype, quant
    )
    return call(request, out, backend)
