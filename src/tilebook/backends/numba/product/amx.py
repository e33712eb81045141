"""AMX: the dot instruction takes whole tiles, of 16 rows by 64 bytes at most.

Four tile registers hold the sums of 32 x 32, two hold a, and two hold b.
"""

from collections.abc import Iterator
from functools import cache, reduce
from itertools import pairwise
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from tilebook.backends.numba.intrinsics import constant, emitted_kernel, loop
from tilebook.backends.numba.operations import operation
from tilebook.backends.numba.product import finish
from tilebook.backends.numba.product.operands import Area, Operands
from tilebook.backends.numba.product.records import Job
from tilebook.lowering.product.micro import Micro
from tilebook.simd._emit import vec
from tilebook.simd._emit.llvm import F32, I32, I64, call_llvm
from tilebook.simd._emit.vec import Vec

SIDE, ROW_BYTES = 16, 64
A, B = 4, 6  # the first register of each
_I8 = ir.IntType(8)
_KERNEL = ir.FunctionType(ir.VoidType(), [I64.as_pointer(), *[I64] * 4])


def instruction(builder: Any, name: str, *operands: Any) -> None:
    """Operands are registers by number, and then perhaps an address and a stride."""
    values = [_I8(x) for x in operands if isinstance(x, int)]
    if memory := operands[len(values) :]:
        values += builder.inttoptr(memory[0], cgutils.voidptr_t), *memory[1:]
    call_llvm(builder, f"llvm.x86.{name}", ir.VoidType(), *values)


def _on_the_stack(builder: Any, size: int) -> Any:
    memory = cgutils.alloca_once(builder, I32, size=size // 4)
    memory.align = ROW_BYTES
    return builder.ptrtoint(memory, I64)


def emit_with_tiles(builder: Any, frame: Any, *numbers: Any) -> None:
    """Set up eight whole tiles, and run the loops, whose address follows the Job."""
    config = [1] + [0] * 63  # palette 1
    for register in range(8):
        config[16 + 2 * register], config[48 + register] = ROW_BYTES, SIDE
    ours = cgutils.alloca_once_value(builder, ir.VectorType(_I8, 64)(config))
    # Another library may have set the tiles up once, and count on finding them so.
    callers = _on_the_stack(builder, 64)
    instruction(builder, "sttilecfg", callers)
    instruction(builder, "ldtilecfg", builder.ptrtoint(ours, I64))
    job = builder.inttoptr(constant(builder, frame, 0), I64.as_pointer())
    loops = constant(builder, job, len(Job._fields))
    builder.call(builder.inttoptr(loops, _KERNEL.as_pointer()), [frame, *numbers])
    instruction(builder, "ldtilecfg", callers)  # if that is empty, it releases them


@cache
def with_tiles(dot_instruction: str) -> Any:
    return emitted_kernel(emit_with_tiles, ("with_tiles", dot_instruction))


@operation()
def amx_tile(builder: Any, micro: Micro, call: Any, tile: Area) -> None:
    x = Operands(builder, micro, call, tile)
    down, across = range(micro.rows // SIDE), range(micro.columns // SIDE)
    sums = [(2 * i + j, i, j) for i in down for j in across]
    for register, _, _ in sums:
        instruction(builder, "tilezero", register)
    with x.runs() as steps:
        a_rows = [_RowsOfA(x, SIDE * i) for i in down]
        b_stride = x.given("b_stride")
        with loop(builder, steps) as step:
            for i in down:
                a_rows[i].load(A + i, builder.mul(step, I64(ROW_BYTES)))
            ahead = builder.mul(builder.mul(step, I64(SIDE)), b_stride)
            for j in across:
                b = builder.add(x.address("b", 0, SIDE * j), ahead)
                instruction(builder, "tileloadd64", B + j, b, b_stride)
            for register, i, j in sums:
                instruction(builder, micro.dot.instruction, register, A + i, B + j)
    # The epilogue needs vector registers, and the only way there is through memory.
    stride = 2 * ROW_BYTES
    block = _on_the_stack(builder, 2 * SIDE * stride)
    for register, i, j in sums:
        corner = builder.add(block, I64(SIDE * stride * i + ROW_BYTES * j))
        instruction(builder, "tilestored64", register, corner, I64(stride))

    def rows() -> Iterator[Any]:
        with loop(builder, x.tile.rows) as row:
            yield row

    def total(row: Any, strip: int) -> Vec:
        start = builder.add(block, I64(4 * strip * micro.width))
        address = builder.add(start, builder.mul(row, I64(stride)))
        found = vec.load(builder, address, 32, micro.width)
        found = found.cast("bitcast", F32) if micro.dot.sum == "f32" else found
        if micro.corrects:
            found -= finish.correction(x, row, strip)
        whole = vec.Variable(found)
        with builder.if_then(x.is_set("resumes")):
            whole.set(found + x.numbers("sums", row, strip, micro.dot.sum))
        return whole.get()

    finish.finish(x, rows, total)


class _RowsOfA:
    """A tile loads 16 rows that lie evenly apart. Where they do not, as at the edge of
    an image or of a matrix, each step's piece of them is copied together first."""

    def __init__(self, x: Operands, first: int) -> None:
        self.builder = builder = x.builder
        self.rows = [x.address("a", first + row) for row in range(SIDE)]
        gaps = [builder.sub(after, before) for before, after in pairwise(self.rows)]
        self.stride = gaps[0]
        same = (builder.icmp_signed("==", gap, self.stride) for gap in gaps[1:])
        self.is_even = reduce(builder.and_, same)

    def load(self, register: int, ahead: Any) -> None:
        builder = self.builder
        with builder.if_else(self.is_even, likely=True) as (even, uneven):
            with even:
                first = builder.add(self.rows[0], ahead)
                instruction(builder, "tileloadd64", register, first, self.stride)
            with uneven:
                copy = _on_the_stack(builder, SIDE * ROW_BYTES)
                for number, row in enumerate(self.rows):
                    piece = vec.load(builder, builder.add(row, ahead), 32, SIDE)
                    vec.store(piece, builder.add(copy, I64(number * ROW_BYTES)), 32)
                instruction(builder, "tileloadd64", register, copy, I64(ROW_BYTES))
