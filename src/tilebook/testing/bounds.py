"""How far the result of a reduction may be from the truth.

Each function takes the arguments of the primitive of its name, as far as they decide
the values. Its bound is derived, by counting roundings, and not measured. One rounding
to f32 multiplies a number by at most 1 + 2**-24. So if no term of a sum goes through
more than k additions, the sum is off by at most k roundings of the terms' magnitudes.
"""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

import tilebook_reference as ref
from tilebook.api.creation import asarray
from tilebook.api.quantize import dequantize
from tilebook.api.reorder import reorder
from tilebook.core import dtypes
from tilebook.core.arguments import axes_of, frozen
from tilebook.problems.attention import BLOCK_KEYS
from tilebook.problems.pooling import windows_of
from tilebook.problems.reduction import COMPARISONS, is_integer, sum_depth

__all__ = [
    "Allowed",
    "attention",
    "layer_norm",
    "pool",
    "reduce",
    "rms_norm",
    "softmax",
]

Array: TypeAlias = NDArray[Any]

_ROUNDING = 2.0**-24
_UNDERFLOW = 2.0**-125  # a term below this may be lost whole
_OVERFLOW = dtypes.largest("f32") / 2
# The error of one operation, in roundings. OpenCL's limits are the widest.
_EXP = _LOG = 8
_DIVISION = _ROOT = 6
_POWER = 32


class Allowed(NamedTuple):
    """The true results, and how far from each one a kernel's f32 may lie.

    Where the truth is NaN or infinite, the result must be the same. Where an f32 on the
    way might overflow, `error` is infinite and any result is allowed.

    >>> allowed = reduce("sum", np.full(10**6, 0.1, "f4"))
    >>> bool(allowed.admits(np.full(10**6, 0.1, "f4").sum()))  # NumPy adds in pairs
    True
    >>> bool(allowed.admits(np.full(10**6, 0.1, "f4").cumsum()[-1]))
    False
    """

    truth: Array
    """In float64; or, where the primitive is exact, in the type that it works in."""
    error: Array
    """It has the shape of `truth`."""

    def ends(self) -> tuple[Array, Array]:
        """The lowest and the highest result that is allowed, as f32 unless exact."""
        if self.truth.dtype != np.float64:
            return self.truth, self.truth
        with np.errstate(all="ignore"):
            low, high = self.truth - self.error, self.truth + self.error
            return np.asarray(low, np.float32), np.asarray(high, np.float32)

    def admits(
        self, result: Any, post_ops: Callable[[Array], Array] | None = None
    ) -> NDArray[np.bool_]:
        """For each element of a result, whether a right kernel could have stored it.

        Args:
            result: A Tensor or an array. The ends are stored in its type and its Quant.
            post_ops: What happens to the values before they are stored, as a function
                of an array. For each element it must only rise, or only fall.
        """
        result = asarray(result)
        if result.shape != self.truth.shape:
            raise ValueError(
                f"result has shape {result.shape}, but the truth has shape "
                f"{self.truth.shape}. Pass both calls the same arguments."
            )
        how: dict[str, Any] = {"dtype": result.dtype, "quant": result.quant}
        ends = map(post_ops, self.ends()) if post_ops else self.ends()
        stored = (reorder(end, **how, backend="reference") for end in ends)
        with np.errstate(invalid="ignore"):
            one, other, actual = (
                np.asarray(x).astype(float) for x in (*stored, result)
            )
            inside = (np.fmin(one, other) <= actual) & (actual <= np.fmax(one, other))
        nan = np.isnan(actual) & (np.isnan(one) | np.isnan(other))
        return np.asarray(inside | nan | np.isinf(self.error))


