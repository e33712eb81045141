"""What the tests need from the machine: back ends, a browser, golden data, and time.

Environment variables:

- `CI=true` turns a missing OpenCL device or browser, or a missing oneDNN on x86, into
  a failure.
- `TILEBOOK_BROWSER` names Chromium or Chrome, if it is not on the PATH.
- `TILEBOOK_GOLDEN` names the folder of golden data that oneDNN produced. The default is
  `shared/data` beside the checkout; without it those tests are skipped.
- `TILEBOOK_TESTS=thorough` draws many more examples, and new ones on every run, and
  compiles every pair of types.
"""

from perf import onednn as _onednn  # before NumPy, to get its own C++ runtime

# isort: split
import json
import os
import platform
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from scripts.native import NO_CHROMIUM, find_browser
from tests.support import IN_CI, THOROUGH
from tilebook import dispatch, get_num_threads, set_num_threads
from tilebook.core.extras import UnavailableError

GOLDEN = Path(
    os.environ.get("TILEBOOK_GOLDEN") or Path(__file__).parents[2] / "shared" / "data"
)

# Any example may compile a kernel, so none has a deadline.
settings.register_profile(
    "tilebook",
    max_examples=1000 if THOROUGH else 30,
    derandomize=not THOROUGH,
    deadline=None,
    database=None,
    print_blob=True,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("tilebook")


def _require(name):
    try:
        dispatch.load(name)
    except UnavailableError as error:
        (pytest.skip if name == "opencl" and not IN_CI else pytest.fail)(str(error))
    return name


@pytest.fixture(scope="session", params=["reference", "numba", "opencl"])
def backend(request):
    """The name of each back end in turn."""
    return _require(request.param)


@pytest.fixture(scope="session", params=["numba", "opencl"])
def fast_backend(request):
    """The name of each back end that has kernels of its own."""
    return _require(request.param)


@pytest.fixture(scope="session")
def opencl():
    """For tests that need an OpenCL device."""
    return _require("opencl")


@pytest.fixture(scope="session")
def onednn():
    """The binding to the real oneDNN, which is built for x86 only."""
    if not _onednn.available():
        needed = IN_CI and platform.machine() in ("x86_64", "AMD64")
        (pytest.fail if needed else pytest.skip)("oneDNN is not installed: make setup")
    return _onednn


@pytest.fixture(scope="module")
def browser():
    """A Playwright browser that makes no requests of its own.

    It lasts for one module, not the session: while it is open its event loop counts as
    running, and `asyncio.run`, which notebooks and Dask call, refuses to start.
    """
    if (program := find_browser()) is None:
        (pytest.fail if IN_CI else pytest.skip)(NO_CHROMIUM)
    from playwright.sync_api import sync_playwright

    # Playwright turns off background networking, updates and sync. With these, no name
    # is looked up either.
    flags = [
        "--disable-gpu",
        "--disable-quic",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture(scope="session")
def golden():
    """A function that reads a file of golden data; a `.jsonl` file gives a list."""

    def read(name):
        path = GOLDEN / name
        if not path.exists():
            pytest.skip(f"no golden data at {path}; set TILEBOOK_GOLDEN")
        text = path.read_text(encoding="utf-8")
        if path.suffix == ".jsonl":
            return [json.loads(line) for line in text.splitlines()]
        return json.loads(text)

    return read


@pytest.fixture
def restored_threads():
    """For a test that sets the number of threads."""
    before = get_num_threads()
    yield
    set_num_threads(before)
