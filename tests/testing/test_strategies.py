"""The public strategies draw what they promise, and reach the awkward cases."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st

import tilebook as tb
from tests.support import TYPES, assert_same_bits
from tilebook.testing.strategies import layouts, quants, shapes, tensors

SMALL = shapes(max_elements=200)
SHAPE = (4, 33)


@given(shapes(min_rank=3, max_elements=50, empty=False))
def test_shapes_keep_their_limits(shape):
    assert len(shape) >= 3
    assert 1 <= np.prod(shape) <= 50


@given(layouts(SMALL, writable=True))
def test_a_writable_layout_has_a_place_for_each_element(layout):
    offsets = {layout.offset(index) for index in np.ndindex(*layout.shape)}
    assert len(offsets) == np.prod(layout.shape)


@pytest.mark.parametrize("dtype", TYPES)
@settings(max_examples=3)
@given(data=st.data())
def test_tensors_are_finite_and_of_their_type(dtype, data):
    t = data.draw(tensors(SHAPE, dtype))
    assert (t.shape, t.dtype, t.quant) == (SHAPE, TYPES[dtype], None)
    assert np.isfinite(np.asarray(t).astype(np.float64)).all()


@settings(max_examples=20)
@given(tensors(SMALL, "f32"))
def test_only_padding_and_gaps_are_poisoned(t):
    used = {t.layout.offset(index) for index in np.ndindex(*t.shape)}
    assert set(np.flatnonzero(~np.isnan(t.data)).tolist()) == used


@settings(max_examples=20)
@given(tensors(SMALL, writable=True, quantized=True))
def test_a_quantized_tensor_is_valid_as_out(t):
    stored = np.array(t)
    tb.reorder(tb.asarray(stored, t.quant), out=t, backend="reference")
    assert t.quant is not None
    assert_same_bits(t, stored)


AWKWARD = {
    "padding": (layouts(SHAPE), lambda x: x.padded_shape != SHAPE),
    "backwards": (layouts(SHAPE), lambda x: min(x.strides) < 0),
    "broadcast": (layouts(SHAPE), lambda x: 0 in x.strides),
    "empty": (layouts(), lambda x: not x.span),
    "nan": (tensors(SHAPE, "f16", finite=False), lambda t: np.isnan(t).any()),
    "short group": (quants(SHAPE), lambda q: 33 % q.granularity(SHAPE).block[1]),
    "negative": (quants(SHAPE), lambda q: (q.scale.astype("f4") < 0).any()),
    "offsets": (quants(SHAPE, offsets=True), lambda q: q.offset is not None),
    "own blocks": (quants(SHAPE), lambda q: 1 < q.zero_point.size != q.scale.size),
}


@pytest.mark.parametrize(("strategy", "holds"), AWKWARD.values(), ids=AWKWARD)
def test_awkward_cases_come_up(strategy, holds):
    how = settings(max_examples=300, phases=[Phase.generate])
    assert holds(find(strategy, holds, settings=how))


def test_bad_arguments_are_refused_at_once():
    with pytest.raises(ValueError, match="min_rank=6"):
        shapes(min_rank=6)
    with pytest.raises(ValueError, match="max_elements=0"):
        shapes(max_elements=0)
    with pytest.raises(ValueError, match="negative"):
        layouts((2, -1))
    with pytest.raises(TypeError, match="complex64"):
        tensors(dtype="complex64")
    with pytest.raises(TypeError, match="bool"):
        quants(SHAPE, "bool")


def test_without_hypothesis_the_import_gives_the_install_command():
    code = "import sys; sys.modules['hypothesis'] = None\n"
    code += "import tilebook.testing.strategies"
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True
    )
    assert 'pip install ".[testing]"' in result.stderr.splitlines()[-1]
