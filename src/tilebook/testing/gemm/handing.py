"""Turns matrices and a setting into the arguments that the kernel takes."""

from typing import Any, Literal

import numpy as np

from tilebook.core import dtypes
from tilebook.testing.calls.buffers import FAINT, HARMLESS, LOUD, Buffer
from tilebook.testing.gemm.contract import SCALES
from tilebook.testing.gemm.probes import Matrix
from tilebook.testing.gemm.twists import FENCE, Setting

# How a stray access is punished: by a crash, by a wrong result, or not at all.
Watch = Literal["guard", "poison", "lenient"]


def arguments(setting: Setting, a: Matrix, b: Matrix, watch: Watch) -> dict[str, Any]:
    """Buffers and numbers by name, in the kernel's order."""
    contract, twists = setting.contract, setting.twists
    known: dict[str, Any] = {"m": len(a), "n": b.shape[1], "k": len(b)}
    known |= {"alpha": setting.alpha, "beta": setting.beta}
    for name, values in (("a", a), ("b", b), ("c", setting.old_c)):
        known[f"trans_{name}"] = twists.get(f"trans_{name}", 0)
        if name in contract.arguments:
            buffer = _buffer(
                setting, name, values.astype(contract.dtype_of(name)), watch
            )
            known |= {name: buffer, f"ld{name}": buffer.leading_dimension}
    for name in setting.tables:
        table = typed_table(setting, name)
        known[name] = table
        if isinstance(table, np.ndarray):
            known[name] = _buffer(setting, name, table, watch)
    return {name: known[name] for name in contract.arguments}


def typed_table(setting: Setting, name: str) -> Matrix | float | int:
    """Scales or zero points in their own type. Without a block there is one number."""
    contract, table = setting.contract, setting.tables[name]
    if name[0] not in contract.blocks:
        return float(table.item()) if name in SCALES else int(table.item())
    if name in SCALES:
        return table.astype(contract.scale_dtype)
    dtype = contract.dtype_of(name[0])
    if dtypes.bits(dtype) == 4:
        dtype = dtypes.BY_NAME[dtypes.name(dtype).replace("4", "8")]
    return table.astype(dtype)


def is_transposed(setting: Setting, name: str) -> bool:
    flagged = f"trans_{name}" in setting.twists
    return (name in setting.contract.transposed) != flagged


def _buffer(setting: Setting, name: str, values: Matrix, watch: Watch) -> Buffer:
    contract, twists = setting.contract, setting.twists
    fence, gap = twists.get(FENCE + name), None
    if f"ld{name}" in contract.arguments:
        gap = twists.get(f"ld{name}", 0) * max(contract.align, values.itemsize)
    if name != "c" and (fence or gap):
        filler = HARMLESS if watch == "lenient" else LOUD
    else:  # a stray read is left for a twist to find, if there will be one
        filler = HARMLESS if contract.takes_c and name != "c" else FAINT
    return Buffer(
        values.T if is_transposed(setting, name) else values,
        filler,
        is_result=name == "c",
        packed=contract.takes_c and dtypes.bits(values.dtype) == 4,
        gap=gap,
        fence=fence,
        guarded=watch == "guard",
        align=contract.align,
    )
