"""A Quant follows its tensor through views, pickles, primitives and plans."""

import copy
import pickle
import pickletools
from dataclasses import replace
from math import prod
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices

import tilebook as tb
import tilebook_reference as ref
from tests.cases import binaries, concats, reorders, shuffles
from tests.quantization import (
    F32,
    on,
    public_tables,
    quick,
    stored_by,
    tables,
    values_of,
)
from tests.support import TYPES, Memory, assert_same_bits, filled, random_values
from tilebook.testing._quant_strategies import quant_cases
from tilebook.testing._strategies import shapes

NAMES = st.sampled_from(["s8", "u4"])


def quantized(data, operand):
    """A tensor, and each element's stored number, scale, zero point and offset."""
    memory, stored = filled(operand)
    case = data.draw(quant_cases(operand.shape, operand.dtype))
    return tb.asarray(memory.tensor, case.quant), (stored, *tables(case, operand.shape))


def plain(data):
    shape = data.draw(shapes(room=600))
    stored, case = random_values(shape, "s8"), data.draw(quant_cases(shape, "s8"))
    return tb.asarray(stored, case.quant), (stored, *tables(case, shape))


def assert_carries(t, parts):
    """Both the Quant that `t` shows and the tables that kernels get are right."""
    parts = [np.asarray(part) for part in parts]
    for pair in zip((t, *public_tables(t)), parts, strict=True):
        assert_same_bits(*pair)
    for again in (t, tb.asarray(np.asarray(t), t.quant)):
        assert_same_bits(tb.dequantize(again, backend="reference"), values_of(*parts))


@quick
@given(st.data())
def test_views_of_views(data):
    t, parts = plain(data)
    for _ in range(2):
        key = data.draw(basic_indices(t.shape, allow_newaxis=True, max_dims=5))
        t, parts = t[key], [np.asarray(part[key]) for part in parts]
        order = data.draw(st.permutations(range(len(t.shape))))
        t, parts = t.transpose(order), [part.transpose(order) for part in parts]
        assert_carries(t, parts)


@quick
@given(st.data())
def test_reshape_keeps_each_scale_or_refuses(data):
    t, parts = plain(data)
    rest, shape = prod(t.shape), []
    for _ in range(data.draw(st.integers(0, 3))):
        sizes = [n for n in range(1, max(rest, 3) + 1) if rest % n == 0]
        shape.append(data.draw(st.sampled_from(sizes)))
        rest //= shape[-1]
    shape = data.draw(st.permutations([*shape, rest]))
    try:
        view = t.reshape(shape)
    except ValueError as error:
        refusal = str(error)
    else:
        return assert_carries(view, [part.reshape(shape) for part in parts])
    assert "cuts across the blocks" in refusal
    assert max(t.quant.scale.size, t.quant.zero_point.size) > 1


@pytest.mark.parametrize(
    ("shape", "block", "new", "expected"),
    [
        ((8, 3, 3, 3), (1, None, None, None), (8, 27), (1, 27)),
        ((8, 64), (1, 32), (16, 32), (1, 32)),
        ((8, 64), (1, 32), (512,), (32,)),
        ((8, 64), (None, 1), (2, 4, 64), (2, 4, 1)),
        ((2, 4, 70), (1, 1, 32), (8, 70), (1, 32)),
        ((8, 70), (1, 32), (8, 1, 70, 1), (1, 1, 32, 1)),
    ],
)
def test_the_usual_reshapes_work(shape, block, new, expected):
    x = np.random.default_rng(0).random(shape, F32)
    t = tb.quantize(x, "u8", block=block, backend="reference")
    assert t.reshape(new).quant.granularity(new).block == expected
    assert_carries(t.reshape(new), [np.reshape(x, new) for x in (t, *public_tables(t))])


