"""The tests marked `oclgrind`, in a simulator that sees what a CPU forgives: races,
accesses out of bounds or unaligned, and barriers that only some work-items reach."""

import os
import platform
import re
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


def test_only_broken_kernels_are_reported(simulate):
    """One run for all, since starting it takes as long as several tests."""
    files = *sorted(HERE.glob("test_*.py")), HERE / "broken_kernels.py"
    result = simulate("-rfEs", "-m", "oclgrind", *files)
    said = result.stdout[-8000:] + result.stderr[-2000:]
    flagged = re.findall(
        r"^(?:ERROR|FAILED|SKIPPED) (.*?)(?: - .*)?$", result.stdout, re.M
    )
    assert flagged == [
        f"tests/backends/opencl/broken_kernels.py::test_a_transpose[{fault}-gpu]"
        for fault in ("no barrier", "no edge", "half a byte each")
    ], said
    for report in ("data race at local", "Invalid read", "data race at global"):
        assert report in result.stdout
    assert int(re.search(r"(\d+) passed", result.stdout)[1]) > 40
