"""The kernels on device tensors, where no staging can hide a stray write."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilebook as tb
import tilebook_reference as ref
from tests.cases import concats, reorders, shuffles
from tests.support import Memory, assert_same_bits, filled, random_values, spec
from tilebook import dispatch
from tilebook.api.tensor import bind
from tilebook.core.spec import Spec
from tilebook.core.storage import HostBuffer
from tilebook.lowering import Declined
from tilebook.problems.concat import describe as describe_concat
from tilebook.problems.reorder import Reorder
from tilebook.problems.shuffle import Shuffle

pytest.importorskip("pyopencl")

from tests.backends.opencl.guarded import on_device
from tests.backends.opencl.simulation import affordable, assume_affordable
from tilebook.backends.opencl import (
    allocate,
    concat,
    launch,
    program,
    reorder,
    shuffle,
    upload,
)

pytestmark = pytest.mark.usefixtures("opencl")


def check_each_implementation(module, problem, xs, y, expected):
    """Also those that the dispatcher would not reach. Guards travel to the device."""
    assume_affordable(y.span)
    blank, ran = y.raw.copy(), []
    for name, build in module.IMPLEMENTATIONS:
        try:
            kernel = build(problem)
        except Declined:
            continue
        y.raw[:] = blank
        with on_device(y, *xs) as tensors:
            kernel([tensor._buffer for tensor in tensors], ())
        y.assert_holds(expected)
        ran.append(name)
    assert ran[-1] == "general"


@pytest.mark.oclgrind
@pytest.mark.parametrize("dtype", ["f32", "s4", "S3"])
@affordable
@given(data=st.data())
def test_reorder(dtype, shape, data):
    case = data.draw(reorders(dtype, dtype))
    (x, values), y = filled(case.src), Memory(case.dst)
    check_each_implementation(reorder, Reorder((spec(x),), spec(y)), [x], y, values)


@pytest.mark.oclgrind
@pytest.mark.parametrize("dtype", ["f32", "s4"])
@affordable
@given(data=st.data())
def test_concat(dtype, shape, data):
    case = data.draw(concats([dtype], dtype))
    xs, values = zip(*(filled(s, i) for i, s in enumerate(case.srcs)), strict=True)
    y = Memory(case.dst)
    problem = describe_concat((*map(spec, xs),), spec(y), case.axis, None, None)
    check_each_implementation(concat, problem, xs, y, ref.concat(values, case.axis))


@pytest.mark.oclgrind
@affordable
@given(case=shuffles("f32"))
def test_shuffle(shape, case):
    (x, values), y = filled(case.src), Memory(case.dst)
    problem = Shuffle((spec(x),), spec(y), case.axis, case.groups)
    expected = ref.shuffle(values, case.groups, case.axis)
    check_each_implementation(shuffle, problem, [x], y, expected)


def test_several_enqueues(monkeypatch, shape):
    monkeypatch.setattr(launch, "MAX_ITEMS", launch.GROUP_SIZE)
    values = random_values((400, 29), "f32")
    x, layout = tb.asarray(values).to("opencl"), tb.Layout(values.shape, "aB16b")
    problem = Reorder((x._kind.spec,), Spec(layout, x.dtype))
    for _, build in reorder.IMPLEMENTATIONS:
        y = upload(HostBuffer.of(np.full(layout.span, np.nan, np.float32)))
        build(problem)([y, x._buffer], ())
        buffer = np.asarray(y.to_host()).view(np.float32)
        assert_same_bits(buffer, ref.block(values, (0, 1), [(1, 16)]))


def test_offsets_that_overflow_an_int():
    """https://github.com/pytorch/pytorch/issues/71736"""
    # Four-bit elements get past 2**31 in the least memory; a CPU commits none of it.
    values = np.arange(12).reshape(3, 4).astype("uint4")
    x = tb.asarray(values).to("opencl")
    layout = tb.Layout.from_strides((3, 4), (2**30 + 2, 1))
    far, near = Spec(layout, x.dtype), x._kind.spec
    for _, build in reorder.IMPLEMENTATIONS:
        there, back = allocate(far.nbytes), allocate(near.nbytes)
        build(Reorder((near,), far))([there, x._buffer], ())
        build(Reorder((far,), near))([back, there], ())
        last_row = there.part(far.nbytes - 2, 2).to_host()
        assert np.asarray(last_row).tolist() == [0x98, 0xBA]
        assert_same_bits(bind(near, back), values)


