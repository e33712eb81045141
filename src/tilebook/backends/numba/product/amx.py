"""AMX: the dot instruction takes whole tiles, of 16 rows by 64 bytes at most.

Four tile registers hold the sums of 32 x 32, two hold a, and two hold b.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from tilebook.backends.numba.intrinsics import constant, loop
from tilebook.backends.numba.product.operands import Operands
from tilebook.lowering.product.micro import B_STEP, Micro
from tilebook.simd._emit import vec
from tilebook.simd._emit.llvm import F32, I32, I64, call_llvm

SIDE, ROW_BYTES = 16, 64
A, B = 4, 6  # the first register of each
_I8 = ir.IntType(8)


def instruction(builder: Any, name: str, *operands: Any) -> None:
    """Operands are registers by number, and then perhaps an address and a stride."""
    values = [_I8(x) for x in operands if isinstance(x, int)]
    if memory := operands[len(values) :]:
        values += builder.inttoptr(memory[0], cgutils.voidptr_t), *memory[1:]
    call_llvm(builder, f"llvm.x86.{name}", ir.VoidType(), *values)


def halves(size: int) -> list[int]:
    return [min(size - first, SIDE) for first in range(0, size, SIDE)]


def shapes(micro: Micro) -> dict[int, tuple[int, int]]:
    """Each register's rows, and its bytes a row. At an edge they are smaller."""
    down, across = (list(enumerate(halves(n))) for n in (micro.rows, micro.width))
    found = {2 * i + j: (rows, 4 * n) for i, rows in down for j, n in across}
    found |= {A + i: (rows, ROW_BYTES) for i, rows in down}
    return found | {B + j: (SIDE, 4 * n) for j, n in across}


@contextmanager
def configured(builder: Any, micro: Micro) -> Iterator[None]:
    if micro.dot.steps == 1:
        yield
        return
    config = [1] + [0] * 63  # palette 1
    for register, (rows, size) in shapes(micro).items():
        config[16 + 2 * register], config[48 + register] = size, rows
    cell = cgutils.alloca_once_value(builder, ir.VectorType(_I8, 64)(config))
    # Another library may have set the tiles up once, and count on finding them so.
    callers = builder.ptrtoint(cgutils.alloca_once(builder, _I8, size=64), I64)
    instruction(builder, "sttilecfg", callers)
    instruction(builder, "ldtilecfg", builder.ptrtoint(cell, I64))
    yield
    instruction(builder, "ldtilecfg", callers)  # if that is empty, it releases them


def emit_tile(
    x: Operands, finish: Callable[[Operands, int, int, vec.Vec], None]
) -> None:
    builder, micro = x.builder, x.micro
    down, across = range(len(halves(micro.rows))), range(len(halves(micro.width)))
    sums = [(2 * i + j, i, j) for i in down for j in across]
    for register, _, _ in sums:
        instruction(builder, "tilezero", register)
    with x.batch():
        a_step = builder.sub(x.address(0, min(1, micro.rows - 1)), x.address(0))
        b_step = constant(builder, x.frame, B_STEP)
        with loop(builder, constant(builder, x.entry, 0), SIDE) as k:
            for i in down:
                a = builder.add(x.address(0, SIDE * i), builder.mul(k, I64(4)))
                instruction(builder, "tileloadd64", A + i, a, a_step)
            b = builder.add(x.address(1), builder.mul(b_step, k))
            for j in across:
                half = builder.add(b, I64(ROW_BYTES * j))
                instruction(builder, "tileloadd64", B + j, half, b_step)
            for register, i, j in sums:
                instruction(builder, micro.dot.instruction, register, A + i, B + j)
    # The epilogue needs vector registers, and the only way there is through memory.
    block = cgutils.alloca_once(builder, I32, size=4 * SIDE * SIDE)
    block.align, stride = ROW_BYTES, 2 * ROW_BYTES
    start = builder.ptrtoint(block, I64)
    for register, i, j in sums:
        corner = builder.add(start, I64(SIDE * stride * i + ROW_BYTES * j))
        instruction(builder, "tilestored64", register, corner, I64(stride))
    with loop(builder, I64(micro.rows)) as row:
        address = builder.add(start, builder.mul(row, I64(stride)))
        total = vec.load(builder, address, 32, micro.width)
        total = total.cast("bitcast", F32) if micro.dot.sum == "f32" else total
        finish(x.at_row(row), 0, 0, total)
