"""Compile a kernel for an epilogue. Types are definitions; shapes never are."""

import sqlite3
from functools import cache
from pathlib import Path
from typing import NamedTuple, cast

import pyopencl as cl

from tilebook.backends.opencl.device import divides_exactly, has_f64, is_cpu, queue
from tilebook.backends.opencl.epilogue.expression import C_FLOATS, c_name, expression
from tilebook.core import building
from tilebook.lowering import Declined
from tilebook.lowering.epilogue import Epilogue

_SOURCES = {path.stem: path for path in Path(__file__).parent.glob("*/*.cl")}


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
    texts += [
        read("binary"),
        *[read("elementary"), read("eltwise")] * ("eltwise_" in value),
    ]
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
    if carrier not in C_FLOATS.values():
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


def read(name: str) -> str:
    return f'#line 1 "{name}.cl"\n{_SOURCES[name].read_text(encoding="utf-8")}'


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
