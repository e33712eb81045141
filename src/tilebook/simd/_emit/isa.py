"""What the CPU can do, by its feature flags: a hypervisor may give the wrong name."""

import ctypes
import platform
import sys

from llvmlite import binding
from numba.core import codegen, config

X86 = binding.get_process_triple().startswith("x86_64")
ARM = binding.get_process_triple().startswith(("aarch64", "arm64"))
_AT_HWCAP, _HWCAP_ASIMDDP = 16, 1 << 20  # from Linux's headers


def arm_features(system: str, cpu: str) -> set[str]:
    """What LLVM's list of an Arm host's features leaves out. It can still emit the dot
    instruction, as long as it knows the CPU by name."""
    if system == "linux":
        has_dot = ctypes.CDLL(None).getauxval(_AT_HWCAP) & _HWCAP_ASIMDDP
    else:
        has_dot = system == "darwin"  # all of Apple's have it
    return {"neon", "dotprod"} if has_dot and cpu != "generic" else {"neon"}


def _features() -> frozenset[str]:
    chosen = config.CPU_FEATURES
    flags = codegen.get_host_cpu_features() if chosen is None else chosen
    found = {flag[1:] for flag in flags.split(",") if flag.startswith("+")}
    if ARM and chosen is None and config.CPU_NAME is None:
        found |= arm_features(sys.platform, binding.get_host_cpu_name())
    return frozenset(found)


FEATURES = _features()
# Without these instructions LLVM calls helper functions that a JIT does not have.
HALF_FLOATS = ARM or {"f16c", "avx"} <= FEATURES

_LEVELS = {"avx512bw": "avx512", "avx2": "avx2", "avx": "avx", "sse4.1": "sse4.1"}
NAME = next(
    (name for flag, name in _LEVELS.items() if flag in FEATURES),
    "neon" if ARM else "sse2" if X86 else platform.machine(),
)

# Lanes of 32 bits in a register, and the number of such registers.
LANES = 16 if NAME == "avx512" else 8 if "avx" in FEATURES else 4
REGISTERS = 32 if NAME in ("avx512", "neon") else 16
# The lanes that integer instructions take. Plain AVX is wide for floats only.
INTEGER_WIDTHS = {"avx512": (16, 8, 4), "avx2": (8, 4)}.get(NAME, (4,))
