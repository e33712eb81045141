"""Compile a kernel for an epilogue. Types are definitions; shapes never are."""

from functools import cache
from importlib.resources import files

import pyopencl as cl

from tilebook.backends.opencl.device import has_f64, queue
from tilebook.lowering import Declined
from tilebook.lowering.epilogue import Epilogue

_C_FLOATS = {"f32": "float", "f64": "double"}


@cache
def compiled(name: str, epilogue: Epilogue) -> cl.Kernel:
    """The kernel in `<name>.cl`. PyOpenCL or the driver keeps the binary on disk."""
    uses_f64, device = "f64" in (epilogue.src, epilogue.dst), queue().device
    if uses_f64 and not has_f64(device):
        raise Declined(f"{device.name.strip()} has no f64 arithmetic to convert with")
    expression, carrier = _expression(epilogue)
    definitions = f"""
        typedef {c_name(epilogue.src)}_bits src_bits;
        typedef {c_name(epilogue.dst)}_bits dst_bits;
        #define SRC_WIDTH {epilogue.src_bits}
        #define DST_WIDTH {epilogue.dst_bits}
        #define EPILOGUE(bits) {expression}
    """
    parts = types(carrier, uses_f64), definitions, _read("elements"), _read(name)
    return cl.Kernel(build("\n".join(parts)), name)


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
    program.build(["-cl-std=CL1.2", "-w"])
    return program


def c_name(type_name: str) -> str:
    return "boolean" if type_name == "bool" else type_name


def _expression(epilogue: Epilogue) -> tuple[str, str]:
    """The epilogue in C, and the type of the value that its store is given."""
    carrier = {**_C_FLOATS, "u64": "ulong"}.get(epilogue.src, "long")
    if not epilogue.stages:
        return "(bits)", carrier
    value = f"load_{c_name(epilogue.src)}(bits)"
    for stage in epilogue.stages:
        # A stage that ends in any other type is the last, and is that type's store.
        if stage.to in _C_FLOATS:
            carrier = _C_FLOATS[stage.to]
            value = f"({carrier}){value}"
    return f"store_{c_name(epilogue.dst)}({value})", carrier


def _read(name: str) -> str:
    source = files("tilebook.backends.opencl").joinpath(f"{name}.cl")
    return f'#line 1 "{name}.cl"\n{source.read_text(encoding="utf-8")}'
