"""The tests marked `oclgrind`, in a simulator that sees what a CPU forgives: races,
accesses out of bounds or unaligned, and barriers that only some work-items reach."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import IN_CI

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
# The least that OpenCL 1.2 promises of local memory, and a modest GPU's work-groups.
LIMITS = "--local-mem-size", "32768", "--max-wgsize", "64"
CHECKS = "--data-races", "--uniform-writes"


@pytest.fixture
def simulate(opencl, tmp_path):
    """A function that runs pytest under Oclgrind."""
    path = os.pathsep.join([os.environ["PATH"], str(ROOT / ".cache/oclgrind/bin")])
    if not (oclgrind := shutil.which("oclgrind", path=path)):
        needed = IN_CI and (sys.platform, platform.machine()) == ("linux", "x86_64")
        (pytest.fail if needed else pytest.skip)(
            "Oclgrind is not installed: make setup"
        )

    def run(*arguments):
        command = [oclgrind, *LIMITS, *CHECKS, "--log", tmp_path / "reports"]
        command += sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"
        env = {k: v for k, v in os.environ.items() if k != "PYOPENCL_CTX"}
        env["PYOPENCL_NO_CACHE"] = "1"
        return subprocess.run(
            [*command, *arguments], cwd=ROOT, env=env, capture_output=True, text=True
        )

    return run


def test_nothing_is_reported(simulate):
    result = simulate("-x", "-m", "oclgrind", HERE)
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr[-2000:]
    assert "skipped" not in result.stdout


def test_broken_kernels_are_reported(simulate):
    result = simulate(HERE / "broken_kernels.py")
    assert "4 passed, 3 errors" in result.stdout, result.stdout[-6000:]
    for report in ("data race at local", "Invalid read", "data race at global"):
        assert report in result.stdout
