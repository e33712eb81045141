"""The rivals of the suites that compute: binary, a fused chain, and eltwise."""

from collections.abc import Callable
from functools import partial

from perf import onednn  # before NumPy

# isort: split
import numpy as np

import tilebook as tb
import tilebook_reference as ref
from perf.cases import Case, Shape
from perf.contest import Call
from perf.numpy_peer import Array, Ways, digits
from tilebook.core.eltwise import ALGORITHMS

ALPHA = 1.0  # swish's usual form; the GELUs ignore it
_PEER_ERROR = 4e-6  # relative, and absolute: oneDNN states no bound of its own
_PIECE = 2**17  # elements that NumPy keeps in cache through all its passes


def operand_tags(shape: Shape, dst_tag: str) -> list[str]:
    """The layouts worth trying for an operand; no two give the same memory."""
    tags = ["nchw", "nhwc"]
    if dst_tag in tags or shape[1] > 1:  # a block of one channel is mostly padding
        tags.insert(0, dst_tag)
    layouts = [tb.Layout(shape, tag) for tag in tags]
    return [
        tag
        for k, tag in enumerate(tags)
        if not any(map(layouts[k].same_memory, layouts[:k]))
    ]


def ours(case: Case, srcs: list[tb.Tensor], dst: tb.Tensor) -> Call:
    if case.primitive == "eltwise":
        activation = tb.Eltwise(case.variant, ALPHA)
        return partial(tb.reorder, srcs[0], post_ops=[activation], out=dst)
    add = partial(tb.binary, "add", srcs[0], srcs[1], out=dst)
    if case.primitive == "binary":
        return add
    return partial(add, post_ops=[tb.Eltwise("relu"), tb.Binary("mul", srcs[2])])


def theirs(
    case: Case, srcs: list[onednn.Memory], dst: onednn.Memory
) -> onednn.Primitive:
    if case.primitive == "eltwise":
        return onednn.eltwise(case.variant, srcs[0], dst, ALPHA)
    chain = [("relu", 0, 0), ("mul", srcs[2])] if case.primitive == "chain" else []
    return onednn.binary("add", srcs[0], srcs[1], dst, chain)


def numpy_ways(case: Case, srcs: list[tb.Tensor], dst: tb.Tensor) -> Ways:
    """Every view has the axes of the result's memory, so NumPy's loops follow it."""
    target = digits(dst.layout, dst.data)
    order = np.argsort([-stride for stride in target.strides], kind="stable")

    def view(x: tb.Tensor) -> Array:
        own = digits(x.layout, x.data)
        if own.ndim < target.ndim:  # split the channels as the result does
            channels = target.shape[1:3] if x.shape[1] > 1 else (1, 1)
            own = own.reshape(x.shape[0], *channels, *x.shape[2:])
        return np.broadcast_to(own, target.shape).transpose(order)

    views, y = list(map(view, srcs)), target.transpose(order)
    if case.primitive == "binary":
        return {"add": partial(np.add, views[0], views[1], out=y)}
    if case.primitive == "eltwise":
        work = np.empty(dst.data.size, np.float32)
        return {"ufuncs": partial(_ACTIVATIONS[case.variant], srcs[0].data, work, dst)}
    step = max(1, _PIECE // y[0, 0].size)
    pieces = [
        (n, slice(k, k + step))
        for n in range(len(y))
        for k in range(0, len(y[0]), step)
    ]
    return {
        "in place": _chain([[*views, y]]),
        "in place, in pieces": _chain([[x[at] for x in (*views, y)] for at in pieces]),
    }


def _chain(pieces: list[list[Array]]) -> Callable[[], None]:
    scratch = np.empty(pieces[0][0].size, np.float32)
    work = [scratch[: piece[0].size].reshape(piece[0].shape) for piece in pieces]

    def run() -> None:
        for (a, b, scale, y), v in zip(pieces, work, strict=True):
            np.add(a, b, out=v)
            np.multiply(v, scale, out=v)
            np.clip(v, 0, 255, out=v)  # the scales are positive, so this is relu too
            np.rint(v, out=y, casting="unsafe")

    return run


def _swish(x: Array, v: Array, dst: tb.Tensor) -> None:
    _times_logistic(x, np.multiply(x, -ALPHA, out=v), dst)


def _gelu_tanh(x: Array, v: Array, dst: tb.Tensor) -> None:
    factor = -2 * (2 / np.pi) ** 0.5
    np.multiply(np.square(x, out=v), factor * 0.044715, out=v)
    _times_logistic(x, np.multiply(np.add(v, factor, out=v), x, out=v), dst)


def _gelu_erf(x: Array, v: Array, dst: tb.Tensor) -> None:
    """NumPy has no erf. This is formula 7.1.26 of Abramowitz and Stegun."""
    size = np.abs(x)
    t = 1 / (1 + 0.3275911 * 0.5**0.5 * size)
    v[:] = 0
    for c in (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592):
        np.multiply(np.add(v, c / 2, out=v), t, out=v)
    np.subtract(np.maximum(x, 0), size * v * np.exp(-0.5 * x * x), out=dst.data)


def _times_logistic(x: Array, negated: Array, dst: tb.Tensor) -> None:
    np.divide(x, np.add(np.exp(negated, out=negated), 1, out=negated), out=dst.data)


_ACTIVATIONS = {"swish": _swish, "gelu_tanh": _gelu_tanh, "gelu_erf": _gelu_erf}


def out_of_bounds(case: Case, x: Array, result: Array, rival: str) -> Array:
    """Where an eltwise result is wrong. `x` is one period of the input."""
    truth = ref.eltwise_float64(case.variant, x, ALPHA)
    bound = ALGORITHMS[case.variant].bound
    assert bound is not None
    allowed = bound.allowed(truth, ALPHA)
    if rival != "tilebook":
        allowed = _PEER_ERROR * (1 + np.abs(truth))
    error = np.abs(result - np.resize(truth, result.size))
    return np.flatnonzero(~(error <= np.resize(allowed, result.size)))
