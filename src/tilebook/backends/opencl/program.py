"""Compile a kernel for an epilogue. Types are definitions; shapes never are."""

import sqlite3
from functools import cache
from importlib.resources import files
from typing import NamedTuple, cast

import pyopencl as cl

from tilebook.backends.opencl.device import divides_exactly, has_f64, is_cpu, queue
from tilebook.core import building, dtypes
from tilebook.lowering import Declined
from tilebook.lowering.epilogue import Epilogue, Stage

_C_FLOATS = {"f32": "float", "f64": "double"}


class Compiled(NamedTuple):
    kernel: cl.Kernel
    source: str
    max_group: int  # the most work-items that the device lets one of its groups have


@cache
def compiled(
    name: str, epilogue: Epilogue, definitions: str = "", lanes: int = 1
) -> Compiled:
    """The kernel in `<name>.cl`, with an epilogue on vectors of so many lanes."""
    uses_f64, device = "f64" in (epilogue.dst, *epilogue.sources), queue().device
    if uses_f64 and not has_f64(device):
        raise Declined(f"{device.name.strip()} has no f64 arithmetic to convert with")
    # OpenCL promises a kernel 1024 bytes of arguments. A CPU has no real limit.
    size = 32 + 16 * len(epilogue.bits) + 4 * epilogue.parameters
    if size > device.max_parameter_size and not is_cpu(device):
        raise Declined(
            f"its tensors, scales and numbers take {size} bytes of arguments, and "
            f"{device.name.strip()} allows {device.max_parameter_size}; split post_ops"
        )
    value, carrier = expression(epilogue)
    texts = [types(carrier, uses_f64, lanes)]
    texts += [read("binary"), *[read("eltwise")] * ("eltwise_" in value)]
    texts += '#line 1 "definitions"', _operands(epilogue), definitions
    texts += f"#define EPILOGUE(READ) {value}", read("elements"), read(name)
    return kernel_in("\n".join(texts), name)


@building.uninterrupted()
def kernel_in(source: str, name: str) -> Compiled:
    program = build(source)
    try:
        kernel = cl.Kernel(program, name)
    except (OSError, sqlite3.Error):
        # PyOpenCL's database of argument setters is read-only or damaged.
        cl._PYOPENCL_NO_CACHE = True
        kernel = cl.Kernel(program, name)
    limit = cl.kernel_work_group_info.WORK_GROUP_SIZE
    device = queue().device
    most = cast(int, kernel.get_work_group_info(limit, device))
    return Compiled(kernel, source, min(most, device.max_work_item_sizes[0]))


def types(carrier: str, uses_f64: bool, lanes: int = 1) -> str:
    """The start of every program: the loads and stores, for values of `carrier`."""
    lines = ["#pragma OPENCL FP_CONTRACT OFF"]
    if uses_f64:
        lines += ["#pragma OPENCL EXTENSION cl_khr_fp64 : enable", "#define USES_F64"]
    if carrier not in _C_FLOATS.values():
        lines.append("#define INTEGER_CARRIER")
    wide = f"name##{lanes}" if lanes > 1 else "name"
    lines += f"#define WIDE(name) {wide}", f"#define SATURATED(name) {wide}##_sat"
    return "\n".join([*lines, f"typedef WIDE({carrier}) carrier;", read("types")])


def options() -> str:
    # Without -w, PyOpenCL turns any driver's small talk into a Python warning.
    exact = " -cl-fp32-correctly-rounded-divide-sqrt" * divides_exactly(queue().device)
    return f"-cl-std=CL1.2 -w{exact}"


def build(source: str) -> cl.Program:
    """PyOpenCL keeps the binary on disk, unless it knows that the driver does."""
    program = cl.Program(queue().context, source)
    program.build(options().split())
    return program


def c_name(type_name: str) -> str:
    return "boolean" if type_name == "bool" else type_name


def read(name: str) -> str:
    source = files("tilebook.backends.opencl").joinpath(f"{name}.cl")
    return f'#line 1 "{name}.cl"\n{source.read_text(encoding="utf-8")}'


def _operands(epilogue: Epilogue) -> str:
    dst, inputs = c_name(epilogue.dst), ""
    lines = [
        f"#define OPERANDS {len(epilogue.bits)}",
        f"#define DST_WIDTH {epilogue.bits[0]}",
        f"typedef {dst}_bits dst_bits;",
        f"typedef {dst}_lanes dst_lanes;",
    ]
    for k, source in enumerate(epilogue.sources):
        at, packed = f"src{k}_at + (at)", epilogue.bits[k + 1] == 4
        bits = f"nibble_at(src{k}, {at})" if packed else f"src{k}[{at}]"
        lines.append(f"typedef {c_name(source)}_bits src{k}_bits;")
        lines.append(f"typedef {c_name(source)}_lanes src{k}_lanes;")
        lines.append(f"#define SOURCE_{k}(at) {bits}")
        inputs += f", global const src{k}_bits *src{k}, long src{k}_at"
    inputs += "".join(f", float p{k}" for k in range(epilogue.parameters))
    return "\n".join([*lines, f"#define INPUTS {inputs}"])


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
    carrier = {**_C_FLOATS, "u64": "ulong"}.get(epilogue.sources[0], "long")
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
        elif name in _C_FLOATS:  # a conversion to any other type is that type's store
            carrier = _C_FLOATS[name]
            v = f"TO({carrier}, {v})"
    if carrier not in _C_FLOATS.values():
        v = f"TO({carrier}, {v})"
    return f"store_{c_name(epilogue.dst)}({v})", carrier