@quick
@given(NAMES, st.data())
def test_pickles(name, data):
    t, parts = quantized(data, data.draw(reorders(name, name)).src)
    for again in (pickle.loads(pickle.dumps(t)), copy.deepcopy(t)):
        assert_carries(again, parts)
        assert again.quant.convention == t.quant.convention
        assert again.quant.saturate == t.quant.saturate
    for value in (t.quant, t.quant.granularity(t.shape)):
        again = pickle.loads(pickle.dumps(value))
        assert (again, hash(again)) == (value, hash(value))


def test_a_pickle_names_nothing_but_the_loader():
    t = tb.quantize(np.eye(4), "u4", axis=0, scale_dtype="bf16", backend="reference")
    data = pickle.dumps([t, t.quant, t.quant.granularity(t.shape)], protocol=3)
    names = {arg for op, arg, _ in pickletools.genops(data) if op.name == "GLOBAL"}
    assert names == {"tilebook._pickle load"}


def test_format_1_still_opens():
    """Never write this file again: it stands for the ones that users have kept."""
    path = Path(__file__).parents[1] / "quant_format_1.pickle"
    stored = pickle.loads(path.read_bytes())
    assert stored["granularity"] == tb.Granularity((2, 5), block=(1, 2))
    scale = np.array([[1, 2, 4], [0.5, -1, 8]], np.float16)
    how = {"block": (1, 2), "zero_point_mask": 1, "convention": "onnx"}
    assert stored["quant"] == tb.Quant(scale, [1, 2], **how)
    assert (stored["tensor"].layout.tag, stored["tensor"].dtype) == ("ba", TYPES["u4"])
    assert stored["tensor"].quant.convention == "onnx"
    values = np.asarray(tb.dequantize(stored["tensor"], backend="reference"))
    assert values.tolist() == [[-1, 0, 2, 4, 12], [1.5, 2, -5, -6, 56]]


def test_format_2_still_opens():
    """Never write this file again either."""
    path = Path(__file__).parents[1] / "quant_format_2.pickle"
    stored = pickle.loads(path.read_bytes())
    scale, offset = np.float16([[1, 2], [0.5, -1]]), np.float16([[0.25, 0], [-3, 8]])
    assert stored["quant"] == tb.Quant(scale, 1, offset=offset, block=(1, 2))
    for name, wanted in {
        "tensor": [[-0.75, 0.25, 2, 4], [-1.5, -1, 3, 2]],
        "without zero points": [[0.25, 1.25, 4, 6], [-1, -0.5, 2, 1]],
    }.items():
        values = np.asarray(tb.dequantize(stored[name], backend="reference"))
        assert values.tolist() == wanted


@pytest.mark.parametrize(("offset", "format"), [(None, 1), (0.5, 2)])
def test_only_an_offset_needs_format_2(offset, format):
    t = tb.asarray(np.int8([1, 2]), tb.Quant(2, 1, offset=offset))
    assert [x.__reduce__()[1][1] for x in (t, t.quant)] == [format, format]


def destination(data, operand):
    memory, old = filled(operand, seed=1)
    case = data.draw(quant_cases(operand.shape, operand.dtype))
    return memory, tb.asarray(memory.tensor, case.quant), case, old


def test_reorder_moves_the_stored_numbers(backend):
    def holds(name, data):
        case = data.draw(reorders(name, name))
        (t, parts), y = quantized(data, case.src), Memory(case.dst)
        assert_carries(tb.reorder(t, y.tensor.layout, backend=backend), parts)
        tb.reorder(t, out=tb.asarray(y.tensor, t.quant), backend=backend)
        y.assert_holds(parts[0])

    on(backend, holds, name=NAMES, data=st.data())


def test_shuffle(backend):
    def holds(name, data):
        case = data.draw(shuffles(name))
        t, parts = quantized(data, case.src)
        parts = [ref.shuffle(part, case.groups, case.axis) for part in parts]
        how = {"axis": case.axis, "groups": case.groups, "backend": backend}
        assert_carries(tb.shuffle(t, **how), parts)
        y, out, after, _ = destination(data, case.dst)
        tb.shuffle(t, out=out, **how)
        y.assert_holds(stored_by(after, values_of(*parts), name))

    on(backend, holds, name=NAMES, data=st.data())


