"""The primitives that visit each element once."""

from collections.abc import Sequence
from ctypes import c_float, c_int64, c_void_p

from perf.onednn.loading import runtime
from perf.onednn.memory import Memory, any_layout
from perf.onednn.primitive import (
    BINARY,
    DST,
    ELTWISE,
    INFERENCE,
    SRC,
    SRC_1,
    WEIGHTS,
    PostOps,
    Primitive,
    attributes_of,
    plan,
)

_FORWARD, _DIFF_SRC, _DIFF_DST, _MULTIPLE_SRC = 64, 129, 145, 1024  # of the C API


def reorder(src: Memory, dst: Memory, post_ops: PostOps = ()) -> Primitive:
    """Copy `src` into the layout, type and scales of `dst`. A sum may follow."""
    attributes, arguments = attributes_of({SRC: src, DST: dst}, post_ops)
    engine = runtime()[0]
    desc = plan("reorder", src.desc, engine, dst.desc, engine, attributes=attributes)
    return Primitive(desc, arguments, dst)


def concat(srcs: Sequence[Memory], axis: int, dst: Memory | None = None) -> Primitive:
    """Join `srcs` along `axis`. Without `dst`, oneDNN chooses the layout."""
    shape, dtype = list(srcs[0].shape), srcs[0].dtype
    shape[axis] = sum(src.shape[axis] for src in srcs)
    attributes, arguments = attributes_of(dict(enumerate(srcs, _MULTIPLE_SRC)))
    wanted = dst.desc if dst else any_layout(shape, dtype)
    descs = (c_void_p * len(srcs))(*(src.desc.pointer for src in srcs))
    head = runtime()[0], wanted, len(srcs), axis, descs
    desc = plan("concat", *head, attributes=attributes)
    dst = dst or Memory.chosen(desc, DST, shape, dtype)
    return Primitive(desc, {**arguments, DST: dst}, dst)


def shuffle(
    src: Memory, dst: Memory, axis: int, group_size: int, backward: bool = False
) -> Primitive:
    """Shuffle along `axis`. `group_size` counts the elements of one group."""
    engine, size = runtime()[0], c_int64(group_size)
    desc = plan("shuffle_forward", engine, _FORWARD, src.desc, dst.desc, axis, size)
    if not backward:
        return Primitive(desc, {SRC: src, DST: dst}, dst)
    desc = plan("shuffle_backward", engine, dst.desc, src.desc, axis, size, desc)
    return Primitive(desc, {_DIFF_DST: src, _DIFF_SRC: dst}, dst)


def eltwise(
    name: str, src: Memory, dst: Memory, alpha: float = 0.0, beta: float = 0.0
) -> Primitive:
    """Apply one eltwise algorithm, as a primitive of its own."""
    head = runtime()[0], INFERENCE, ELTWISE[name], src.desc, dst.desc
    desc = plan("eltwise_forward", *head, c_float(alpha), c_float(beta))
    return Primitive(desc, {SRC: src, DST: dst}, dst)


def prelu(src: Memory, weights: Memory, dst: Memory) -> Primitive:
    """PReLU as a primitive of its own: binary refuses it as a post-op."""
    head = runtime()[0], INFERENCE
    desc = plan("prelu_forward", *head, src.desc, weights.desc, dst.desc)
    return Primitive(desc, {SRC: src, WEIGHTS: weights, DST: dst}, dst)


def binary(
    op: str, a: Memory, b: Memory, dst: Memory, post_ops: PostOps = ()
) -> Primitive:
    """Combine `a` and `b`. All operands have the rank of `dst`."""
    attributes, arguments = attributes_of({SRC: a, SRC_1: b, DST: dst}, post_ops)
    head = runtime()[0], BINARY[op], a.desc, b.desc, dst.desc
    return Primitive(plan("binary", *head, attributes=attributes), arguments, dst)
