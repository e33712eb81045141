"""PyTorch means the same by each argument, and its f32 results lie in our bounds."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import tilebook as tb
from tests.reductions import assert_admitted, some_axes, values
from tilebook.testing import bounds
from tilebook.testing._quant_strategies import seeds
from tilebook.testing._strategies import shapes

torch = pytest.importorskip("torch")
F = torch.nn.functional
SHAPES = shapes(min_rank=1, empty=False)


def tensor(shape, seed):
    return torch.from_numpy(values(shape, "f32", seed))


def agree(name, theirs, *arguments, **how):
    allowed = getattr(bounds, name)(*arguments, **how)
    assert_admitted(allowed, theirs)
    assert_admitted(allowed, getattr(tb, name)(*arguments, **how, backend="reference"))


@given(SHAPES, seeds(), st.booleans(), st.data())
def test_reduce(shape, seed, keep, data):
    x, axes = tensor(shape, seed), data.draw(some_axes(shape, at_least=1))
    peers = {"sum": x.sum, "mean": x.mean, "max": x.amax, "min": x.amin}
    for op, peer in peers.items():
        agree("reduce", peer(axes, keep), op, x, axes, keepdims=keep)
    norm = torch.linalg.vector_norm(x, 3, axes, keep)
    agree("reduce", norm, "norm_lp_sum", x, axes, keepdims=keep, p=3)


@given(SHAPES, seeds(), st.data())
def test_softmax(shape, seed, data):
    x, axis = tensor(shape, seed), data.draw(st.integers(-1, len(shape) - 1))
    agree("softmax", x.softmax(axis), x, axis)
    agree("softmax", x.log_softmax(axis), x, axis, log=True)


@given(SHAPES, seeds(), st.data())
def test_norms(shape, seed, data):
    axes = range(data.draw(st.integers(0, len(shape) - 1)), len(shape))
    x, row = tensor(shape, seed), shape[axes[0] :]
    w, b = tensor(row, 1), tensor(row, 2)
    agree("layer_norm", F.layer_norm(x, row, w, b), x, w, b, axis=axes)
    agree("rms_norm", F.rms_norm(x, row, w, 0.1), x, w, axis=axes, eps=0.1)


@given(
    shapes(min_rank=3, empty=False), seeds(), st.booleans(), st.booleans(), st.data()
)
def test_pool(shape, seed, ceil_mode, counts_pad, data):
    x, sizes = tensor(shape, seed), shape[2:]
    taps = [data.draw(st.integers(1, min(size, 4))) for size in sizes]
    how = {
        "stride": [data.draw(st.integers(1, 4)) for _ in sizes],
        "padding": [data.draw(st.integers(0, n // 2)) for n in taps],
        "ceil_mode": ceil_mode,
    }
    counting = how | {"count_include_pad": counts_pad}
    average = getattr(F, f"avg_pool{len(sizes)}d")(x, taps, **counting)
    agree("pool", average, "avg", x, taps, **counting)
    how["dilation"] = data.draw(st.integers(1, 2))
    assume(np.all(how["dilation"] * np.array(taps) <= sizes))
    largest = getattr(F, f"max_pool{len(sizes)}d")(x, taps, **how)
    agree("pool", largest, "max", x, taps, **how)