def test_concat_requantizes(backend):
    def holds(data):
        case = data.draw(concats(["s8", "u4"], "u8"))
        xs, parts = zip(*(quantized(data, src) for src in case.srcs), strict=True)
        values = np.concatenate([values_of(*each) for each in parts], case.axis)
        y, out, after, _ = destination(data, case.dst)
        tb.concat(xs, case.axis, out=out, backend=backend)
        y.assert_holds(stored_by(after, values, "u8"))

    on(backend, holds, data=st.data())


@quick
@given(NAMES, st.data())
def test_concat_joins_scales_or_refuses(name, data):
    case = data.draw(concats([name], name))
    model = data.draw(quant_cases(case.dst.shape, name))
    xs, parts = [], []
    for src in case.srcs:
        own = data.draw(quant_cases(src.shape, name))
        if data.draw(st.integers(0, 4)):  # mostly cut alike, so that they can be joined
            grid = tb.Granularity(src.shape, block=model.block).grid
            scale = np.resize(np.append(own.scale.astype(F32), 3), grid)
            offset = None if own.offset is None else scale[..., ::-1] / 8
            own = replace(own, scale=scale, offset=offset, block=model.block)
        own = replace(own, convention="onnx", saturate=True)
        memory, stored = filled(src)
        xs.append(tb.asarray(memory.tensor, own.quant))
        parts.append((stored, *tables(own, src.shape)))
    try:
        joined = tb.concat(xs, case.axis, backend="reference")
    except ValueError as error:
        refusal = str(error)
    else:
        each = zip(*parts, strict=True)
        return assert_carries(joined, [np.concatenate(x, case.axis) for x in each])
    assert "cannot be joined" in refusal
    assert sum(x.shape[case.axis] > 0 for x in xs) > 1


@pytest.mark.parametrize("how", [{"axis": 0}, {"block": (1, 4)}, {"block": (2, 4)}])
def test_concat_joins_what_was_found_apart(backend, how):
    x = np.random.default_rng(0).normal(size=(7, 8)).astype(F32)
    found = [
        tb.quantize(y, "u8", backend="reference", **how) for y in (x[:2], x[2:], x)
    ]
    assert tb.concat(found[:2], backend=backend).quant == found[2].quant


def test_concat_of_one_quant_keeps_it_and_of_two_asks(backend):
    a, b = (tb.asarray(np.int8([1, 2]), tb.Quant(scale)) for scale in (0.5, 4))
    same = tb.asarray(np.int8([3]), tb.Quant(0.5))
    assert tb.concat([a, same], backend=backend).quant == tb.Quant(0.5)
    for other in (b, np.int8([1])):
        with pytest.raises(ValueError, match=r"Pass dtype .* or quant"):
            tb.concat([a, other], backend=backend)
    values = tb.concat([a, b], dtype="f32", backend=backend)
    assert (np.asarray(values).tolist(), values.quant) == ([0.5, 1, 4, 8], None)


def test_binary_with_a_post_op_and_a_sum(backend):
    def holds(stored, data):
        case = data.draw(binaries("s8", "u4", "u8", extra=["s8"]))
        drawn = [quantized(data, x) for x in (case.a, case.b, *case.extra)]
        (a, b, c), (u, v, w) = [t for t, _ in drawn], [values_of(*x) for _, x in drawn]
        y, out, after, old = destination(data, case.dst)
        post_ops = [tb.Binary("mul", c), tb.Sum(0.5, 3 * stored, stored=stored)]
        tb.binary("sub", a, b, post_ops=post_ops, out=out, backend=backend)
        each = (F32(1), F32(3)) if stored else tables(after, old.shape)
        values = (u - v) * w + F32(0.5) * values_of(old, *each)
        y.assert_holds(stored_by(after, values, "u8"))

    on(backend, holds, stored=st.booleans(), data=st.data())


