"""A bad call raises an error in the caller's terms, and writes nothing."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import tilebook as tb
from tests.support import TYPES

X = np.arange(12, dtype=np.float32).reshape(2, 6)
CALLS = {
    "reorder": lambda **how: tb.reorder(X, **how),
    "concat": lambda **how: tb.concat([X[:1], X[1:]], **how),
    "shuffle": lambda **how: tb.shuffle(X, groups=2, **how),
}
every_primitive = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@pytest.fixture
def out():
    """An output of X's shape that must come through the test unchanged."""
    out = np.full(X.shape, -1, np.float32)
    yield out
    assert (out == -1).all()


@every_primitive
def test_read_only_out(backend, call, out):
    out.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        call(out=out, backend=backend)


@every_primitive
def test_read_only_out_after_the_same_call_succeeded(call, out):
    call(out=out.copy())
    out.flags.writeable = False
    for target in (out, tb.asarray(out)):
        with pytest.raises(ValueError, match="read-only"):
            call(out=target)


@every_primitive
@pytest.mark.parametrize("strides", [(0, 4), (4, 4), (20, 4), (12, 4)])
def test_out_that_overlaps_itself(backend, call, out, strides):
    with pytest.raises(ValueError, match="overlap"):
        call(out=as_strided(out, strides=strides), backend=backend)


@pytest.mark.parametrize(("dtype", "strides"), [("s4", (1, 1)), ("f32", (24, 2))])
def test_out_that_overlaps_itself_and_has_no_layout(dtype, strides, out):
    target = np.ndarray(X.shape, TYPES[dtype], out, strides=strides)
    with pytest.raises(ValueError, match="overlap"):
        tb.reorder(X, out=target)


@every_primitive
def test_out_of_the_wrong_shape(call, out):
    with pytest.raises(ValueError, match=r"\(6, 2\)"):
        call(out=out.T)


@every_primitive
def test_out_that_is_no_array(call):
    with pytest.raises(TypeError, match="out"):
        call(out=X.tolist())


@every_primitive
def test_unknown_backend(call, out):
    with pytest.raises(ValueError, match="numba"):
        call(out=out, backend="nmuba")


@pytest.mark.parametrize("name", ["reorder", "concat"])
@pytest.mark.parametrize("how", [{"layout": "ba"}, {"dtype": "s8"}], ids=str)
def test_an_argument_that_contradicts_out(name, how, out):
    with pytest.raises(ValueError, match=next(iter(how))):
        CALLS[name](out=out, **how)


@pytest.mark.parametrize("layout", ["abc", "aB", tb.Layout((6, 2), "ab")], ids=str)
def test_a_layout_that_does_not_fit(layout, out):
    with pytest.raises(ValueError, match=r"tag|shape"):
        tb.reorder(X, layout, out=out)


def test_an_unknown_type(out):
    with pytest.raises((TypeError, ValueError), match="f33"):
        tb.reorder(X, dtype="f33", out=out)


def test_a_type_that_only_moves(out):
    with pytest.raises(TypeError, match="complex64"):
        tb.reorder(X.astype(np.complex64), out=out)


def test_python_objects_are_refused():
    with pytest.raises(TypeError, match="object"):
        tb.reorder(X.astype(object))


@pytest.mark.parametrize(("dtype", "needed"), [("f32", 64), ("u4", 8)])
def test_a_buffer_that_is_too_short(dtype, needed):
    layout = tb.Layout((2, 5), "aB8b")
    assert tb.from_buffer(bytearray(needed), layout, dtype).shape == (2, 5)
    with pytest.raises(ValueError, match=str(needed)):
        tb.from_buffer(bytearray(needed - 1), layout, dtype)


def test_a_buffer_with_gaps():
    with pytest.raises(ValueError, match="contiguous"):
        tb.from_buffer(np.zeros(64, np.uint8)[::2], tb.Layout((4,), "a"), "u8")


def test_concat_names_the_input_the_axis_and_both_sizes(out):
    xs = [np.zeros(shape, np.float32) for shape in [(1, 6), (0, 6), (1, 7)]]
    with pytest.raises(ValueError, match=r"input 2|xs\[2\]") as error:
        tb.concat(xs, out=out)
    assert all(word in str(error.value) for word in ("axis 1", "6", "7"))


@pytest.mark.parametrize(
    ("xs", "axis", "words"),
    [
        ([], 0, "one or more"),
        ([X, X[0]], 0, "axes|rank"),
        ([X], 2, "axis"),
        ([X], -3, "axis"),
        ([np.float32(1)], 0, "axis|axes"),
    ],
)
def test_bad_concats(xs, axis, words):
    with pytest.raises(ValueError, match=words):
        tb.concat(xs, axis)


def test_concat_of_mixed_types_asks_for_one():
    with pytest.raises((TypeError, ValueError), match="dtype"):
        tb.concat([X, X.astype(np.int8)])


@pytest.mark.parametrize(
    "how",
    [{}, {"groups": 2, "group_size": 3}, {"groups": 4}, {"group_size": 5}],
    ids=str,
)
def test_shuffle_explains_its_two_numbers(how, out):
    with pytest.raises((TypeError, ValueError), match="groups") as error:
        tb.shuffle(X, out=out, **how)
    assert "group_size" in str(error.value)


@pytest.mark.parametrize(
    ("error", "how"),
    [
        (ValueError, {"groups": 0}),
        (ValueError, {"group_size": -2}),
        (ValueError, {"groups": 2, "axis": 2}),
        (TypeError, {"groups": 2.0}),
        (TypeError, {"groups": 2, "axis": 1.0}),
    ],
    ids=str,
)
def test_bad_shuffles(error, how, out):
    tb.shuffle(X, groups=2, out=out.copy())  # 2.0 == 2 must not find this in a cache
    with pytest.raises(error):
        tb.shuffle(X, out=out, **how)
