"""The stages of an epilogue, as calls of the functions in this folder's C files."""

from collections.abc import Mapping
from typing import Any

from tilebook.core import dtypes
from tilebook.lowering.epilogue import DEQUANTIZE, Epilogue, Stage

C_FLOATS = {"f32": "float", "f64": "double"}
_SIGNS = {"sub": "-", "mul": "*", "add": "+"}


def c_name(type_name: str) -> str:
    return "boolean" if type_name == "bool" else type_name


def dequantized(stored: str, entries: Mapping[Any, str]) -> str:
    """A value in C, from its stored number and from each table's entry, by role."""
    for role, name in DEQUANTIZE.items():
        if role in entries:
            stored = f"({stored} {_SIGNS[name]} {entries[role]})"
    return stored


def expression(epilogue: Epilogue) -> tuple[str, str]:
    """The epilogue in C, and the type of the value that its store is given."""

    def load(k: int) -> str:
        return f"load_{c_name(epilogue.sources[k])}(READ({k}))"

    def value(stage: Stage) -> str:
        """Of the source that a stage reads, dequantized."""
        x = f"TO(float, {load(stage.source)})"
        tables = {role: getattr(stage, role) for role in DEQUANTIZE}
        loads = {role: f"TO(float, {load(k)})" for role, k in tables.items() if k}
        return dequantized(x, loads)

    if not epilogue.stages:
        return "READ(0)" if epilogue.sources else "0", "float"
    carrier = {**C_FLOATS, "u64": "ulong"}.get(epilogue.sources[0], "long")
    v = load(0)
    for stage in epilogue.stages:
        kind, name, k, p, swapped, *_ = stage
        if kind == "tensor":
            v = f"binary_{name}({v}, {value(stage)})"
        elif kind == "number":
            v = f"binary_{name}(p{p}, {v})" if swapped else f"binary_{name}({v}, p{p})"
        elif kind == "eltwise":
            v = f"eltwise_{name}({v}, p{p}, p{p + 1})"
        elif kind == "sum":
            v = f"sum_post_op({v}, {value(stage)}, p{p}, p{p + 1})"
        elif kind == "partial":
            v = f"({v} + p{p} * {value(stage)})"
        elif kind == "rint":
            v = f"rint({v})"
        elif kind == "saturate":
            v = f"saturated({v}, {dtypes.largest(name).hex()}f)"
        elif kind == "wrapping":  # only unsigned overflow is defined
            v = f"AS(int, TO(uint, {v}) {_SIGNS[name]} TO(uint, {load(k)}))"
        elif name in C_FLOATS:  # a conversion to any other type is that type's store
            carrier = C_FLOATS[name]
            v = f"TO({carrier}, {v})"
    if carrier not in C_FLOATS.values():
        v = f"TO({carrier}, {v})"
    return f"store_{c_name(epilogue.dst)}({v})", carrier
