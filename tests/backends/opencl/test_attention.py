"""Attention in guarded memory on the device, and under Oclgrind."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilebook as tb
from tests.attention import TINY, DrawnCall, normal
from tests.reductions import assert_admitted
from tilebook.testing import bounds

pytest.importorskip("pyopencl")

from tests.backends.opencl.guarded import on_device
from tests.backends.opencl.simulation import affordable

pytestmark = [pytest.mark.usefixtures("opencl"), pytest.mark.oclgrind]


@pytest.mark.parametrize("shape", ["gpu"], indirect=True)
@affordable
@given(data=st.data())
def test_any_strides(shape, data):
    call = DrawnCall(data, ("f32",) * 4, "bool", TINY)
    with on_device(call.out, *call.inputs) as tensors:
        call.run(*tensors)
    call.check()


def test_scales_and_a_result_that_several_work_items_share():
    q = normal((2, 2, 17))
    k, v = (
        tb.quantize(normal((1, 5, n), n), "s8", block=(1, 1, 16), backend="reference")
        for n in (17, 131)
    )
    y = tb.attention(q, k, v, causal=True, backend="opencl")
    assert_admitted(bounds.attention(q, k, v, causal=True), y)
