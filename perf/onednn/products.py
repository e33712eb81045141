"""Matmul and convolution, in the caller's layouts or in those that oneDNN prefers."""

from collections.abc import Callable, Collection, Sequence
from copy import copy

from perf.onednn.loading import Handle, call, dims, runtime
from perf.onednn.memory import Memory, any_layout
from perf.onednn.moves import reorder
from perf.onednn.primitive import (
    BIAS,
    DST,
    INFERENCE,
    SRC,
    WEIGHTS,
    PostOps,
    Primitive,
    attributes_of,
    plan,
)

_DIRECT, _STRICT = 1, 0  # constants of the C API
_ROLES = {"src": SRC, "weights": WEIGHTS, "bias": BIAS, "dst": DST}


def matmul(
    src: Memory,
    weights: Memory,
    dst: Memory,
    bias: Memory | None = None,
    post_ops: PostOps = (),
    free: Collection[str] = (),
) -> Primitive:
    """All operands have one rank, the bias too.

    `free` names those of `src`, `weights` and `dst` whose layout oneDNN may choose.
    They are copied into it here, once; `collect` brings a free result back.
    """
    operands = {"src": src, "weights": weights, "bias": bias, "dst": dst}

    def describe(descs: list[Handle | None], attributes: Handle) -> Handle:
        if src.dtype not in ("s8", "u8") and weights.dtype[0] in "su":
            call("primitive_attr_set_fpmath_mode_v2", attributes, _STRICT, True)
        return plan("matmul", runtime()[0], *descs, attributes=attributes)

    return _product(describe, operands, post_ops, free)


def convolution(
    src: Memory,
    weights: Memory,
    dst: Memory,
    bias: Memory | None = None,
    post_ops: PostOps = (),
    free: Collection[str] = (),
    *,
    stride: Sequence[int],
    padding: Sequence[tuple[int, int]],
    dilation: Sequence[int],
) -> Primitive:
    """As `matmul`. Grouped weights have the shape `(groups, outputs, inputs, *taps)`.

    Each keyword has an entry for each spatial axis. A dense `dilation` is 1.
    """
    if len(weights.shape) > len(src.shape) and weights.scales and weights.scales.mask:
        weights = copy(weights)  # oneDNN wants both bits, even with one output a group
        weights.scales = weights.scales and weights.scales._replace(mask=3)
    operands = {"src": src, "weights": weights, "bias": bias, "dst": dst}
    slides = stride, [d - 1 for d in dilation], *zip(*padding, strict=True)

    def describe(descs: list[Handle | None], attributes: Handle) -> Handle:
        arguments = runtime()[0], INFERENCE, _DIRECT, *descs, *map(dims, slides)
        return plan("convolution_forward", *arguments, attributes=attributes)

    return _product(describe, operands, post_ops, free)


def collect(primitive: Primitive, dst: Memory) -> None:
    """Run a product, and leave its result in the `dst` that it was made with."""
    if primitive.run() is not dst:
        _copy(primitive.dst, dst)


def _product(
    describe: Callable[[list[Handle | None], Handle], Handle],
    operands: dict[str, Memory | None],
    post_ops: PostOps,
    free: Collection[str],
) -> Primitive:
    given = {_ROLES[name]: x for name, x in operands.items() if x}
    attributes, arguments = attributes_of(given, post_ops)
    descs = [
        None if x is None else any_layout(x.shape, x.dtype) if name in free else x.desc
        for name, x in operands.items()
    ]
    desc = describe(descs, attributes)
    for role in map(_ROLES.__getitem__, free):
        x = given[role]
        arguments[role] = Memory.chosen(desc, role, x.shape, x.dtype)
        _copy(x, arguments[role])  # the result too, since a sum reads it
    return Primitive(desc, arguments, arguments[DST])


def _copy(src: Memory, dst: Memory) -> None:
    """The stored numbers as they are: the product applies the scales."""
    src, dst = copy(src), copy(dst)
    src.scales = src.zero_points = dst.scales = dst.zero_points = None
    reorder(src, dst).run()
