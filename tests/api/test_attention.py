"""Every back end against the bound, and against the faults that others have shipped."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
from hypothesis import strategies as st
from ml_dtypes import finfo

import tilebook as tb
from tests.attention import DrawnCall, normal
from tests.growth import function_calls
from tests.onnx_cases import node_cases
from tests.reductions import (
    ARITHMETIC_TYPES,
    assert_admitted,
    assert_right_on_any_threads,
    for_all,
)
from tests.support import THOROUGH, assert_same_bits
from tilebook.testing import bounds

F32 = ("f32",) * 4
FEW_AND_MANY = pytest.mark.parametrize("queries", [2, 70])  # a step of its own for each


def column(*numbers):
    return np.array(numbers, "f4")[:, None]


def attend(backend, *operands, **how):
    return np.asarray(tb.attention(*operands, **how, backend=backend))


def check(backend, *operands, **how):
    allowed = bounds.attention(*operands, **how)
    assert np.isfinite(allowed.error).all()
    result = attend(backend, *operands, **how)
    assert_admitted(allowed, result)
    return result


@pytest.mark.parametrize(
    ("types", "mask", "any_layout"),
    [
        (F32, None, False),
        (F32, "bool", False),
        (("f16", "bf16", "f16", "bf16"), "f32", False),
        (F32, "bool", True),
    ],
    ids=str,
)
def test_any_sizes_and_strides(backend, types, mask, any_layout):
    def one(data):
        call = DrawnCall(data, types, mask, any_layout=any_layout)
        call.run(call.out.tensor, *(x.tensor for x in call.inputs), backend=backend)
        call.check()

    for_all(one, 4 if any_layout else 25)


def test_any_types(backend):
    if backend != "reference" and not THOROUGH:
        pytest.skip("it compiles many kernels: set TILEBOOK_TESTS=thorough")

    def one(data):
        types = data.draw(st.tuples(*[st.sampled_from(ARITHMETIC_TYPES)] * 4))
        mask = data.draw(st.sampled_from((None, "bool", "f16", "bf16", "f8_e5m2")))
        call = DrawnCall(data, types, mask, any_layout=True)
        call.run(call.out.tensor, *(x.tensor for x in call.inputs), backend=backend)
        call.check()

    for_all(one)


@pytest.mark.parametrize("hidden", [False, -np.inf], ids=str)
def test_a_query_that_sees_no_key_gives_zeros(backend, hidden):
    mask = np.array([[not hidden] * 2, [hidden] * 2], "f4" if hidden else bool)
    y = check(backend, column(1, 1), column(0, 1), column(10, 20), mask=mask, scale=1)
    assert y[:, 0].tolist() == [pytest.approx(17.3105858), 0]


def test_causal_lines_up_the_last_query_with_the_last_key(backend):
    y = attend(backend, column(0, 0), column(0, 0, 0), column(10, 20, 60), causal=True)
    assert y[:, 0].tolist() == pytest.approx([15, 30])
    y = attend(backend, column(0, 0, 0), column(0, 0), column(10, 20), causal=True)
    assert y[:, 0].tolist() == pytest.approx([0, 10, 15])


def test_neighbouring_heads_share_keys_and_values(backend):
    q, v = np.ones((6, 1, 1), "f4"), column(1, 2)[:, None]
    assert attend(backend, q, v, v).ravel().tolist() == [1, 1, 1, 2, 2, 2]


@FEW_AND_MANY
def test_whole_blocks_of_hidden_keys_that_hold_nan(backend, queries):
    q, k, v = normal((queries, 8)), normal((2000, 8), 1), normal((2000, 8), 2)
    mask = (np.arange(2000) >= 1100) & (np.arange(2000) < 1300)
    k[~mask] = np.nan
    assert np.isfinite(check(backend, q, k, v, mask=mask)).all()


@FEW_AND_MANY
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_score_spoils_only_the_queries_that_see_it(backend, queries, bad):
    q, k, v = np.ones((queries, 3), "f4"), normal((1700, 3)), normal((1700, 3), 1)
    k[-1, 0] = bad
    y = check(backend, q, k, v, causal=True)
    assert np.isnan(y[-1]).all()
    assert np.isfinite(y[:-1]).all()


@FEW_AND_MANY
def test_the_lowest_finite_mask_hides_keys_only_beside_others(backend, queries):
    mask = np.full((queries, 2), np.finfo("f4").min)
    mask[0, 1] = 0
    y = check(backend, normal((queries, 1)), column(1, 2), column(10, 20), mask=mask)
    assert y[:, 0].tolist() == pytest.approx([20] + [15] * (queries - 1))


@FEW_AND_MANY
@pytest.mark.parametrize("slope", [-3, 0.01, 3])
def test_scores_far_past_the_range_of_exp(backend, queries, slope):
    k = column(*range(-900, 900))
    check(backend, np.full((queries, 1), slope, "f4"), k, normal((1800, 5)))


@FEW_AND_MANY
@pytest.mark.parametrize(
    "block",
    [(1, 1, 32), (1, 1, 16), (1, 1, None), (1, None, None), (None,) * 3],
    ids=str,
)
def test_a_slice_of_an_int8_cache_is_read_where_it_lies(backend, queries, block):
    caches = (normal((2, 300, 40), seed) * (1 + normal((2, 300, 1))) for seed in (1, 2))
    k, v = (
        tb.quantize(x, "s8", block=block, backend="reference")[:, 7:250] for x in caches
    )
    q = normal((4, queries, 40))
    assert not tb.plan(tb.attention, q, k, v, backend=backend).declined
    check(backend, q, k, v, causal=True)


def test_other_operands_are_copied_with_their_scales(backend):
    q = tb.quantize(normal((2, 5, 8)), "s8", backend="reference")
    k = tb.quantize(normal((2, 9, 8), 1), "s8", block=(1, 1, 4), backend="reference")
    v = tb.quantize(normal((2, 9, 8), 2), "s8", block=(1, 1, 8), backend="reference")
    plan = tb.plan(
        tb.attention, q, k, v, dtype="s8", quant=tb.Quant(0.02), backend=backend
    )
    assert_admitted(bounds.attention(q, k, v), plan.run())
    if backend != "reference":
        assert "out needs a copy" in plan.declined[0][1]
        assert "for each of: out, q, k." in plan.explain()


def test_a_cache_that_grows_gives_what_one_call_gives(backend):
    q, k, v = normal((4, 20, 8)), normal((2, 20, 8), 1), normal((2, 20, 8), 2)
    tokens = [
        attend(backend, q[:, n - 1 : n], k[:, :n], v[:, :n], causal=True)
        for n in range(1, 21)
    ]
    assert_admitted(bounds.attention(q, k, v, causal=True), np.concatenate(tokens, 1))


def as_packed(cache, n):
    return cache[:, :n].copy()


CACHES = {  # how to keep the keys, and how to take the first n
    "an array": (lambda x: x, lambda cache, n: cache[..., :n, :]),
    "a window": (lambda x: x, lambda cache, n: cache[:, 800 - n :]),
    "backwards": (lambda x: x[:, ::-1], lambda cache, n: cache[:, :n]),
    "a new array": (lambda x: x, as_packed),
    "a Tensor": (tb.asarray, lambda cache, n: cache[..., :n, :]),
    "int8": (
        partial(tb.quantize, dtype="s8", block=(1, 1, 16), backend="reference"),
        lambda cache, n: cache[:, :n],
    ),
}


@pytest.mark.parametrize("name", CACHES)
@pytest.mark.parametrize("masked", [False, True])
def test_each_length_of_a_cache_gives_the_bits_of_a_plan(name, masked):
    keep, take = CACHES[name]
    q, out = normal((9, 1, 32)), np.empty((9, 1, 16), "f4")
    keys, values = keep(normal((3, 800, 32), 1)), keep(normal((3, 800, 16), 2))
    for n in 3, 2, 1, 0, 128, 97, 129, 256, 257, 384, 300, 700, 768, 769, 800, 799:
        operands = q, take(keys, n), take(values, n)
        how = {"mask": normal((1, 1, n)) < 1 if masked else None, "causal": True}
        expected = np.asarray(tb.plan(tb.attention, *operands, **how).run())
        assert_same_bits(check("numba", *operands, **how), expected)
        assert_same_bits(np.asarray(tb.attention(*operands, **how, out=out)), expected)
        assert_same_bits(out, expected)


@pytest.mark.parametrize("name", [name for name in CACHES if name != "backwards"])
def test_a_new_length_is_not_planned_again(name):
    keep, take = CACHES[name]
    q, cache = normal((9, 1, 32)), keep(normal((3, 800, 32), 1))

    def token(n):
        tb.attention(q, take(cache, n), take(cache, n), causal=True)

    token(20)
    assert function_calls(partial(token, 21)) < (200 if name == "int8" else 80)


def test_a_longer_cache_is_checked_like_the_first():
    q, memory = normal((3, 1, 8)), normal((60, 8), 1)
    out = memory[40:43].reshape(q.shape)
    for n in 30, 40, 41, 50:  # it grows into out
        expected = tb.plan(tb.attention, q, memory[:n], memory[:n]).run()
        tb.attention(q, memory[:n], memory[:n], out=out)
        assert_same_bits(out, np.asarray(expected))
    k, mask = memory[:31], np.ones(31, bool)
    tb.attention(q, k, k, mask=mask, causal=True, out=out)
    frozen = np.broadcast_to(out, out.shape)
    for changes, error in [
        ({"v": k[:30]}, ValueError),
        ({"mask": mask[:30]}, ValueError),
        ({"causal": "yes"}, TypeError),
        ({"out": frozen}, ValueError),
    ]:
        arguments = {"v": k, "mask": mask, "causal": True, "out": out} | changes
        with pytest.raises(error):
            tb.attention(q, k, **arguments)


@pytest.mark.parametrize("sharing", [1, 2, 3, 4, 6])
def test_rows_that_share_their_loads(sharing):
    k, v = normal((1, 401, 70), 1), normal((1, 401, 83), 2)
    check("numba", normal((sharing, 1, 70)), k, v, mask=normal((sharing, 1, 401)))


def test_the_most_features(backend):
    for queries in 2, 70:
        k = tb.quantize(normal((100, 1024), 1), "s8", backend="reference")
        check(backend, normal((queries, 1024)), k, k)


def test_out_may_be_an_input(backend):
    x = normal((2, 70, 8))
    expected = attend(backend, x, x, x)
    tb.attention(x, x, x, out=x, backend=backend)
    assert_same_bits(x, expected)


def test_a_plan_runs_on_other_inputs_and_explains_itself(backend):
    one, other = ([normal((2, 5, 8), seed + n) for n in range(3)] for seed in (0, 3))
    plan = tb.plan(tb.attention, *one, causal=True, backend=backend)
    assert_admitted(bounds.attention(*other, causal=True), plan.run(*other))
    assert backend == "reference" or "online" in plan.explain()
    assert plan.assembly()


@pytest.mark.parametrize("queries", [1, 20, 300])
def test_the_same_bits_on_any_threads(queries):
    q, k, v = (
        normal((2, queries, 24)),
        normal((1, 3001, 24), 1),
        normal((1, 3001, 24), 2),
    )
    call, before = partial(tb.attention, q, k, v, causal=True), tb.get_num_threads()
    try:
        assert_right_on_any_threads(call, bounds.attention(q, k, v, causal=True))
        assert ("slices" in tb.plan(tb.attention, q, k, v).explain()) == (queries < 300)
    finally:
        tb.set_num_threads(before)


def test_memory_does_not_grow_with_the_square_of_the_length():
    """Equal scores make each result the mean of the values so far."""
    zeros, v = np.zeros((32768, 1), "f4"), column(*range(32768)) % 2
    tb.attention(zeros[:99], zeros[:99], v[:99])
    tracemalloc.start()
    y = attend("numba", zeros, zeros, v, causal=True)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < y.nbytes + 2**20
    assert_same_bits(y, v.cumsum(0) / column(*range(1, 32769)))


def test_the_bound_refuses_a_slip():
    q, k, v = (normal((4, 200, 64), seed) for seed in range(3))
    allowed = bounds.attention(q, k, v)
    assert allowed.error.max() < 1e-3
    narrow = tb.reorder(k, dtype="bf16", backend="reference")
    for wrong in (
        attend("reference", q, narrow, v),
        attend("reference", q, k[:, 1:], v[:, 1:]),
    ):
        assert not allowed.admits(wrong).all()


def attend_as_onnx(backend, attributes, q, k, v, mask, first):
    """One item of a batch, whose first query lines up with key number `first`."""
    queries, causal = q.shape[1], bool(attributes.get("is_causal"))
    keys = min(first + queries, k.shape[1]) if causal else k.shape[1]
    mask = None if mask is None else mask[..., :keys]
    behind = np.arange(first, first + queries)[:, None] - np.arange(keys)
    for side, distance in (("left", behind), ("right", -behind)):
        if (window := attributes.get(f"{side}_window_size", -1)) >= 0:
            mask = np.array(True) if mask is None else mask
            hidden = np.array(False if mask.dtype == bool else -np.inf, mask.dtype)
            mask = np.where(distance > window, hidden, mask)
    assert not causal or keys == first + queries
    how = {"mask": mask, "causal": causal, "scale": attributes.get("scale")}
    return attend(backend, q, k[:, :keys], v[:, :keys], **how)


def test_onnx(backend):
    checked = 0
    for attributes, (q, k, v, *rest), (expected, *_) in node_cases("Attention", 40):
        if "softcap" in attributes:  # tilebook has none
            continue
        if q.dtype != np.float32 and backend != "reference" and not THOROUGH:
            continue  # each narrow type compiles several kernels
        if q.ndim == 3:
            q, k, v, expected = (
                x.reshape(*x.shape[:2], attributes[f"{name}_num_heads"], -1).swapaxes(
                    1, 2
                )
                for x, name in ((q, "q"), (k, "kv"), (v, "kv"), (expected, "q"))
            )
        lengths = rest.pop() if rest and rest[-1].dtype.kind == "i" else None
        mask = rest.pop(0) if len(rest) % 2 else None
        first = rest[0].shape[2] if rest else 0
        if rest:
            k, v = (np.concatenate(pair, 2) for pair in zip(rest, (k, v), strict=True))
        past_the_keys = lengths is None and first + q.shape[2] > k.shape[2]
        if attributes.get("is_causal") and past_the_keys:
            continue
        if mask is not None:
            mask = np.broadcast_to(mask, (*q.shape[:3], mask.shape[-1]))
        # ONNX rounds each step to a narrow type, and tilebook only the result.
        rtol = 1e-5 if q.dtype == np.float32 else 4 * float(finfo(q.dtype).eps)
        for item in range(len(q)):
            keys = k.shape[2] if lengths is None else lengths[item]
            first = first if lengths is None else keys - q.shape[2]
            operands = q[item], k[item, :, :keys], v[item, :, :keys]
            own_mask = None if mask is None else mask[item]
            y = attend_as_onnx(backend, attributes, *operands, own_mask, first)
            wanted = expected[item].astype("f4")
            np.testing.assert_allclose(y.astype("f4"), wanted, rtol=rtol, atol=1e-6)
        checked += 1
    assert checked >= 60


@pytest.mark.parametrize("mask", [None, "bool", "f32"])
def test_pytorch_means_the_same(mask):
    torch = pytest.importorskip("torch")
    q, k, v = normal((2, 6, 9, 8)), normal((2, 2, 9, 8), 1), normal((2, 2, 9, 8), 2)
    mask = mask and (normal((6, 9, 9)) > 1 if mask == "bool" else normal((9, 9)))
    tensors = (x if x is None else torch.from_numpy(x) for x in (q, k, v, mask))
    theirs = torch.nn.functional.scaled_dot_product_attention(
        *tensors, is_causal=mask is None, enable_gqa=True
    )
    assert_admitted(bounds.attention(q, k, v, mask=mask, causal=mask is None), theirs)


X = np.ones((2, 3, 4), "f4")


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"q": X[0, 0]}, ValueError, r"q has shape \(4,\)"),
        ({"k": X[..., :2]}, ValueError, "4 features, but k"),
        ({"v": X[:, :2]}, ValueError, "one value for each key"),
        ({"q": np.ones((3, 3, 4), "f4")}, ValueError, "3 heads"),
        ({"k": X[:0], "v": X[:0]}, ValueError, "2 heads"),
        (
            {"q": np.stack([X] * 2), "k": np.stack([X] * 3), "v": np.stack([X] * 3)},
            ValueError,
            "the batch of k",
        ),
        ({"v": np.ones((2, 3, 1025), "f4")}, ValueError, "the limit is 1024"),
        ({"k": X.astype("f8")}, TypeError, "k has the type f64"),
        ({"mask": np.ones((3, 3), "i8")}, TypeError, "mask != 0"),
        ({"mask": np.ones((3, 3))}, TypeError, "mask has the type f64"),
        ({"mask": np.ones((3, 4), bool)}, ValueError, "mask of shape"),
        ({"mask": np.ones((2, 2, 3, 3), bool)}, ValueError, "mask of shape"),
        ({"mask": True}, TypeError, "causal=True"),
        ({"scale": np.nan}, ValueError, "scale"),
        ({"scale": "1"}, TypeError, "scale"),
        ({"causal": "yes"}, TypeError, "causal"),
        ({"dtype": "f16"}, ValueError, "contradicts out"),
    ],
)
def test_bad_arguments_leave_out_alone(changes, error, words):
    out = np.zeros_like(X)
    with pytest.raises(error, match=words):
        tb.attention(**{"q": X, "k": X, "v": X} | changes, out=out)
    assert not out.any()
