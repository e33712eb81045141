"""Bad input gets our own error, before any back end is asked or `out` is touched."""

from itertools import count

import numpy as np
import pytest

import tilebook as tb
from tests.faults import assert_ours
from tests.growth import peak_bytes

X = np.ones((2, 3, 4), "f4")
GOOD = {  # the arguments of a valid call, and its result's shape
    tb.reduce: ({"op": "sum", "x": X, "axis": 1}, (2, 4)),
    tb.softmax: ({"x": X}, X.shape),
    tb.layer_norm: ({"x": X}, X.shape),
    tb.rms_norm: ({"x": X}, X.shape),
    tb.pool: ({"op": "max", "x": X, "kernel_size": 2}, (2, 3, 2)),
}
NORM = {"op": "norm_lp_sum"}
BAD = [
    (tb.reduce, {"op": "prod"}, ValueError, "op='prod' is not one of sum"),
    (tb.reduce, {"op": X, "x": 1}, TypeError, "op must be one of"),
    (tb.reduce, {"axis": 3}, ValueError, r"axis=3 is out of range.*Pass -3 to 2"),
    (tb.reduce, {"axis": (1, -2)}, ValueError, "twice"),
    (tb.reduce, {"axis": 1.0}, TypeError, "axis must be"),
    (tb.reduce, {"axis": (True,)}, TypeError, "axis must be"),
    (tb.reduce, {"axis": count()}, ValueError, "axis has over 64 entries"),
    (tb.reduce, {"keepdims": 1}, TypeError, "keepdims must be True or False"),
    (tb.reduce, {"keepdims": True}, ValueError, r"result has shape \(2, 1, 4\)"),
    (tb.reduce, {"p": 2}, ValueError, "p=2.0 means nothing to op='sum'"),
    (tb.reduce, {**NORM, "p": 0.5}, ValueError, "p=0.5 .* at least 1"),
    (tb.reduce, {**NORM, "p": np.inf}, ValueError, "p=inf .* finite"),
    (tb.reduce, {**NORM, "eps": "0"}, TypeError, "eps must be a number"),
    (tb.reduce, {"op": "max", "x": X[:, :0]}, ValueError, "axis 1 .* is empty"),
    (tb.reduce, {"post_ops": [tb.Binary("add", X)]}, ValueError, "not broadcast"),
    (tb.softmax, {"axis": -4}, ValueError, "axis=-4 is out of range"),
    (tb.softmax, {"axis": (1, 2)}, TypeError, "axis must be an integer"),
    (tb.softmax, {"axis": None}, TypeError, "axis must be an integer"),
    (tb.softmax, {"log": "yes"}, TypeError, "log must be True or False"),
    (tb.softmax, {"x": np.float32(1)}, ValueError, "Reshape it"),
    (tb.layer_norm, {"axis": ()}, ValueError, "names no axis"),
    (tb.layer_norm, {"weight": X[0, :, 0]}, ValueError, r"weight has shape \(3,\)"),
    (tb.layer_norm, {"weight": X[0]}, ValueError, r"fits axis=\(-2, -1\)"),
    (tb.layer_norm, {"weight": 2, "bias": X[0]}, ValueError, "bias has shape"),
    (tb.layer_norm, {"bias": np.ones(4)}, TypeError, "bias has the type f64"),
    (tb.layer_norm, {"eps": -1}, ValueError, "eps=-1.0 .* at least 0"),
    (tb.layer_norm, {"eps": np.nan}, ValueError, "eps=nan"),
    (tb.rms_norm, {"eps": None}, TypeError, "eps must be a number"),
    (tb.rms_norm, {"weight": X[0, 0], "axis": 1}, ValueError, r"have shape \(3,\)"),
    (tb.pool, {"op": "average"}, ValueError, "not one of max avg"),
    (tb.pool, {"x": X[0]}, ValueError, "even for one image"),
    (tb.pool, {"kernel_size": 0}, ValueError, "kernel_size=0"),
    (tb.pool, {"kernel_size": (2, 2)}, ValueError, r"kernel_size=\(2, 2\)"),
    (tb.pool, {"kernel_size": 2.0}, TypeError, "kernel_size must be"),
    (tb.pool, {"kernel_size": 5}, ValueError, "spans 5, but x has size 4"),
    (tb.pool, {"stride": 0}, ValueError, "stride=0"),
    (tb.pool, {"dilation": 0}, ValueError, "dilation=0"),
    (tb.pool, {"padding": -1}, ValueError, "padding=-1"),
    (tb.pool, {"padding": (0, 0)}, ValueError, "has 2 entries"),
    (tb.pool, {"padding": [(2, 0)], "stride": 3}, ValueError, "no maximum"),
    (tb.pool, {"padding": [(0, 2)], "stride": 4}, ValueError, "no maximum"),
    (tb.pool, {"padding": 1, "dilation": 5, "out": None}, ValueError, "no element"),
    (tb.pool, {"ceil_mode": 1}, TypeError, "ceil_mode must be True or False"),
    (tb.pool, {"count_include_pad": 0}, TypeError, "count_include_pad must be"),
    *((each, {"x": X.astype("f8")}, TypeError, "x has the type f64") for each in GOOD),
    *((each, {"dtype": "s8"}, ValueError, "contradicts out") for each in GOOD),
    *((each, {"quant": 0.5}, TypeError, "quant must be a Quant") for each in GOOD),
]


@pytest.mark.parametrize(("primitive", "change", "error", "message"), BAD)
def test_bad_input(primitive, change, error, message):
    arguments, shape = GOOD[primitive]
    out = np.full(shape, 7, "f4")
    with pytest.raises(error, match=message) as caught:
        primitive(**{"out": out, **arguments, **change})
    assert_ours(caught.value)
    assert (out == 7).all()


def test_an_average_of_padding_alone_needs_count_include_pad():
    how = {"padding": 2, "backend": "reference"}
    assert np.asarray(tb.pool("avg", X, 2, **how))[0, 0].tolist() == [0, 1, 1, 0]
    with pytest.raises(ValueError, match="no average"):
        tb.pool("avg", X, 2, count_include_pad=False, **how)


def test_absurd_padding_is_refused_without_a_table_of_its_length():
    def refused():
        with pytest.raises(ValueError, match="no maximum"):
            tb.pool("max", X[:1, :1], 1, padding=2**26)

    assert peak_bytes(refused) < 2**20


@pytest.mark.parametrize("primitive", GOOD)
def test_an_empty_tensor_costs_nothing(primitive):
    x = np.broadcast_to(np.float32(1), (0, 3, 2**40))
    assert primitive(**GOOD[primitive][0] | {"x": x}, backend="reference").shape[0] == 0