def test_arithmetic_on_a_quantized_input_gives_f32():
    t, how = tb.asarray(np.int8([1, -3]), tb.Quant(0.5)), {"backend": "reference"}
    for result, expected in [
        (tb.binary("add", t, t, **how), [1, -3]),
        (tb.binary("sub", 1, t, **how), [0.5, 2.5]),
        (tb.reorder(t, post_ops=[tb.Eltwise("relu")], **how), [0.5, 0]),
        (tb.reorder(t, dtype="f32", **how), [0.5, -1.5]),
    ]:
        assert_same_bits(result, F32(expected))
        assert result.quant is None


def test_requantizing_over_the_input(backend):
    start = np.arange(36 * 36).reshape(36, 36).astype(np.int8) // 4
    scale = 2.0 ** (np.arange(36) % 2)
    for view in (lambda t: t, lambda t: t.T):
        memory = start.copy()
        x = view(tb.asarray(memory, tb.Quant(scale, axis=0)))
        tb.reorder(x, out=tb.asarray(memory, tb.Quant(0.5)), backend=backend)
        assert (memory == view(start * scale[:, None] * 2)).all()


def test_finding_scales_over_the_input(backend):
    x = F32(np.arange(-127, 1) * 2)
    t = tb.quantize(x, "s8", out=x.view(np.int8)[384:], backend=backend)
    assert (t.quant.scale, np.asarray(t).tolist()) == (2, list(range(-127, 1)))


def test_plans_and_repeated_calls_use_the_scales_of_each_input(backend):
    stored = np.arange(64, dtype=np.int8)
    a, b = (tb.asarray(stored, tb.Quant(scale)) for scale in (2, 3))
    p = tb.plan(tb.dequantize, a, backend=backend)
    for t in (a, a, b, b, a):
        assert (np.asarray(p.run(t)) == stored * t.quant.scale).all()
        tb.dequantize(t, out=p.out, backend=backend)
        assert (np.asarray(p.out) == stored * t.quant.scale).all()
    moving = tb.plan(tb.reorder, a, backend=backend)
    assert moving.run().quant == a.quant
    assert (np.asarray(moving.run(b)) == np.rint(stored * 1.5)).all()  # out decides


def test_a_plan_that_quantizes(backend):
    x = np.zeros(64, F32)
    p = tb.plan(tb.quantize, x, "s8", quant=tb.Quant(0.5), backend=backend)
    x[:] = np.arange(64)
    assert np.asarray(p.run()).tolist() == list(range(0, 128, 2))
    assert p.out.quant == tb.Quant(0.5)


def test_scales_stay_on_the_device(opencl):
    x = np.random.default_rng(0).normal(size=(4, 8)).astype(F32)

    def work(x, **how):
        t = tb.quantize(x, "u8", axis=0, **how)
        return tb.concat([t, t[1:3]], **how).T

    t, expected = work(tb.asarray(x).to(opencl)), work(x, backend="reference")
    assert t.device == opencl
    assert_carries(t.to("cpu"), [expected, *public_tables(expected)])


def test_equal_scales_are_seen_to_be_equal_on_the_device(opencl):
    a, b = (tb.asarray(np.int8([n]), tb.Quant(0.3)).to(opencl) for n in (1, 2))
    joined = tb.concat([a, b])
    assert (np.asarray(joined).tolist(), joined.quant) == ([1, 2], tb.Quant(0.3))
    assert np.asarray(tb.reorder(a, quant=tb.Quant(0.3), out=b)).tolist() == [1]


def test_quantize_labels_an_out_without_a_quant():
    x, out = F32([1, 127]), tb.empty(tb.Layout((2,)), "s8")
    for quant, expected in [(None, [1, 127]), (tb.Quant(0.5), [2, 127])]:
        t = tb.quantize(x, "s8", quant=quant, out=out, backend="reference")
        assert (out.data.tolist(), out.quant) == (expected, None)
        assert t.quant.scale == 1 / expected[0]
