"""The real oneDNN through ctypes: an oracle for the tests and a peer for the race.

`make test` and `make perf` install it under `.cache/onednn`; `TILEBOOK_ONEDNN` names
another `libdnnl`. Import this module before NumPy. The library needs the C++ runtime
that is installed beside it, and a process keeps the first one that it loads.

    src = onednn.wrap(tensor)                           # shares a Tensor's buffer
    dst = onednn.Memory(tensor.shape, "u8", "aBcd16b")  # or allocates its own
    primitive = onednn.reorder(src, dst)
    primitive.run()
    primitive.impl, dst.data                            # "jit:uni", the raw bytes

A Memory carries its scales and zero points, as a Tensor does, and each primitive turns
them into attributes. `wrap` takes them from the Tensor's Quant.
"""

from perf.onednn.loading import (  # first: it does not import NumPy
    Unimplemented,
    available,
    isa,
    set_threads,
    version,
)

# isort: split
from perf.onednn.memory import TYPES, Memory, wrap
from perf.onednn.moves import binary, concat, eltwise, prelu, reorder, shuffle
from perf.onednn.primitive import Primitive, is_fallback
from perf.onednn.products import collect, convolution, matmul

__all__ = [
    "TYPES",
    "Memory",
    "Primitive",
    "Unimplemented",
    "available",
    "binary",
    "collect",
    "concat",
    "convolution",
    "eltwise",
    "is_fallback",
    "isa",
    "matmul",
    "prelu",
    "reorder",
    "set_threads",
    "shuffle",
    "version",
    "wrap",
]