def test_results_stay_on_the_device():
    values = random_values((2, 6, 5), "f32")
    x = tb.asarray(values).to("opencl")
    y = tb.shuffle(tb.concat([tb.reorder(x, "aBc4b"), x[:, ::-1]], 1), groups=4)
    assert (y.device, y.to("cpu").device, x.to("opencl")) == ("opencl", "cpu", x)
    expected = ref.shuffle(ref.concat([values, values[:, ::-1]], 1), 4)
    assert_same_bits(y.to("cpu"), expected)


def test_a_view_on_the_device_as_out_over_its_input():
    values = random_values((9, 50), "f32")
    x = tb.asarray(values).to("opencl")
    tb.reorder(x[:-1], out=x[1:])
    assert_same_bits(x, values[[0, *range(8)]])


def test_the_spare_half_of_a_last_byte_is_zero():
    x = tb.asarray(np.float32([1, 2, 8])).to("opencl")
    dirt = tb.asarray(np.full(2, 0xFF, np.uint8)).to("opencl")
    for _ in range(20):
        tb.reorder(dirt)  # leave it in the pool, to be reused
        assert tb.reorder(x, dtype="u4").to("cpu").data.tolist() == [0x21, 0x08]


def test_interleaved_four_bit_strides():
    buffer = np.full(4, 0xFF, np.uint8)
    y = tb.from_buffer(buffer, tb.Layout.from_strides((3, 2), (2, 3)), "u4")
    tb.reorder(np.float32([[1, 2], [3, 4], [5, 6]]), out=y, backend="opencl")
    assert buffer.tolist() == [0xF1, 0x23, 0x45, 0x6F]


def test_tensors_must_be_on_one_device():
    host = np.zeros(3, np.float32)
    x = tb.asarray(host + 1).to("opencl")
    with pytest.raises(ValueError, match=r"\.to\("):
        tb.reorder(x, out=host)
    with pytest.raises(ValueError, match=r"\.to\("):
        tb.reorder(x, backend="numba")
    assert not host.any()


def test_shapes_are_not_compiled_in():
    tb.reorder(np.ones(3, np.float32), backend="opencl")
    before = program.compiled.cache_info().misses
    xs = [np.ones((2, n), np.float32) for n in range(1, 40)]
    assert tb.concat(xs, 1, layout="Ba4b", backend="opencl").shape == (2, 780)
    assert program.compiled.cache_info().misses == before


def test_without_f64_it_is_moved_but_not_converted(monkeypatch):
    monkeypatch.setattr(program, "has_f64", lambda device: False)
    program.compiled.cache_clear()
    dispatch.forget()
    x = np.arange(7919, dtype=np.float64)
    assert_same_bits(tb.reorder(x, backend="opencl"), x)
    with pytest.raises(RuntimeError, match="no f64"):
        tb.reorder(x, dtype="f32", backend="opencl")


def test_more_arguments_than_a_gpu_takes(monkeypatch):
    monkeypatch.setattr(program, "is_cpu", lambda device: False)
    if program.queue().device.max_parameter_size > 1024:
        pytest.skip("this device takes any chain")
    rhs = tb.asarray(np.ones(3, "i1"), tb.Quant(0.5, 1))
    with pytest.raises(RuntimeError, match=r"bytes of arguments.*1024.*split post_ops"):
        tb.reorder(rhs, post_ops=[tb.Binary("add", rhs)] * 30, backend="opencl")


def test_a_buffer_that_the_device_cannot_hold():
    with pytest.raises(MemoryError, match=str(2**55)):
        allocate(2**55)
