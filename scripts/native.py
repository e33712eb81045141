"""Install what pip cannot: an OpenCL driver for the CPU (PoCL), the real oneDNN, the
OpenCL simulator Oclgrind and a browser for the tests, and CLBlast for the benchmarks.

    python scripts/native.py opencl onednn oclgrind chromium clblast

Each is skipped if it already works. One that cannot be had is reported with what to
install, and that is an error only in CI: the rest of the project works without it.
"""

import argparse
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable
from ctypes.util import find_library
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CACHE = ROOT / ".cache"
IS_X86 = platform.machine() in ("x86_64", "AMD64")
BROWSERS = (
    "chromium",
    "google-chrome",
    "google-chrome-stable",
    "chromium-browser",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)

# A listed device may be unable to compile, and some drivers find that out by ending
# the process at the first launch. So a child runs a kernel.
OPENCL_PROBE = """
import pyopencl as cl
for device in (d for p in cl.get_platforms() for d in p.get_devices()):
    try:
        context = cl.Context([device])
        program = cl.Program(context, "kernel void probe(void) {}").build()
        program.probe(cl.CommandQueue(context), (1,), None).wait()
    except cl.Error:
        continue
    raise SystemExit(0)
raise SystemExit(1)
"""
ONEDNN_PROBE = "from perf import onednn; raise SystemExit(not onednn.available())"

NO_OPENCL = """\
No OpenCL device compiles here, so the OpenCL back end is left out. To get one, either
  - put micromamba, mamba or conda on the PATH (no root needed), or
  - install a driver, such as `sudo apt-get install pocl-opencl-icd`,
and run make again."""
NO_ONEDNN = """\
oneDNN is not installed, so tests against it are skipped and `make perf` races NumPy.
To get it, put micromamba, mamba or conda on the PATH and run make again, or set
TILEBOOK_ONEDNN to the libdnnl of an OpenMP build of oneDNN 3."""
NO_OCLGRIND = """\
Oclgrind is not installed, so the OpenCL kernels are not checked for races. To get it,
put micromamba, mamba or conda on the PATH and run make again, or run
`sudo apt-get install oclgrind`."""
NO_CHROMIUM = """\
No Chromium or Chrome is on the PATH, so the tests in a browser are skipped. Install
one, as with `sudo apt-get install chromium`, or set TILEBOOK_BROWSER to its program."""
NO_CLBLAST = """\
CLBlast is not installed, so OpenCL's GEMM has no rival. To get it, put micromamba,
mamba or conda on the PATH and run make again, or run
`sudo apt-get install libclblast1`."""


def works(probe: str, *launcher: str) -> bool:
    command = [*launcher, sys.executable, "-c", probe]
    return subprocess.run(command, cwd=ROOT, capture_output=True).returncode == 0


def run(*command: str) -> bool:
    """Run an installer, whose output matters only if it fails."""
    print(" ".join(command), flush=True)
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        print((result.stdout + result.stderr)[-2000:], file=sys.stderr)
    return result.returncode == 0


def from_conda_forge(package: str, prefix: Path) -> bool:
    tools = filter(shutil.which, ("micromamba", "mamba", "conda"))
    if (tool := next(tools, None)) is None:
        return False
    shutil.rmtree(prefix, ignore_errors=True)  # what is there does not work
    channel = "--override-channels", "--channel", "conda-forge"
    return run(tool, "create", "--yes", "--prefix", str(prefix), *channel, package)


def from_apt(package: str) -> bool:
    """Only as root: a build should not ask for a password."""
    return (
        shutil.which("apt-get") is not None
        and os.geteuid() == 0
        and run("apt-get", "update")
        and run("apt-get", "install", "--yes", "--no-install-recommends", package)
    )


def register_drivers(prefix: Path) -> bool:
    """PyOpenCL's wheels look for drivers in their own `.libs` folder, as well."""
    spec = find_spec("pyopencl")
    drivers = list(prefix.glob("etc/OpenCL/vendors/*.icd"))
    if not (drivers and spec and spec.origin):
        return False
    folder = Path(spec.origin).with_name(".libs")
    folder.mkdir(exist_ok=True)
    for driver in drivers:
        shutil.copy(driver, folder)
    return True


def opencl() -> bool:
    prefix = CACHE / "pocl"
    attempts: tuple[Callable[[], bool], ...] = (
        lambda: True,  # the machine's own driver
        lambda: register_drivers(prefix),  # an earlier download, in a new environment
        lambda: from_conda_forge("pocl-cpu", prefix) and register_drivers(prefix),
        lambda: from_apt("pocl-opencl-icd"),
    )
    return any(attempt() and works(OPENCL_PROBE) for attempt in attempts)


def onednn() -> bool:
    if works(ONEDNN_PROBE):
        return True
    # The OpenMP build: its thread count can be set, and its calls are synchronous.
    installed = from_conda_forge("onednn>=3.13,<4[build=omp_*]", CACHE / "onednn")
    return installed and works(ONEDNN_PROBE)


def oclgrind() -> bool:
    prefix = CACHE / "oclgrind"

    def simulates() -> bool:
        path = os.pathsep.join([os.environ.get("PATH", ""), str(prefix / "bin")])
        found = shutil.which("oclgrind", path=path)
        return found is not None and works(OPENCL_PROBE, found)

    return (
        simulates()
        or (from_apt("oclgrind") and simulates())
        or (from_conda_forge("oclgrind", prefix) and simulates())
    )


def find_browser() -> str | None:
    chosen = os.environ.get("TILEBOOK_BROWSER")
    return next(filter(None, map(shutil.which, [chosen] if chosen else BROWSERS)), None)


def chromium() -> bool:
    return bool(find_browser() or (from_apt("chromium") and find_browser()))


def clblast() -> bool:
    prefix = CACHE / "clblast"
    return (
        bool(find_library("clblast") or any(prefix.glob("lib/libclblast.*")))
        or from_conda_forge("clblast", prefix)
        or from_apt("libclblast1")
    )


def main() -> int:
    parts = {
        "opencl": (opencl, NO_OPENCL, True),
        "onednn": (onednn, NO_ONEDNN, IS_X86),  # conda-forge's is for x86
        "oclgrind": (oclgrind, NO_OCLGRIND, IS_X86 and sys.platform == "linux"),
        "chromium": (chromium, NO_CHROMIUM, True),
        "clblast": (clblast, NO_CLBLAST, False),
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="+", choices=parts)
    status = 0
    for name in parser.parse_args().names:
        install, advice, needed_in_ci = parts[name]
        if not install():
            print(advice, file=sys.stderr)
            status |= needed_in_ci and os.environ.get("CI") == "true"
    return status


if __name__ == "__main__":
    sys.exit(main())
