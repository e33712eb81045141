"""What the CPU can do, by its feature flags: a hypervisor may give the wrong name."""

import platform

from llvmlite import binding
from numba.core import codegen, config

_flags = config.CPU_FEATURES
FEATURES = frozenset(
    flag[1:]
    for flag in (codegen.get_host_cpu_features() if _flags is None else _flags).split(
        ","
    )
    if flag.startswith("+")
)
X86 = binding.get_process_triple().startswith("x86_64")
ARM = binding.get_process_triple().startswith(("aarch64", "arm64"))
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