@np.errstate(all="ignore")
def reduce(
    op: str,
    x: Any,
    axis: int | Sequence[int] | None = None,
    *,
    keepdims: bool = False,
    p: float = 2.0,
    eps: float = 0.0,
) -> Allowed:
    """What :func:`tilebook.reduce` may give."""
    v, p, eps = _values(x, op), _f32(p), _f32(eps)
    axes = tuple(range(v.ndim)) if axis is None else axes_of(v.shape, axis)
    truth = ref.reduce(op, v, axes, keepdims, p, eps)
    if truth.dtype != np.float64:
        return Allowed(truth, np.zeros(truth.shape))
    length, sizes = prod(v.shape[axis] for axis in axes), _finite_sizes(v)

    def over_rows(op: str, terms: Array) -> Array:
        return ref.reduce(op, np.asarray(terms), axes, keepdims)

    if op == "mul":
        # In whatever order, a partial product lies between these two.
        highest = over_rows("mul", np.maximum(sizes, 1))
        lowest = over_rows("mul", np.where(sizes, np.minimum(sizes, 1), 1))
        error = _roundings(length) * np.abs(truth) + length * _UNDERFLOW * highest
        zero_times_infinity = (lowest < _UNDERFLOW) & ~np.isfinite(truth)
        return _allowed(truth, error, (highest > _OVERFLOW) | zero_times_infinity)
    if op in ("sum", "mean"):
        total = over_rows("sum", sizes)
        error = _roundings(sum_depth(length)) * total
        if op == "mean":
            error = _mean_error(total / length, length)
        return _allowed(truth, error, total > _OVERFLOW)
    power = 1 if p in (1, 2) else _POWER
    guarded = ref.reduce(f"norm_lp_power_p_{op[-3:]}", sizes, axes, keepdims, p, eps)
    error = _roundings(sum_depth(length) + power + 1) * guarded + length * _UNDERFLOW
    if "power_p" not in op:
        low, high = (np.maximum(guarded + e, 0) ** (1 / p) for e in (-error, error))
        # Rounding 1 / p moves the root by a rounding times the root's logarithm.
        root = _ROOT if p in (1, 2) else _POWER + np.abs(np.log(high + _UNDERFLOW))
        error = np.maximum(high - truth, truth - low) + _roundings(root) * high
    return _allowed(truth, error, guarded > _OVERFLOW)


@np.errstate(all="ignore")
def softmax(x: Any, axis: int = -1, *, log: bool = False) -> Allowed:
    """What :func:`tilebook.softmax` may give."""
    v = _values(x).astype(float)
    shares, length = ref.softmax(v, axis), v.shape[axis]
    distance = v.max(axis, keepdims=True, initial=-np.inf) - v
    # An error in exp's argument is a relative error of its result. An online softmax
    # also scales a partial sum, by one more exp, at each level of a tree.
    exps = 1 + length.bit_length()
    of_term = _roundings(3 * np.minimum(distance, 200) + exps * (_EXP + 1))
    of_terms = (shares * of_term).sum(axis, keepdims=True) + length * _UNDERFLOW
    of_total = of_terms + (1 + of_terms) * _roundings(sum_depth(length))
    if log:
        # Neither the distance nor the logarithm is larger than the result.
        truth = ref.softmax(v, axis, log=True)
        error = _roundings(_LOG + 2) * (np.abs(truth) + of_total) - np.log1p(-of_total)
        return _allowed(truth, error)
    highest = (1 + of_term) * (1 + _roundings(_DIVISION + 1)) / (1 - of_total)
    error = shares * (highest - 1) + _UNDERFLOW
    return _allowed(shares, np.where(distance == np.inf, 0, error))


def layer_norm(
    x: Any,
    weight: Any = None,
    bias: Any = None,
    *,
    axis: int | Sequence[int] = -1,
    eps: float = 1e-5,
) -> Allowed:
    """What :func:`tilebook.layer_norm` may give."""
    return _norm(x, weight, bias, axis, _f32(eps), centred=True)


def rms_norm(
    x: Any, weight: Any = None, *, axis: int | Sequence[int] = -1, eps: float = 1e-5
) -> Allowed:
    """What :func:`tilebook.rms_norm` may give."""
    return _norm(x, weight, None, axis, _f32(eps), centred=False)


