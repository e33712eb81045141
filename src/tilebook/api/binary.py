"""The binary primitive."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tilebook.api.call import call
from tilebook.api.plan import plannable
from tilebook.api.post_ops import NUMBERS, PostOp, check_name, operation, split
from tilebook.api.request import Request, request_of
from tilebook.api.tensor import Tensor, provided
from tilebook.core.chain import OPERATIONS
from tilebook.core.layout import Layout
from tilebook.core.quant import Quant
from tilebook.problems.binary import describe


def _request(
    op: Any, a: Any, b: Any, post_ops: Any, layout: Any, dtype: Any, quant: Any
) -> Request:
    if type(op) is not str or op not in OPERATIONS:
        check_name(op, OPERATIONS, "op")
    swapped = type(a) in NUMBERS and type(b) not in NUMBERS
    tensors = [b if swapped else float(a) if type(a) is np.float64 else a]
    parameters: list[float] = []
    step = operation(op, a if swapped else b, tensors, parameters)
    if swapped:
        step = step._replace(swapped=True)
    chain = split(post_ops, tensors, parameters)
    options = step, layout, dtype, chain
    return request_of(describe, tensors, options, parameters, dtype, quant)


@plannable(_request, inputs=("a", "b"))
def binary(
    op: str,
    a: Any,
    b: Any,
    *,
    post_ops: Sequence[PostOp] = (),
    layout: Layout | str | None = None,
    dtype: DTypeLike | None = None,
    quant: Quant | None = None,
    out: Any = None,
    backend: str | None = None,
) -> Tensor:
    """Combine two tensors element by element, then apply post-ops, in one pass.

    All arithmetic is in f32, for integers too, as in oneDNN. So an integer result
    rounds to nearest even and saturates, where NumPy and ONNX truncate and wrap, and
    s32 values beyond 2**24 lose bits. NaN passes through min and max.
    ``+ - * /`` call this for a Tensor with a Tensor or a Python number.

    Args:
        op: ``add sub mul div min max``, or ``ge gt le lt eq ne``, which give 1 or 0.
        a: A Tensor, an array or a Python number, in any layout.
        b: Likewise. The two broadcast as in NumPy; neither is expanded in memory.
        post_ops: Up to 32 of :class:`Eltwise`, :class:`Binary` and :class:`Sum`.
        layout: A Layout or a tag. By default, and for ``"any"``, the result has the
            axis order and blocks of the first operand that has its shape.
        dtype: By default the operands' type, or f32 if they differ or one is
            quantized. A Python number does not count.
        quant: The result's Quant. Values are requantized to it in the same pass.
        out: As for :func:`reorder`. If it is `a` or `b` itself, nothing is copied.
        backend: As for :func:`reorder`.

    >>> np.asarray(binary("div", np.array([7, 5, 1], "i1"), np.array([2, 2, 0], "i1")))
    array([  4,   2, 127], dtype=int8)
    """
    return call(_request(op, a, b, post_ops, layout, dtype, quant), out, backend)


provided.binary = binary
