"""Weights in the layout that this machine's micro-kernel reads without a copy."""

from typing import Any

from numpy.typing import DTypeLike

from tilebook import dispatch
from tilebook.api.creation import asarray
from tilebook.api.post_ops import check_name
from tilebook.api.reorder import reorder
from tilebook.api.scales import Table
from tilebook.api.tensor import Tensor, bind
from tilebook.core import dtypes, huge_pages
from tilebook.core.layout import Layout, Shape, dense
from tilebook.core.spec import Spec
from tilebook.core.tags import Tag
from tilebook.problems.conv import check_weights
from tilebook.problems.operands import check_arithmetic_type
from tilebook.problems.product import scales_vary


def pack_weights(
    w: Any,
    primitive: str = "matmul",
    *,
    groups: int = 1,
    src_dtype: DTypeLike | None = None,
    backend: str | None = None,
) -> Tensor:
    """Reorder constant weights once, so that each product need not.

    The result is an ordinary Tensor with the shape, type and Quant of `w`, in a blocked
    layout. On another machine, or in another primitive, it is still right, if perhaps
    slower. Weights on a device get the plain layout that its kernels read best. On
    Linux, those on the host are put on huge pages, from which they are read faster.

    Args:
        w: As the primitive takes it: ``(..., K, N)``, or a convolution's filters.
        primitive: ``"matmul"``, ``"brgemm"`` or ``"conv"``.
        groups: The convolution's.
        src_dtype: The type that the weights will be multiplied by. By default it is
            their own, and f32 for four-bit ones. Weights with groups along K are by
            default laid out for bytes, and serve floats as well.
        backend: The one that moves the bytes. The layout does not depend on it.

    >>> import numpy as np
    >>> packed = pack_weights(np.ones((3, 100), "f4"))
    >>> packed.shape, packed.layout.tag[:2]
    ((3, 100), 'Ba')
    """
    check_name(primitive, ("matmul", "brgemm", "conv"), "primitive")
    w = asarray(w)
    check_arithmetic_type(w._kind.spec, "w")
    source, rank = None, len(w.shape)
    if src_dtype is not None:
        resolved = dtypes.resolve(src_dtype, "src_dtype")
        check_arithmetic_type(Spec(w.layout, resolved), "src_dtype")
        source = dtypes.name(resolved)
    if primitive == "conv":
        groups, column, depth = check_weights(w.shape, groups), 0, 1
        order = (column, *range(2, rank), depth)
    elif rank < 2 or groups != 1:
        raise ValueError(
            f"w has shape {w.shape} and groups={groups}, but {primitive} takes weights "
            "of shape (..., K, N) and no groups. For filters, pass primitive='conv'."
        )
    else:
        column, depth = rank - 1, rank - 2
        order = (*range(depth), column, depth)
    if w.device != "cpu":
        plain = *(axis for axis in order if axis != column), column
        return reorder(w, dense(w.shape, Tag(plain, ())), backend=backend)
    depthwise = groups > 1 and w.shape[:2] == (groups, 1)
    reader = dispatch.load(dispatch.DEFAULT_BACKEND["cpu"])
    spec, stored = w._kind.spec, dtypes.name(w.dtype)
    by_dots = scales_vary(spec, depth) and dtypes.integer_range(source or stored)
    grouped = primitive == "matmul" and bool(by_dots or spec.has_offset)
    width, together = reader.weight_blocks(stored, source, depthwise, grouped)

    def strips(shape: Shape, together: int = 1) -> Layout:
        blocks = ((column, width), (depth, together))
        return dense(shape, Tag(order, tuple(x for x in blocks if x[1] > 1)))

    def follow(table: Table) -> Table:
        values, block = table
        if values.shape[column] <= 1:
            return table
        return Table(_moved(values, strips(values.shape), backend), block)

    packed = _moved(w._with(None), strips(w.shape, together), backend)
    # A snapshot, since the copy must not follow later updates of the scales of w.
    return packed._with(w._scales and w._scales.snapshot().mapped(follow))


def _moved(x: Tensor, layout: Layout, backend: str | None) -> Tensor:
    spec = Spec(layout, x.dtype)
    memory = huge_pages.allocate(spec.nbytes)
    return reorder(x, layout, out=memory and bind(spec, memory), backend=backend)
