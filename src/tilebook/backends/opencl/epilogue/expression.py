"""The stages of an epilogue, as calls of the functions in this folder's C files."""

from tilebook.core import dtypes
from tilebook.lowering.epilogue import Epilogue, Stage

C_FLOATS = {"f32": "float", "f64": "double"}


def c_name(type_name: str) -> str:
    return "boolean" if type_name == "bool" else type_name


def expression(epilogue: Epilogue) -> tuple[str, str]:
    """The epilogue in C, and the type of the value that its store is given."""

    def load(k: int) -> str:
        return f"load_{c_name(epilogue.sources[k])}(READ({k}))"

    def value(stage: Stage) -> str:
        """Of the source that a stage reads, dequantized."""
        x = f"TO(float, {load(stage.source)})"
        for sign, table in (("-", stage.zero_point), ("*", stage.scale)):
            x = f"({x} {sign} TO(float, {load(table)}))" if table else x
        return x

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
            sign = {"add": "+", "sub": "-"}[name]
            v = f"AS(int, TO(uint, {v}) {sign} TO(uint, {load(k)}))"
        elif name in C_FLOATS:  # a conversion to any other type is that type's store
            carrier = C_FLOATS[name]
            v = f"TO({carrier}, {v})"
    if carrier not in C_FLOATS.values():
        v = f"TO({carrier}, {v})"
    return f"store_{c_name(epilogue.dst)}({v})", carrier
