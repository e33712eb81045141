"""Loads and stores of a vector's first lanes, and stores that bypass the caches.

Most vectors of a loop are whole, so a branch gives those the plain instruction. Only
the tail pays for a mask, which some CPUs have to work through lane by lane.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from llvmlite import binding, ir

from tilebook.simd._emit import isa
from tilebook.simd._emit.llvm import I32, I64, call_llvm
from tilebook.simd._emit.vec import Variable, Vec, splat

# A comment in the assembly, by which a listing can tell the code that seldom runs.
SELDOM = "tilebook: seldom"
binding.initialize_native_asmparser()  # LLVM parses even a comment


class Place(NamedTuple):
    """Values of LLVM."""

    pointer: Any
    left: Any | None = None  # how many elements are there; None for enough


def load(place: Place, fill: Vec) -> Vec:
    builder, kind, count = fill.builder, fill.value.type, place.left
    pointer = builder.bitcast(place.pointer, kind.as_pointer())
    if count is None:
        return Vec(builder, builder.load(pointer, align=1))
    result = Variable(fill)
    with _usually(builder, _is_whole(fill, count)) as (whole, tail):
        with whole:
            result.set(load(Place(pointer), fill))
        with tail:
            operands = pointer, I32(1), _first(fill, count), fill.value
            value = call_llvm(builder, _intrinsic("load", fill), kind, *operands)
            result.set(Vec(builder, value))
    return result.get()


def store(place: Place, x: Vec, stream: Any | None) -> None:
    """`stream` is a truth value of LLVM, or None if the kernel never streams."""
    builder, count = x.builder, place.left
    pointer = builder.bitcast(place.pointer, x.value.type.as_pointer())
    if count is not None:
        with _usually(builder, _is_whole(x, count)) as (whole, tail):
            with whole:
                store(Place(pointer), x, stream)
            with tail:
                operands = x.value, pointer, I32(1), _first(x, count)
                call_llvm(builder, _intrinsic("store", x), ir.VoidType(), *operands)
    elif stream is not None:
        _stream(pointer, x, stream)
    else:
        builder.store(x.value, pointer, align=1)


def _stream(pointer: Any, x: Vec, wanted: Any) -> None:
    """At an address that is not aligned, a streaming store would end the process."""
    builder, size = x.builder, x.lanes * (4 if x.is_float else x.element.width // 8)
    alignment = min(size & -size, 4 * isa.LANES)
    excess = builder.and_(builder.ptrtoint(pointer, I64), I64(alignment - 1))
    possible = builder.and_(wanted, builder.icmp_unsigned("==", excess, I64(0)))
    with builder.if_else(possible) as (streamed, plain):
        with streamed:
            written = builder.store(x.value, pointer, align=alignment)
            written.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))
            _comment(builder, "streamed")  # or LLVM merges the two into a plain store
        with plain:
            builder.store(x.value, pointer, align=1)


def _is_whole(x: Vec, count: Any) -> Any:
    return x.builder.icmp_signed(">=", count, I64(x.lanes))


def _first(x: Vec, count: Any) -> Any:
    """The mask of a count that is below the number of lanes, and may be negative."""
    builder = x.builder
    count = builder.select(builder.icmp_signed("<", count, I64(0)), I64(0), count)
    numbers = Vec(builder, ir.VectorType(I32, x.lanes)(list(range(x.lanes))))
    return (numbers < splat(builder, builder.trunc(count, I32), x.lanes)).value


def _intrinsic(operation: str, x: Vec) -> str:
    return f"llvm.masked.{operation}.v{x.lanes}{x.element.intrinsic_name}.p0"


@contextmanager
def _usually(builder: Any, condition: Any) -> Iterator[tuple[Any, Any]]:
    @contextmanager
    def marked(block: Any) -> Iterator[None]:
        with block:
            _comment(builder, SELDOM)
            yield

    with builder.if_else(condition, likely=True) as (usual, seldom):
        yield usual, marked(seldom)


def _comment(builder: Any, text: str) -> None:
    kind = ir.FunctionType(ir.VoidType(), [])
    call = builder.asm(kind, f"/* {text} */", "", [], side_effect=True)
    call.attributes.add("nounwind")
