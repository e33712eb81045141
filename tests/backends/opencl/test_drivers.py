"""What OpenCL allows a driver, or a driver is known to do, though PoCL does not."""

import numpy as np
import pytest

import tilebook_reference as ref
from tests.api.test_eltwise import PARAMETERS, sample, within
from tilebook.core.eltwise import ALGORITHMS

pytest.importorskip("pyopencl")

import pyopencl as cl

from tilebook.backends.opencl import buffer, program
from tilebook.backends.opencl.device import queue
from tilebook.core.storage import HostBuffer

pytestmark = pytest.mark.usefixtures("opencl")

# The errors that OpenCL 1.2 allows, in ulp. PoCL's own are within 1.
ALLOWED = {"exp": 3, "expm1": 3, "log": 3, "log1p": 2, "tanh": 5, "pow": 16, "erfc": 16}
BOUNDED = [name for name, x in ALGORITHMS.items() if x.bound]


@pytest.fixture(scope="module", params=[-1, 1])
def sloppy(request):
    """The algorithms, on a device whose functions err as far as they may, one way."""
    lines = [
        program.types("float", uses_f64=False),
        "float off(float x, int ulp) {",
        "    float wrong = as_float(as_int(x) + ulp);",
        "    return isnormal(x) && isnormal(wrong) ? wrong : x;",
        "}",
    ]
    for name, ulp in ALLOWED.items():
        names = "x, y" if name == "pow" else "x"
        typed = ", ".join(f"float {x}" for x in names.split(", "))
        wrong = f"off({name}({names}), {request.param * (ulp - 1)})"
        lines += f"float sloppy_{name}({typed}) {{ return {wrong}; }}", f"#undef {name}"
        lines.append(f"#define {name} sloppy_{name}")
    lines += program.read("elementary"), program.read("eltwise")
    lines += [
        "kernel void apply(global float *v, int which, float alpha, float beta) {",
        "    v += get_global_id(0);",
        *(
            f"    if (which == {k}) *v = eltwise_{name}(*v, alpha, beta);"
            for k, name in enumerate(BOUNDED)
        ),
        "}",
    ]
    return program.kernel_in("\n".join(lines), "apply").kernel


@pytest.mark.parametrize("name", BOUNDED)
def test_a_bound_holds_on_the_least_accurate_device(sloppy, name):
    alpha, beta = PARAMETERS.get(name, [(0, 0)])[0]
    v = sample(alpha)
    v = np.resize(v, -(-v.size // 64) * 64)
    values = buffer.DeviceBuffer.upload(HostBuffer(v, v.ctypes.data, v.nbytes, True))
    numbers = np.int32(BOUNDED.index(name)), np.float32(alpha), np.float32(beta)
    sloppy(queue(), v.shape, (64,), values.space, *numbers)
    result = np.asarray(values.to_host()).view(np.float32)
    truth = ref.eltwise_float64(name, v, alpha, beta)
    with np.errstate(over="ignore"):
        good = within(ALGORITHMS[name].bound, result, truth, alpha)
    assert good.all(), v[~good][:5]


def test_a_large_buffer_is_cleared_in_parts(monkeypatch):
    sizes, fill = [], cl.enqueue_fill_buffer

    def counted(*arguments):
        sizes.append(arguments[-1])
        fill(*arguments)

    monkeypatch.setattr(buffer, "MAX_FILL", 4)
    monkeypatch.setattr(cl, "enqueue_fill_buffer", counted)
    ones = np.ones(12, np.uint8)
    whole = buffer.DeviceBuffer.upload(HostBuffer(ones, ones.ctypes.data, 12, True))
    whole.part(1, 10).clear()
    assert np.asarray(whole.to_host()).tolist() == [1, *[0] * 10, 1]
    assert sizes == [4, 4, 2]
