"""What a results file says about where it was recorded. Never a host name or a path."""

import platform
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path


def cpu() -> str:
    """The processor's name, as far as the system tells it."""
    if sys.platform == "darwin":
        command = ["sysctl", "-n", "machdep.cpu.brand_string"]
        return subprocess.check_output(command, text=True).strip()
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    if name := re.search(r"^model name\s*: (.+)", text, re.MULTILINE):
        return " ".join(re.sub(r"\((R|TM)\)", "", name[1]).split())
    # Arm has no name there, only a part number.
    part = re.search(r"^CPU part\s*: (.+)", text, re.MULTILINE)
    return platform.machine() + (f" part {part[1]}" if part else "")


def versions() -> dict[str, str]:
    packages = "tilebook", "numpy", "numba", "llvmlite", "ml_dtypes"
    return {"python": platform.python_version(), **{p: version(p) for p in packages}}


def file_name(cpu: str, isa: str, cores: int) -> str:
    """
    >>> file_name("Xeon Gold 6338 CPU @ 2.00GHz", "avx512", 8)
    'xeon-gold-6338-cpu-2-00ghz-avx512-8-cores.json'
    """
    return re.sub(r"\W+", "-", f"{cpu} {isa} {cores} cores".lower()) + ".json"
