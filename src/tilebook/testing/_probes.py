"""Kernels that do nothing but press on one limit of the machine."""

from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

REGISTERS = 12  # enough to hide a multiply-add's latency, and too few to spill
WIDTHS = (4, 8, 16)  # f32 lanes in a register of NEON, AVX2 and AVX-512


@intrinsic
def _memmove(typer: Any, src: Any, dst: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        source, target = (context.make_array(src)(context, builder, a) for a in args)
        size = source.itemsize
        cgutils.raw_memmove(builder, target.data, source.data, source.nitems, size)

    return types.none(src, dst), emit


@njit(cache=True)
def copy_by_library(src: Any, dst: Any, repeats: int) -> None:
    for _ in range(repeats):
        _memmove(src, dst)


@njit(cache=True)
def copy_by_loop(src: Any, dst: Any, repeats: int) -> None:
    for _ in range(repeats):
        for i in range(src.size):
            dst[i] = src[i]


@intrinsic(prefer_literal=True)
def _multiply_add(typer: Any, width: Any, steps: Any, factor: Any) -> Any:
    count = width.literal_value

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        f32, i32 = ir.FloatType(), ir.IntType(32)
        vector = ir.VectorType(f32, count)

        def declare(name: str, result: Any, *operands: Any) -> Any:
            kind = ir.FunctionType(result, operands)
            name = f"llvm.{name}.v{count}f32"
            return cgutils.get_or_insert_function(builder.module, kind, name)

        fma = declare("fmuladd", vector, vector, vector, vector)
        add_lanes = declare("vector.reduce.fadd", f32, f32, vector)
        one = builder.insert_element(vector(None), args[2], i32(0))
        factors = builder.shuffle_vector(one, one, ir.VectorType(i32, count)(None))
        # Each lane starts from a value of its own, so that no two can be merged.
        starts = [f32(lane) for lane in range(REGISTERS * count)]
        registers = [
            cgutils.alloca_once_value(builder, vector(starts[i::REGISTERS]))
            for i in range(REGISTERS)
        ]
        with cgutils.for_range(builder, args[1]):
            for register in registers:
                values = builder.call(fma, [builder.load(register), factors, factors])
                builder.store(values, register)
        total = f32(0)
        for register in registers:
            total = builder.call(add_lanes, [total, builder.load(register)])
        return total

    return types.float32(width, types.intp, types.float32), emit


@njit(cache=True)
def multiply_add(width: int, steps: int, factor: float) -> Any:
    """Repeat `v = v * factor + factor` on vectors of one of `WIDTHS`; sum them."""
    if width == 4:
        return _multiply_add(4, steps, factor)
    if width == 8:
        return _multiply_add(8, steps, factor)
    return _multiply_add(16, steps, factor)
