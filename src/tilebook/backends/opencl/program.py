"""Compile a kernel for an epilogue. Types are definitions; shapes never are."""

from functools import cache
from importlib.resources import files

import pyopencl as cl

from tilebook.backends.opencl.device import divides_exactly, has_f64, queue
from tilebook.lowering import Declined
from tilebook.lowering.epilogue import Epilogue

_C_FLOATS = {"f32": "float", "f64": "double"}


@cache
def compiled(name: str, epilogue: Epilogue) -> cl.Kernel:
    """The kernel in `<name>.cl`. PyOpenCL or the driver keeps the binary on disk."""
    uses_f64, device = "f64" in (epilogue.dst, *epilogue.sources), queue().device
    if uses_f64 and not has_f64(device):
        raise Declined(f"{device.name.strip()} has no f64 arithmetic to convert with")
    expression, carrier = _expression(epilogue)
    inputs = [
        f", global const {c_name(source)}_bits *src{k}, long src{k}_at"
        for k, source in enumerate(epilogue.sources)
    ]
    inputs += [f", float p{k}" for k in range(epilogue.parameters)]
    definitions = f"""
        typedef {c_name(epilogue.dst)}_bits dst_bits;
        #define DST_WIDTH {epilogue.bits[0]}
        #define OPERANDS {len(epilogue.bits)}
        #define INPUTS {"".join(inputs)}
        #define EPILOGUE(at) {expression}
    """
    arithmetic = ["binary", "eltwise"] if len(inputs) > 1 else []
    texts = map(_read, [*arithmetic, "elements", name])
    return cl.Kernel(
        build("\n".join([types(carrier, uses_f64), definitions, *texts])), name
    )


def types(carrier: str, uses_f64: bool) -> str:
    """The start of every program: the loads and stores, for values of `carrier`."""
    lines = ["#pragma OPENCL FP_CONTRACT OFF"]
    if uses_f64:
        lines += ["#pragma OPENCL EXTENSION cl_khr_fp64 : enable", "#define USES_F64"]
    if carrier not in _C_FLOATS.values():
        lines.append("#define INTEGER_CARRIER")
    return "\n".join([*lines, f"typedef {carrier} carrier;", _read("types")])


def build(source: str) -> cl.Program:
    # Without -w, PyOpenCL turns any driver's small talk into a Python warning.
    program = cl.Program(queue().context, source)
    exact = ["-cl-fp32-correctly-rounded-divide-sqrt"] * divides_exactly(queue().device)
    program.build(["-cl-std=CL1.2", "-w", *exact])
    return program


def c_name(type_name: str) -> str:
    return "boolean" if type_name == "bool" else type_name


def _expression(epilogue: Epilogue) -> tuple[str, str]:
    """The epilogue in C, and the type of the value that its store is given."""

    def bits(k: int) -> str:
        at = f"src{k}_at + at[{k + 1}]"
        return (
            f"nibble_at(src{k}, {at})" if epilogue.bits[k + 1] == 4 else f"src{k}[{at}]"
        )

    def load(k: int) -> str:
        return f"load_{c_name(epilogue.sources[k])}({bits(k)})"

    carrier = {**_C_FLOATS, "u64": "ulong"}.get(epilogue.sources[0], "long")
    if not epilogue.stages:
        return bits(0), carrier
    v = load(0)
    for kind, name, k, p, swapped in epilogue.stages:
        if kind == "tensor":
            v = f"binary_{name}({v}, {load(k)})"
        elif kind == "number":
            v = f"binary_{name}(p{p}, {v})" if swapped else f"binary_{name}({v}, p{p})"
        elif kind == "eltwise":
            v = f"eltwise_{name}({v}, p{p}, p{p + 1})"
        elif kind == "sum":
            v = f"sum_post_op({v}, {load(k)}, p{p}, p{p + 1})"
        elif name in _C_FLOATS:  # a conversion to any other type is that type's store
            carrier = _C_FLOATS[name]
            v = f"({carrier}){v}"
    return f"store_{c_name(epilogue.dst)}({v})", carrier


def _read(name: str) -> str:
    source = files("tilebook.backends.opencl").joinpath(f"{name}.cl")
    return f'#line 1 "{name}.cl"\n{source.read_text(encoding="utf-8")}'