@np.errstate(all="ignore")
def _norm(
    x: Any, weight: Any, bias: Any, axis: Any, eps: float, centred: bool
) -> Allowed:
    v = _values(x).astype(float)
    axes = axes_of(v.shape, axis)
    length = prod(v.shape[axis] for axis in axes)

    def mean(terms: Array) -> Array:
        return ref.reduce("mean", terms, axes, keepdims=True)

    def along_rows(operand: Any, default: float) -> Array:
        values = _values(default if operand is None else operand).astype(float)
        row = [size if axis in axes else 1 for axis, size in enumerate(v.shape)]
        return values.reshape(row) if values.ndim else values

    deviations = v - mean(v) if centred else v
    # Each deviation is off by the mean's error, and so is their root mean square.
    shift = _mean_error(mean(_finite_sizes(v)), length) if centred else 0.0
    spread, rounded = np.sqrt(mean(deviations**2)), _roundings(sum_depth(length) + 7)
    least = (np.maximum(spread - shift, 0) ** 2 + eps) * (1 - rounded) - _UNDERFLOW
    most = ((spread + shift) ** 2 + eps) * (1 + rounded) + _UNDERFLOW
    y, last_steps = ref.rms_norm(deviations, 1, axes, eps), _ROOT + _DIVISION + 2
    high = (np.abs(deviations) + shift) / np.sqrt(least) * (1 + _roundings(last_steps))
    low = (np.abs(deviations) - shift) / np.sqrt(most)
    low -= np.abs(low) * _roundings(last_steps)
    error = np.maximum(high - np.abs(y), np.abs(y) - low) + _UNDERFLOW
    w, b = along_rows(weight, 1.0), along_rows(bias, 0.0)
    largest = (np.abs(y) + error) * np.abs(w) + np.abs(b)
    error = error * np.abs(w) + _roundings(2) * largest + _UNDERFLOW
    squares = length * mean((_finite_sizes(deviations) + shift) ** 2) + eps
    overflows = (squares > _OVERFLOW) | (_finite_sizes(largest) > _OVERFLOW)
    return _allowed(y * w + b, error, overflows | (least <= 0))


