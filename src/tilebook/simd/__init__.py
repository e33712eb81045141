"""Vectors as ordinary values inside a Numba function.

Each operation has a rule (`_rules`), which both of its forms obey: the plain Python of
`_functions` and `_vector`, and the machine code of `_compiled`.
"""

from tilebook.simd import _compiled, _unrolling  # noqa: F401  (they extend Numba)
from tilebook.simd._assembly import assembly
from tilebook.simd._emit import isa
from tilebook.simd._functions import (
    arange,
    dot,
    exp,
    fma,
    full,
    load,
    log,
    maximum,
    minimum,
    pick,
    prefetch,
    rint,
    sqrt,
    store,
    tanh,
    tile,
    where,
    zip_high,
    zip_low,
)
from tilebook.simd._kernel import kernel
from tilebook.simd._numba_types import Constant

LANES: int = Constant(isa.LANES)
"""The f32 lanes of one register: 16 with AVX-512, 8 with AVX2, and 4 elsewhere."""
REGISTERS: int = Constant(isa.REGISTERS)
"""The number of vector registers: 32 with AVX-512 and on Arm, and 16 elsewhere."""

__all__ = [
    "LANES",
    "REGISTERS",
    "arange",
    "assembly",
    "dot",
    "exp",
    "fma",
    "full",
    "kernel",
    "load",
    "log",
    "maximum",
    "minimum",
    "pick",
    "prefetch",
    "rint",
    "sqrt",
    "store",
    "tanh",
    "tile",
    "where",
    "zip_high",
    "zip_low",
]
