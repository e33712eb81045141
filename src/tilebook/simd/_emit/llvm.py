"""LLVM's scalar types, and calls of the functions that it has built in."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

I32, I64 = ir.IntType(32), ir.IntType(64)
F32, F64 = ir.FloatType(), ir.DoubleType()


def call_llvm(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, kind, name), values
    )


def prefetch(builder: Any, address: Any, cache: int = 2) -> None:
    """Ask for a line in the first or the second cache. Any address is harmless."""
    pointer, locality = builder.inttoptr(address, cgutils.voidptr_t), I32(4 - cache)
    call_llvm(
        builder, "llvm.prefetch.p0", ir.VoidType(), pointer, I32(0), locality, I32(1)
    )
