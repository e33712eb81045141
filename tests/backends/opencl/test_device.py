"""The choice of a device, and what is said when there is none."""

import re
import subprocess
import sys
from types import SimpleNamespace

import pytest

cl = pytest.importorskip("pyopencl")

from tilebook.backends.opencl import device  # noqa: E402

GPU, CPU = cl.device_type.GPU, cl.device_type.CPU


def fake(name, type, compiles=True, **facts):
    platform = SimpleNamespace(name="Fake", version="OpenCL 1.2")
    usual = {"platform": platform, "version": "OpenCL 1.2", "endian_little": True}
    usual |= {"single_fp_config": 0xFF, "extensions": "cl_khr_fp64"}
    usual |= {"max_compute_units": 4, "driver_version": "1.0"}
    return SimpleNamespace(name=name, type=type, compiles=compiles, **usual | facts)


@pytest.fixture
def install(monkeypatch):
    """Replace the machine's devices."""

    def program(context, source):
        if not context[0].compiles:
            raise cl.Error("no compiler")
        return SimpleNamespace(build=lambda options: None)

    def install(*devices):
        platform = SimpleNamespace(name="Fake", get_devices=lambda: devices)
        monkeypatch.setattr(cl, "get_platforms", lambda: [platform])

    monkeypatch.delenv("PYOPENCL_CTX", raising=False)
    monkeypatch.setattr(cl, "Context", list)
    monkeypatch.setattr(cl, "Program", program)
    return install


def test_a_gpu_then_a_cpu_then_the_simulator(install):
    devices = [fake("Oclgrind", GPU | CPU), fake("cpu", CPU), fake("gpu", GPU)]
    while devices:
        install(*devices)
        assert device.choose() is devices.pop()


def test_a_device_that_cannot_compile_is_passed_over(install):
    install(fake("broken", GPU, compiles=False), fake("working", CPU))
    assert device.choose().name == "working"


def test_no_working_device_names_each_fault_and_a_driver(install):
    old = SimpleNamespace(version="OpenCL 3.0 PoCL 3.0")
    install(
        fake("broken", GPU, compiles=False),
        fake("recent", CPU, platform=old, version="pthread-x86_64-generic"),
    )
    with pytest.raises(RuntimeError, match=r"broken cannot.*recent is newer.*pocl"):
        device.choose()
    install()
    with pytest.raises(RuntimeError, match="none is installed"):
        device.choose()


def test_pyopencl_ctx_decides(install, monkeypatch):
    install(fake("gpu", GPU), fake("cpu", CPU))
    monkeypatch.setenv("PYOPENCL_CTX", "0:1")
    assert device.choose().name == "cpu"
    monkeypatch.setenv("PYOPENCL_CTX", "0:no such device")
    with pytest.raises(RuntimeError, match="PYOPENCL_CTX"):
        device.choose()


def test_the_description_names_what_the_device_lacks():
    small = fake("small", GPU, single_fp_config=0, extensions="")
    full = fake("full", GPU)
    for lack in ("subnormals", "division", "f64"):
        assert lack in "\n".join(device.describe(small))
        assert lack not in "\n".join(device.describe(full))


def test_the_inventory_names_every_device_and_its_fault(install, monkeypatch):
    install(
        fake("working", CPU),
        fake("broken", GPU, compiles=False),
        fake("embedded", GPU, single_fp_config=cl.device_fp_config.ROUND_TO_ZERO),
    )
    text = " ".join(device.inventory())
    entries = dict(re.findall(r"(\d:\d) +(.*?)(?= \d:\d|$)", text))
    assert "unusable" not in entries["0:0"]
    assert re.match("broken.*unusable: it cannot compile", entries["0:1"])
    assert re.match("embedded.*unusable: it does not round", entries["0:2"])
    monkeypatch.setenv("PYOPENCL_CTX", "0:1")
    with pytest.raises(RuntimeError, match="broken cannot compile"):
        device.choose()
    install()
    assert "no device" in device.inventory()[0]


def test_the_shape_goes_by_the_type_unless_it_is_forced(monkeypatch):
    monkeypatch.delenv("TILEBOOK_OPENCL_SHAPE", raising=False)
    for type, shape in [
        (GPU, "gpu"),
        (cl.device_type.ACCELERATOR, "gpu"),
        (CPU, "cpu"),
    ]:
        queue = SimpleNamespace(device=fake("any", type))
        monkeypatch.setattr(device, "queue", lambda queue=queue: queue)
        assert device.kernel_shape() == shape
    monkeypatch.setenv("TILEBOOK_OPENCL_SHAPE", "GPU")
    assert device.kernel_shape() == "gpu"
    monkeypatch.setenv("TILEBOOK_OPENCL_SHAPE", "fpga")
    with pytest.raises(RuntimeError, match=r"TILEBOOK_OPENCL_SHAPE='fpga'.*'cpu'"):
        device.kernel_shape()


def test_a_missing_pyopencl_is_named_with_its_install_command():
    code = """if True:
        import sys; sys.modules["pyopencl"] = None
        import tilebook as tb
        try: tb.asarray(1.0).to("opencl")
        except RuntimeError as error: print(error)"""
    said = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "pip install" in said
    assert "[opencl]" in said
