"""What the tests of binary and of post-ops share: the right answer, and strategies."""

import numpy as np
from hypothesis import settings

import tilebook as tb
import tilebook_reference as ref
from tests.growth import peak_bytes
from tests.support import THOROUGH, dtype_of

# Written out again, so that a slip in the library's own table cannot hide.
OPERATIONS = ("add", "sub", "mul", "div", "min", "max")
OPERATIONS += ("ge", "gt", "le", "lt", "eq", "ne")

# For each strategy: the result's layout, and the axes along which the operand varies.
STRATEGIES = {
    "scalar": ("nchw", ""),
    "no_broadcast": ("nchw", "nchw"),
    "per_mb_w": ("nchw", "nw"),
    "per_oc": ("nhwc", "c"),
    "per_oc_spatial": ("nchw", "c"),
    "per_w": ("nchw", "w"),
    "per_mb_spatial": ("nchw", "nhw"),
    "per_mb": ("nchw", "n"),
    "batch": ("nchw", "chw"),
    "spatial": ("nchw", "nc"),
    "per_oc_d": ("nchw", "ch"),
    "shared_axes": ("nchw", "hw"),
}

# Most random cases compile an inner loop of their own.
few = settings(max_examples=300 if THOROUGH else 10)


def varying(shape, axes):
    return tuple(
        n if axis in axes else 1 for axis, n in zip("nchw", shape, strict=True)
    )


def f32(x):
    if type(x) in (int, float, bool):
        x = float(x)
    return ref.convert(np.asarray(x), np.float32)


def chained(v, post_ops=(), dtype="f32", old=None):
    """The reference's result. Operands are read now, so call this before the test."""
    v = f32(v)
    for step in post_ops:
        if isinstance(step, tb.Eltwise):
            v = ref.eltwise(step.name, v, step.alpha, step.beta)
        elif isinstance(step, tb.Sum):
            v = ref.sum_post_op(v, f32(old), step.scale, step.zero_point)
        else:
            v = ref.binary(step.op, v, f32(step.rhs))
    return ref.convert(v, dtype_of(dtype))


def combined(op, a, b, post_ops=(), dtype="f32", old=None):
    return chained(ref.binary(op, f32(a), f32(b)), post_ops, dtype, old)


def quarters(shape, seed=0):
    """Finite values, with ties for an integer result."""
    return np.asarray(np.random.default_rng(seed).integers(-200, 200, shape) / 4, "f4")


def repeated_peak_bytes(call):
    """The second time that it runs, since compiling takes memory too."""
    call()
    return peak_bytes(call)
