"""The reductions against the real oneDNN: the same bits where the primitive is exact or
the data is, and elsewhere within our bounds."""

import numpy as np
import pytest

import tilebook as tb
from tests.against_onednn import assert_same, oracle
from tests.reductions import assert_admitted
from tests.support import THOROUGH
from tilebook.testing import bounds

PRIMITIVE = "reduce"
BACKENDS = ("reference", "numba", "opencl")[: 3 if THOROUGH else 2]
pytestmark = pytest.mark.parametrize("backend", BACKENDS, indirect=True)
SHAPE, TAGS = (2, 21, 9, 12), ("nchw", "nhwc", "nChw16c")


@pytest.fixture
def theirs(onednn):
    """Runs one of oneDNN's primitives, into a new tensor like ours."""
    from perf.onednn import reductions

    def run(name, like, *arguments, **options):
        y = tb.reorder(
            np.zeros(like.shape, like.dtype), like.layout, backend="reference"
        )
        given = (y if x is like else x for x in arguments)
        given = [onednn.wrap(x) if isinstance(x, tb.Tensor) else x for x in given]
        with oracle(onednn):
            getattr(reductions, name)(*given, **options).run()
        return y

    return run


def tensor(tag, dtype="f32", shape=SHAPE, step=1):
    values = np.random.default_rng(len(shape)).integers(0, 100, shape) * step
    return tb.reorder(values.astype("f4"), tag, dtype=dtype, backend="reference")


@pytest.mark.parametrize("tag", TAGS)
@pytest.mark.parametrize("axes", [(1,), (2, 3), (0, 2)])
@pytest.mark.parametrize("op", ["sum", "mean", "max", "min", "norm_lp_sum"])
def test_reduce(backend, theirs, op, axes, tag):
    x, norm = tensor(tag), {"eps": 3.0} if op.startswith("norm") else {}
    y = tb.reduce(op, x, axes, keepdims=True, **norm, backend=backend)
    other = theirs("reduction", y, op, x, y, **norm)
    if op in ("sum", "max", "min"):
        np.testing.assert_array_equal(y.data, other.data)
    for result in y, other:
        assert_admitted(bounds.reduce(op, x, axes, keepdims=True, **norm), result)


@pytest.mark.parametrize("tag", TAGS)
@pytest.mark.parametrize("axis", [1, 3])
@pytest.mark.parametrize("log", [False, True])
def test_softmax(backend, theirs, log, axis, tag):
    x = tensor(tag, step=1 / 8)
    y = tb.softmax(x, axis, log=log, backend=backend)
    assert_admitted(bounds.softmax(x, axis, log=log), y)
    # oneDNN states no bound, and its logarithms near 0 lie just outside ours.
    other = theirs("softmax", y, x, y, axis, log)
    np.testing.assert_allclose(other.data, y.data, rtol=1e-5, atol=1e-5 * log)


@pytest.mark.parametrize("name", ["layer_norm", "rms_norm"])
def test_norms(backend, theirs, name):
    x, rms = tensor("abc", shape=(3, 7, 77)), name == "rms_norm"
    affine = [tensor("a", shape=(77,), step=step) for step in (0.5, -2)[: 2 - rms]]
    y = getattr(tb, name)(x, *affine, eps=0.25, backend=backend)
    for result in y, theirs("layer_norm", y, x, y, *affine, eps=0.25, rms=rms):
        assert_admitted(getattr(bounds, name)(x, *affine, eps=0.25), result)


@pytest.mark.parametrize(
    ("tag", "dtype"), [*((t, "f32") for t in TAGS), ("nhwc", "u8")]
)
@pytest.mark.parametrize(
    ("op", "counts_pad"), [("max", True), ("avg", True), ("avg", False)]
)
@pytest.mark.parametrize("dilation", [(1, 1), (2, 1)])
def test_pool(backend, theirs, op, counts_pad, dilation, tag, dtype):
    x, taps = tensor(tag, dtype), (3, 3)
    how = {"stride": (2, 1), "padding": ((1, 1), (1, 1)), "dilation": dilation}
    how["count_include_pad"] = counts_pad
    y = tb.pool(op, x, taps, **how, dtype=dtype, backend=backend)
    other = theirs("pooling", y, op, x, y, taps, **how)
    if op == "max":
        assert_same(y, other)
    for result in y, other:
        assert_admitted(bounds.pool(op, x, taps, **how), result)
