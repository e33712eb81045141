"""The scalar operations that Numba lacks: raw pointers, atomics and indirect calls."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tilebook.backends.numba.jit import WORDS, Words, compiled
from tilebook.lowering.nest.moves import MAX_OPERANDS
from tilebook.simd._emit import isa
from tilebook.simd._emit.llvm import I32, I64, call_llvm

INT = types.int64
IEEE_MODE = 0x1F80 if isa.X86 else 0  # round to nearest, and keep subnormal numbers


def emitted(result: Any, *arguments: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *values)`, which writes LLVM IR, callable from a kernel."""

    def wrap(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            given = cgutils.unpack_tuple(builder, values[0])
            casts = zip(given, signature.args[0], arguments, strict=True)
            return emit(builder, *(context.cast(builder, *cast) for cast in casts))

        def choose_types(context: Any, *given: Any) -> Any:
            return result(types.StarArgTuple.from_types(given)), generate

        return intrinsic(choose_types)

    return wrap


def emitted_kernel(emit: Callable[..., None], variant: Any) -> Any:
    """A C function of a table and four numbers, all of whose code `emit` writes."""
    arguments = WORDS, INT, INT, INT, INT
    body = emitted(types.void, *arguments)(emit)

    def kernel(table: Words, a: int, b: int, c: int, d: int) -> None:
        body(table, a, b, c, d)

    return compiled(kernel, *arguments, variant=variant)


def read(builder: Any, table: Any, at: int) -> Any:
    return builder.load(builder.gep(table, [I64(at)]))


def constant(builder: Any, table: Any, at: int) -> Any:
    """A word that no store of the kernel changes, so LLVM may read it before a loop."""
    word = read(builder, table, at)
    word.set_metadata("invariant.load", builder.module.add_metadata([]))
    return word


def opaque(builder: Any, value: Any) -> Any:
    """The same integer, of which LLVM knows nothing, and so cannot be clever with."""
    kind = ir.FunctionType(value.type, [value.type])
    call = builder.asm(kind, "", "=r,0", [value], side_effect=False)
    call.attributes.add("readnone")
    call.attributes.add("nounwind")
    return call


@contextmanager
def loop(builder: Any, stop: Any, step: int = 1) -> Iterator[Any]:
    """Emit `for index in range(0, stop, step)`, which must not be empty: LLVM would
    compile a second copy of the code around it for that case. The index is opaque, or
    each address that depends on it would get a pointer of its own to advance."""
    counter, top = (
        cgutils.alloca_once_value(builder, I64(0)),
        builder.append_basic_block(),
    )
    builder.branch(top)
    builder.position_at_end(top)
    index = builder.load(counter)
    yield index
    following, done = (
        opaque(builder, builder.add(index, I64(step))),
        builder.append_basic_block(),
    )
    builder.store(following, counter)
    builder.cbranch(builder.icmp_signed("<", following, stop), top, done)
    builder.position_at_end(done)


@emitted(WORDS, INT)
def words(builder: Any, address: Any) -> Any:
    """The table at an address."""
    return builder.inttoptr(address, I64.as_pointer())


@emitted(types.int32, INT)
def lane_at(builder: Any, address: Any) -> Any:
    """The 32 bits at an address."""
    return builder.load(builder.inttoptr(address, I32.as_pointer()), align=1)


@emitted(INT, INT)
def trailing_zeros(builder: Any, number: Any) -> Any:
    return builder.cttz(number, ir.IntType(1)(0))


@emitted(INT, WORDS)
def address_of(builder: Any, table: Any) -> Any:
    return builder.ptrtoint(table, I64)


@emitted(WORDS, WORDS, INT)
def after(builder: Any, table: Any, count: Any) -> Any:
    """The rest of a table, after `count` words."""
    return builder.gep(table, [count])


@emitted(WORDS)
def scratch(builder: Any) -> Any:
    """A table on the stack, with a word for each operand that a move can have."""
    return cgutils.alloca_once(builder, I64, size=MAX_OPERANDS)


def _call(builder: Any, address: Any, *values: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
    builder.call(builder.inttoptr(address, kind.as_pointer()), values)


# Each calls the compiled function whose address is its first argument.
call_kernel = emitted(types.void, INT, WORDS, INT, INT, INT, INT)(_call)
call_panel = emitted(types.void, INT, WORDS, WORDS, WORDS, WORDS)(_call)


@emitted(INT, WORDS)
def atomic_read(builder: Any, word: Any) -> Any:
    return builder.load_atomic(word, "seq_cst", 8)


@emitted(INT, WORDS, INT)
def atomic_add(builder: Any, word: Any, amount: Any) -> Any:
    """Returns the value before."""
    return builder.atomic_rmw("add", word, amount, "seq_cst")


@emitted(INT, WORDS, INT)
def atomic_swap(builder: Any, word: Any, value: Any) -> Any:
    return builder.atomic_rmw("xchg", word, value, "seq_cst")


@emitted(types.void)
def fence(builder: Any) -> None:
    """Finish the streaming stores, which other cores may otherwise see late."""
    if isa.X86:
        call_llvm(builder, "llvm.x86.sse.sfence", ir.VoidType())


@emitted(types.void)
def pause(builder: Any) -> None:
    """Idle for some tens of cycles while waiting for another core."""
    if isa.X86:
        call_llvm(builder, "llvm.x86.sse2.pause", ir.VoidType())
    elif isa.ARM:
        call_llvm(builder, "llvm.aarch64.isb", ir.VoidType(), I32(15))


@emitted(INT, INT)
def swap_float_mode(builder: Any, mode: Any) -> Any:
    """Set how this thread rounds, and whether it flushes subnormal numbers to zero.
    Returns the mode before."""
    if isa.ARM:
        before = call_llvm(builder, "llvm.aarch64.get.fpcr", I64)
        with builder.if_then(builder.icmp_unsigned("!=", before, mode)):
            call_llvm(builder, "llvm.aarch64.set.fpcr", ir.VoidType(), mode)
        return before
    if not isa.X86:
        return mode
    cell = cgutils.alloca_once(builder, I32)
    call_llvm(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), cell)
    before = builder.zext(builder.load(cell), I64)
    # The low six bits only record exceptions, and writing the register is slow.
    changes = builder.lshr(builder.xor(before, mode), I64(6))
    with builder.if_then(builder.icmp_unsigned("!=", changes, I64(0))):
        builder.store(builder.trunc(mode, I32), cell)
        call_llvm(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), cell)
    return before
