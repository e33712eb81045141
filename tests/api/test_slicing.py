"""The quick way to slice gives what the general one does."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilebook as tb
from tests.support import assert_same_bits
from tilebook.api.slicing import read_key

X = np.arange(-60, 60, dtype="f4").reshape(4, 5, 6)
TENSORS = {
    "dense": tb.asarray(X),
    "strided": tb.asarray(X.astype("f2")[:, ::2].T),
    "broadcast": tb.asarray(np.broadcast_to(X[:1], X.shape)),
    **{
        str(block): tb.quantize(X, "u8", block=block, backend="reference")
        for block in [(1, 1, 2), (None, 1, None), (None, None, None)]
    },
}
ends = st.none() | st.integers(-7, 7)
items = st.integers(-7, 7) | st.builds(slice, ends, ends)
whole = st.sampled_from([slice(None), slice(None), ..., None])
keys = st.lists(items | whole | whole, max_size=4).map(tuple)


def values(t):
    return np.asarray(tb.dequantize(t, backend="reference"))


@pytest.mark.parametrize("t", TENSORS.values(), ids=TENSORS)
@given(first=keys, second=keys)
def test_any_index_agrees_with_numpy(t, first, second):
    for key in first, second:
        try:
            expected = np.asarray(values(t)[key])
        except IndexError:
            with pytest.raises(IndexError):
                t[key]
            return
        t = t[key]
        assert t.shape == t.layout.shape
        assert_same_bits(values(t), expected)
        assert t._buffer.size == t._kind.spec.nbytes
        assert t._kind.spec.scaling == (t._scales and t._scales.scaling)


@pytest.mark.parametrize("t", TENSORS.values(), ids=TENSORS)
@pytest.mark.parametrize(
    "key", [np.s_[..., 1:3, :], np.s_[:, :1], np.s_[-1], np.s_[2:]]
)
def test_the_quick_way_gives_the_same_layout(t, key):
    key = key if isinstance(key, tuple) else (key,)
    stepped = tuple(slice(x.start, x.stop, 1) if type(x) is slice else x for x in key)
    stepped += (slice(None, None, 1),) * (len(key) < 3)
    assert read_key(t._kind, key)
    assert not read_key(t._kind, stepped)
    assert t[key]._kind.spec == t[stepped]._kind.spec
    assert t[key]._buffer.address == t[stepped]._buffer.address
