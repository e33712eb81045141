"""The bounds admit the textbook's algorithms in f32, and refuse the known mistakes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilebook as tb
from tests.reductions import assert_admitted, values
from tests.support import random_values
from tilebook.testing import bounds

F32 = np.float32
EPS = F32(1e-5)
NORMAL = np.random.default_rng(0).standard_normal((4, 768), F32)


def total(x):
    """The worst order that is allowed for these lengths: a running sum."""
    return x.cumsum(-1)[..., -1:]


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e * (1 / total(e))


def log_softmax(x):
    d = x - x.max(-1, keepdims=True)
    return d - np.log(total(np.exp(d)))


def rms_norm(x):
    return x * (1 / np.sqrt(total(x * x) / F32(x.shape[-1]) + EPS))


def layer_norm(x):
    return rms_norm(x - total(x) / F32(x.shape[-1]))


def reduction(op, **how):
    return lambda x: bounds.reduce(op, x, -1, keepdims=True, **how)


RIGHT = {
    "sum": (total, reduction("sum")),
    "mean": (lambda x: total(x) / F32(x.shape[-1]), reduction("mean")),
    "mul": (lambda x: x.cumprod(-1)[..., -1:], reduction("mul")),
    "l2": (lambda x: np.sqrt(total(x * x)), reduction("norm_lp_sum")),
    "l3": (lambda x: total(abs(x) ** 3) ** F32(1 / 3), reduction("norm_lp_max", p=3)),
    "softmax": (softmax, bounds.softmax),
    "log_softmax": (log_softmax, lambda x: bounds.softmax(x, log=True)),
    "rms_norm": (rms_norm, bounds.rms_norm),
    "layer_norm": (layer_norm, bounds.layer_norm),
}


@pytest.mark.parametrize("name", RIGHT)
@given(st.integers(1, 90), st.integers(0, 2**16), st.sampled_from([0, 1, 1e-20, 1e-42]))
def test_a_right_algorithm_is_admitted(name, length, seed, scale):
    """The scale 0 stands for any patterns at all."""
    algorithm, bound = RIGHT[name]
    draw = values if scale else random_values
    with np.errstate(all="ignore"):
        x = draw((20, length), "f32", seed) * F32(scale or 1)
        result = algorithm(x)
    assert_admitted(bound(x), result)


@pytest.mark.parametrize("name", RIGHT)
def test_a_result_that_is_off_in_the_fourth_digit_is_refused(name):
    algorithm, bound = RIGHT[name]
    x = 1 + NORMAL / 100 if name in ("sum", "mean", "mul") else NORMAL
    assert bound(x).admits(algorithm(x) * F32(1 + 1e-4)).mean() < 0.5


def test_the_variance_that_cancels_is_refused():
    x = NORMAL + F32(3000)
    mean = x.mean(-1, keepdims=True)
    with np.errstate(invalid="ignore"):
        y = (x - mean) / np.sqrt((x * x).mean(-1, keepdims=True) - mean * mean + EPS)
    assert not bounds.layer_norm(x).admits(y).all()


def test_nan_is_admitted_only_where_it_is_the_truth():
    allowed = bounds.reduce("sum", np.array([[1, 2], [np.nan, 2], [np.inf, 2]], F32), 1)
    assert allowed.admits(np.full(3, np.nan, F32)).tolist() == [False, True, False]
    assert allowed.admits(np.full(3, 3, F32)).tolist() == [True, False, False]


def test_the_ends_are_stored_like_the_result():
    allowed = bounds.pool("avg", np.array([[[1, 2, 1, 3]]], F32), 2)  # a tie, and 2
    for stored, admitted in ((1, [True, False]), (2, [True, True]), (3, [False] * 2)):
        y = tb.asarray(np.full((1, 1, 2), -stored, "i1"), tb.Quant(-1))
        assert allowed.admits(y).ravel().tolist() == admitted
    assert allowed.admits(np.array([[[-1.5, -2]]], F32), np.negative).all()
    with pytest.raises(ValueError, match="result has shape"):
        allowed.admits(np.zeros(2, F32))
