"""The primitives in which many elements make one number."""

from collections.abc import Sequence
from ctypes import c_float

from perf.onednn.loading import dims, runtime
from perf.onednn.memory import Memory
from perf.onednn.primitive import (
    DST,
    INFERENCE,
    SRC,
    PostOps,
    Primitive,
    attributes_of,
    plan,
)

# Constants of the C API.
_REDUCTIONS = (
    "max min sum mul mean "
    "norm_lp_max norm_lp_sum norm_lp_power_p_max norm_lp_power_p_sum"
)
_REDUCTION = {name: n for n, name in enumerate(_REDUCTIONS.split(), 0x2FFF2)}
_SOFTMAX, _MAX, _AVG_WITH_PADDING, _AVG = 0x30000, 0x1FF, 0x2FF, 0x3FF
_SCALE, _SHIFT, _USE_SCALE, _USE_SHIFT, _RMS = 51, 52, 0x2, 0x4, 0x20


def reduction(
    op: str,
    src: Memory,
    dst: Memory,
    p: float = 2.0,
    eps: float = 0.0,
    post_ops: PostOps = (),
) -> Primitive:
    """`dst` has the rank of `src`, and size 1 along the axes to reduce."""
    attributes, arguments = attributes_of({SRC: src, DST: dst}, post_ops)
    head = runtime()[0], _REDUCTION[op], src.desc, dst.desc, c_float(p), c_float(eps)
    return Primitive(plan("reduction", *head, attributes=attributes), arguments, dst)


def softmax(
    src: Memory, dst: Memory, axis: int, log: bool = False, post_ops: PostOps = ()
) -> Primitive:
    attributes, arguments = attributes_of({SRC: src, DST: dst}, post_ops)
    head = runtime()[0], INFERENCE, _SOFTMAX + log, src.desc, dst.desc
    desc = plan("softmax_forward", *head, axis % len(src.shape), attributes=attributes)
    return Primitive(desc, arguments, dst)


def layer_norm(
    src: Memory,
    dst: Memory,
    weight: Memory | None = None,
    bias: Memory | None = None,
    eps: float = 1e-5,
    rms: bool = False,
    post_ops: PostOps = (),
) -> Primitive:
    """Along the last axis. `weight` and `bias` are f32."""
    operands = {SRC: src, DST: dst, _SCALE: weight, _SHIFT: bias}
    given = {role: x for role, x in operands.items() if x}
    attributes, arguments = attributes_of(given, post_ops)
    flags = _USE_SCALE * bool(weight) | _USE_SHIFT * bool(bias) | _RMS * rms
    head = runtime()[0], INFERENCE, src.desc, dst.desc, None, c_float(eps), flags
    desc = plan("layer_normalization_forward", *head, attributes=attributes)
    return Primitive(desc, arguments, dst)


def pooling(
    op: str,
    src: Memory,
    dst: Memory,
    kernel_size: Sequence[int],
    *,
    stride: Sequence[int],
    padding: Sequence[tuple[int, int]],
    dilation: Sequence[int],
    count_include_pad: bool = True,
    post_ops: PostOps = (),
) -> Primitive:
    """Each sequence has an entry for each spatial axis. A dense `dilation` is 1."""
    attributes, arguments = attributes_of({SRC: src, DST: dst}, post_ops)
    average = _AVG_WITH_PADDING if count_include_pad else _AVG
    head = runtime()[0], INFERENCE, _MAX if op == "max" else average, src.desc, dst.desc
    slides = stride, kernel_size, [d - 1 for d in dilation], *zip(*padding, strict=True)
    desc = plan("pooling_forward", *head, *map(dims, slides), attributes=attributes)
    return Primitive(desc, arguments, dst)
