"""The brgemm primitive."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from tilebook.api.call import call
from tilebook.api.creation import asarray, is_array
from tilebook.api.plan import plannable
from tilebook.api.post_ops import PostOp, bias_step, operation, split
from tilebook.api.request import Request, request_of
from tilebook.api.tensor import Tensor
from tilebook.core.arguments import real
from tilebook.core.quant import Quant
from tilebook.problems.brgemm import check_counts, describe

MAX_BLOCKS = 1024  # in a list


def _request(
    a_blocks: Any,
    b_blocks: Any,
    c: Any,
    alpha: Any,
    beta: Any,
    bias: Any,
    post_ops: Any,
    dtype: Any,
    quant: Any,
) -> Request:
    lefts, rights, rank = [a_blocks], [b_blocks], 3
    if not (is_array(a_blocks) and is_array(b_blocks)):
        lefts, rights = _listed(a_blocks, "a_blocks"), _listed(b_blocks, "b_blocks")
        rank = 2
        check_counts((len(lefts),), (len(rights),))
    tensors = [*lefts, *rights]
    parameters: list[float] = []
    alpha, beta = real(alpha, "alpha"), real(beta, "beta")
    scaling = () if alpha == 1 else (operation("mul", alpha, tensors, parameters),)
    kind = "absent" if c is None else {0.0: "zero", 1.0: "one"}.get(beta, "other")
    if kind in ("one", "other"):
        tensors.append(c)
        parameters.append(beta)
    steps = bias_step(bias, tensors, parameters), split(post_ops, tensors, parameters)
    tensors += [c] * (kind == "zero")

    def options() -> tuple[Any, ...]:
        same = _same_scales(lefts) and _same_scales(rights)
        return len(lefts), rank, same, scaling, kind, dtype, *steps

    request = request_of(describe, tensors, options(), parameters, dtype, quant)
    if len(lefts) > 1:
        request.present_options = options
    return request


def _listed(blocks: Any, argument: str) -> list[Any]:
    if is_array(blocks) and len((batch := asarray(blocks)).shape) == 3:
        count = batch.shape[0]
    elif isinstance(blocks, Sequence):
        batch, count = blocks, len(blocks)  # type: ignore[assignment]
    else:
        raise TypeError(
            f"{argument} must be a list of matrices or an array of 3 axes, not this "
            f"{type(blocks).__name__}. For one matrix, pass [matrix]."
        )
    if not 0 < count <= MAX_BLOCKS:
        raise ValueError(
            f"{argument} has {count} blocks, but a list takes 1 to {MAX_BLOCKS}. Pass "
            "both sides as arrays of 3 axes, which take any number."
        )
    return [batch[k] for k in range(count)]


def _same_scales(blocks: list[Any]) -> bool:
    first, *others = (getattr(x, "_scales", None) for x in blocks)
    return all(
        x is first or (x and first and x.tables[0].same(first.tables[0]))
        for x in others
    )


@plannable(_request, inputs=("a_blocks", "b_blocks"))
def brgemm(
    a_blocks: Any,
    b_blocks: Any,
    c: Any = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    bias: Any = None,
    post_ops: Sequence[PostOp] = (),
    dtype: DTypeLike | None = None,
    quant: Quant | None = None,
    out: Any = None,
    backend: str | None = None,
) -> Tensor:
    """``beta * c + alpha * sum(a @ b for each pair of blocks)``, then the epilogue.

    Args:
        a_blocks: A list of up to 1024 matrices of M rows, or an array of 3 axes. Each
            has any strides or layout, and is read where it lies.
        b_blocks: As many matrices of N columns.
        c: A partial sum of shape (M, N), which is only read; pass it as `out` too, to
            add to it. In f32 it holds values. In s32 it holds a sum of stored integers,
            to which the blocks' scales are still to be applied.
        alpha: The products' factor. Unless it is 1 and `beta` is 0 or 1, integer sums
            pass through f32.
        beta: The factor of `c`. With 0, `c` is not read.
        bias: As for :func:`matmul`.
        post_ops: As for :func:`reorder`.
        dtype: As for :func:`matmul`; `c` counts as an operand.
        quant: The result's.
        out: As for :func:`reorder`.
        backend: As for :func:`reorder`.

    >>> import numpy as np
    >>> a, b = np.ones((3, 1, 2), "f4"), np.ones((3, 2, 2), "f4")
    >>> np.asarray(brgemm(a, b, np.array([[10, 20]], "f4"), beta=0.5))
    array([[11., 16.]], dtype=float32)
    """
    request = _request(a_blocks, b_blocks, c, alpha, beta, bias, post_ops, dtype, quant)
    return call(request, out, backend)
