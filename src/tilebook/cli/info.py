"""Show the versions, threads, back ends and devices on this machine."""

import argparse
import platform
from importlib import metadata

import tilebook as tb
from tilebook.backends import opencl
from tilebook.dispatch import describe_backends

_PACKAGES = ("tilebook", "numpy", "numba", "ml_dtypes", "pyopencl", "matplotlib")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Set TILEBOOK_NUM_THREADS to choose the number of threads, PYOPENCL_CTX the "
        "OpenCL device, and TILEBOOK_OPENCL_SHAPE (cpu or gpu) its kernels' shape."
    )


def run(args: argparse.Namespace) -> str:
    python = f"{platform.python_version()} on {platform.system()} {platform.machine()}"
    lines = ["Versions", *_entry("python", [python])]
    for package in _PACKAGES:
        lines += _entry(package, [_version(package)])
    lines += ["", f"{'Threads':14}{tb.get_num_threads()}", "", "Back ends"]
    for name, facts in describe_backends().items():
        lines += _entry(name, facts)
    if devices := opencl.inventory():
        lines += ["", "OpenCL devices, by the value of PYOPENCL_CTX that selects each"]
        lines += [f"  {line}" for line in devices]
    return "\n".join(lines)


def _entry(name: str, facts: list[str]) -> list[str]:
    lines = "\n".join(facts).split("\n")
    return [f"  {'' if n else name:11} {line}".rstrip() for n, line in enumerate(lines)]


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"
