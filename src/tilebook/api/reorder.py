"""The reorder primitive."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from tilebook.api.call import call
from tilebook.api.plan import plannable
from tilebook.api.post_ops import PostOp, split
from tilebook.api.request import Request, request_of
from tilebook.api.scales import Scales
from tilebook.api.tensor import Tensor, provided
from tilebook.core.layout import Layout
from tilebook.core.quant import Quant
from tilebook.problems import Problem
from tilebook.problems.reorder import describe


def _same_scales(xs: list[Tensor], problem: Problem, backend: Any) -> Scales | None:
    return xs[0]._scales


def _request(x: Any, layout: Any, post_ops: Any, dtype: Any, quant: Any) -> Request:
    tensors = [x]
    parameters: list[float] = []
    chain = split(post_ops, tensors, parameters)
    travel = _same_scales if dtype is None and quant is None and not chain else None
    options = layout, dtype, chain
    return request_of(describe, tensors, options, parameters, dtype, quant, travel)


@plannable(_request, inputs=("x",))
def reorder(
    x: Any,
    layout: Layout | str | None = None,
    *,
    post_ops: Sequence[PostOp] = (),
    dtype: DTypeLike | None = None,
    quant: Quant | None = None,
    out: Any = None,
    backend: str | None = None,
) -> Tensor:
    """Copy a tensor into another layout or type, in one pass.

    Within one type, bits are copied. A conversion rounds to nearest even; floats
    overflow as ml_dtypes has them, integers saturate, and NaN gives the integer 0.
    Padding is written as zero bytes, and the input's padding is never trusted.

    A quantized `x` keeps its Quant if it only moves. With `dtype` alone, the result
    holds its values.

    Args:
        x: A Tensor, or anything that :func:`asarray` takes.
        layout: A Layout or a tag. By default, and for ``"any"``, the result is dense
            with the axis order and blocks of `x`.
        post_ops: Up to 32 of :class:`Eltwise`, :class:`Binary` and :class:`Sum`,
            applied in order, in f32, before the result is rounded.
        dtype: The result's type; that of `x` by default, or f32 if post-ops work on
            a quantized `x`.
        quant: The result's Quant. Values are requantized to it in the same pass.
        out: A Tensor or an array to write to, which then decides layout, type and
            Quant. It may overlap `x`: the result is as if `x` had been copied first.
        backend: ``"reference"``, ``"numba"`` or ``"opencl"``. By default Numba for
            host tensors, and OpenCL for those on a device.

    >>> import numpy as np
    >>> x = np.array([[0.5, 1.5, 300], [-1, 2.5, 7]], "f4")
    >>> reorder(x, "ba", dtype="u8").data
    array([  0,   0,   2,   2, 255,   7], dtype=uint8)
    """
    return call(_request(x, layout, post_ops, dtype, quant), out, backend)


provided.reorder = reorder