@np.errstate(all="ignore")
def pool(
    op: str,
    x: Any,
    kernel_size: int | Sequence[int],
    *,
    stride: int | Sequence[int] | None = None,
    padding: int | str | Sequence[int | Sequence[int]] = 0,
    dilation: int | Sequence[int] = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Allowed:
    """What :func:`tilebook.pool` may give."""
    v, padding = _values(x, op), frozen(padding, "padding")
    windows = windows_of(v.shape, kernel_size, stride, padding, dilation, ceil_mode)
    _, _, taps, strides, dilations, before, after = zip(*windows, strict=True)
    how = taps, strides, list(zip(before, after, strict=True)), dilations, ceil_mode
    if not prod(v.shape[:2]):
        shape = (*v.shape[:2], *(window.outputs for window in windows))
        return Allowed(np.zeros(shape), np.zeros(shape))
    truth = ref.pool(op, v, *how, count_include_pad)
    if op in COMPARISONS:
        return Allowed(truth, np.zeros(truth.shape))
    sizes = ref.pool(op, _finite_sizes(v), *how, count_include_pad)
    error = _mean_error(sizes, prod(taps))
    return _allowed(truth, error, sizes * float(prod(taps)) > _OVERFLOW)


@np.errstate(all="ignore")
def attention(
    q: Any,
    k: Any,
    v: Any,
    *,
    mask: Any = None,
    causal: bool = False,
    scale: float | None = None,
) -> Allowed:
    """What :func:`tilebook.attention` may give."""
    q, k, v = map(_values, (q, k, v))
    (keys, features), (fewest, most) = k.shape[-2:], BLOCK_KEYS
    scale = _f32(max(features, 1) ** -0.5 if scale is None else scale)
    if mask is not None:
        mask = np.asarray(mask) if asarray(mask).dtype == bool else _values(mask)
    scores = ref.attention_scores(q, k, mask, causal, scale)
    is_seen = scores != -np.inf

    def over_keys(op: str, terms: Array) -> Array:
        return (
            ref.reduce(op, terms, -1, keepdims=True)
            if keys
            else terms.sum(-1)[..., None]
        )

    # A score is a sum of products, of which the scale and the mask round it once more.
    tiny = _UNDERFLOW / max(abs(scale), _UNDERFLOW)
    sizes = _finite_sizes(q) + tiny, _finite_sizes(k)
    products = ref.attention_scores(*sizes, scale=abs(scale))
    slack = _roundings(features + 3) * products + _roundings(2) * _finite_sizes(scores)
    slack += ref.attention_scores(np.full(q.shape, _UNDERFLOW), sizes[1] + 1, scale=1)
    # The errors of exp count as errors of the score. Each block of keys may fade a
    # weight by one more exp, and so may the merging of slices.
    fades, top = -(-keys // fewest) + 1, over_keys("max", scores)
    distance = np.minimum(top - scores + slack + over_keys("max", slack * is_seen), 200)
    slack += _roundings(3 * distance + (fades + 1) * (_EXP + 1))

    # So each weight lies between two ends, and so does its share of their sum.
    low, high = (np.where(is_seen, scores - top + e, -np.inf) for e in (-slack, slack))
    lowest = np.nan_to_num(np.exp(low) / over_keys("sum", np.exp(high)))
    highest = np.fmin(np.exp(high) / over_keys("sum", np.exp(low)), 1) * is_seen
    shares = np.nan_to_num(ref.softmax(scores))
    off = np.maximum(highest - shares, shares - lowest)
    depth = min(keys, most) + 2 * fades  # of both sums: the values' and the weights'
    off += _roundings(2 * depth + _DIVISION) * highest + 2 * _UNDERFLOW * is_seen

    def mixed(weights: Array, values: Array) -> Array:
        return ref.attention_scores(weights, values.swapaxes(-1, -2), scale=1)

    truth = ref.attention(q, k, v, mask, causal, scale)
    error = mixed(off, _finite_sizes(v)) + keys * _UNDERFLOW * over_keys(
        "sum", 1.0 * is_seen
    )
    # Past 2**100, a score could carry a mask's lowest finite number over the edge.
    overflows = over_keys("sum", np.where(is_seen, products, 0)) > 2.0**100
    overflows |= _finite_sizes(q).max(initial=0) * abs(scale) > _OVERFLOW
    all_values = mixed(np.ones(scores.shape), np.abs(v))
    return _allowed(truth, error, overflows | ~(all_values <= _OVERFLOW))


def _values(x: Any, op: str = "") -> Array:
    """As the primitive reads them: f32, or s32 where it works on integers."""
    x = asarray(x)
    register = "s32" if is_integer(op, x._kind.spec) else "f32"
    return np.asarray(dequantize(x, register, backend="reference"))


def _f32(number: float) -> float:
    return float(np.float32(number))


def _finite_sizes(v: Array) -> Array:
    return np.where(np.isfinite(v), np.abs(v), 0).astype(float)


def _roundings(count: Any) -> Any:
    """The relative error of so many: at least (1 + 2**-24) ** count - 1."""
    return np.expm1(count * _ROUNDING)


def _mean_error(mean_size: Array, length: int) -> Any:
    """The sum's additions, the rounding of its length, and the division."""
    return _roundings(sum_depth(length) + 2) * mean_size + _UNDERFLOW


def _allowed(truth: Array, error: Any, overflows: Any = False) -> Allowed:
    error = np.where(np.isfinite(truth) & ~np.isnan(error), error, 0)
    return Allowed(np.asarray(truth), np.where(overflows, np.inf, error))
