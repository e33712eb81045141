"""Both shapes of kernel, and the run under Oclgrind.

To have a test in this folder run under Oclgrind too, mark it `pytest.mark.oclgrind`.
Keep its tensors small, and for a property test use what simulation.py offers.
"""

from pathlib import Path

import pytest

from tests.backends.opencl.simulation import REPORTS
from tests.support import THOROUGH
from tilebook.api import call


def pytest_configure(config):
    config.addinivalue_line("markers", "oclgrind: runs again under Oclgrind's checks")


# Outside a class, this scope is one test. Hypothesis objects to the scope "function".
@pytest.fixture(scope="class", params=["cpu", "gpu"])
def shape(request, opencl):
    """Forces each shape of kernel in turn."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TILEBOOK_OPENCL_SHAPE", request.param)
        if REPORTS or THOROUGH:  # small tensors too, at a program for each tile
            patch.setattr("tilebook.backends.opencl.nest.moves.MIN_TILED", 1)
        call.forget_plans()
        yield request.param
    call.forget_plans()


@pytest.fixture(scope="class")
def small_shares(shape):
    """So that the reduction of a small tensor takes vectors, pieces and slices."""
    limits = {"RUNNING": 3, "STREAMS": 2, "CPU_SLICE": 100, "GPU_SLICE": 100}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tilebook.backends.opencl.nest.moves.MIN_TILED", 1)
        for name, value in limits.items():
            patch.setattr(f"tilebook.backends.opencl.reduction.shares.{name}", value)
        yield


@pytest.fixture(scope="class", autouse=True)
def no_report():
    """Under Oclgrind, fails the test during which anything is reported."""
    if not REPORTS:
        yield
        return
    import pyopencl as cl

    from tilebook.backends.opencl import buffer, device

    def exact(size):  # the pool rounds sizes up, which would hide a small overrun
        return cl.Buffer(device.queue().context, cl.mem_flags.READ_WRITE, size)

    assert "Oclgrind" in device.queue().device.name
    before = len(Path(REPORTS).read_text())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(buffer, "_space", exact)
        yield
    device.queue().finish()
    if reports := Path(REPORTS).read_text()[before:]:
        pytest.fail(f"Oclgrind reports:\n{reports[:3000]}", pytrace=False)
