"""What the reductions' kernels need besides `simd`, from the library's own emitters."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from tilebook.backends.numba.epilogue.eltwise import ELTWISE
from tilebook.backends.numba.intrinsics import INT, emitted
from tilebook.backends.numba.jit import WORDS
from tilebook.core.storage import CACHE_LINE
from tilebook.simd._addresses import address
from tilebook.simd._definitions import Argument, Code, define_function, scalar_type
from tilebook.simd._emit import convert, elementary, isa
from tilebook.simd._emit.llvm import I32, I64, call_llvm
from tilebook.simd._emit.vec import Variable, Vec
from tilebook.simd._rules import Kind

_I16 = ir.IntType(16)
_TO_FIRST_CACHE = I32(0), I32(3), I32(1)  # simd.prefetch stops at the second
_ODD = 0xA1  # the classes of both kinds of NaN, and of subnormals


@intrinsic
def array_at(context: Any, dtype: Any, at: Any, shape: Any, pitch: Any) -> Any:
    """Memory as an array of one or two axes. Its lines lie `pitch` elements apart."""
    kind = types.Array(dtype.dtype, len(shape), "C" if len(shape) == 1 else "A")

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(kind)(context, builder)
        item = I64(dtype.dtype.bitwidth // 8)
        populate_array(
            array,
            data=builder.inttoptr(values[1], array.data.type),
            shape=cgutils.unpack_tuple(builder, values[2]),
            strides=[builder.mul(values[3], item), item][-kind.ndim :],
            itemsize=item,
            meminfo=None,
        )
        return array._getvalue()

    return kind(dtype, INT, types.UniTuple(INT, kind.ndim), INT), emit


def caller(*arguments: Any) -> Any:
    """Calls the compiled function whose address comes before these arguments."""

    def call(builder: Any, code: Any, *values: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [x.type for x in values])
        builder.call(builder.inttoptr(code, kind.as_pointer()), values)

    return emitted(types.void, INT, *arguments)(call)


def on_stack(words: int) -> Any:
    """Gives a new table of so many words, wherever a kernel calls it."""
    return emitted(WORDS)(lambda builder: cgutils.alloca_once(builder, I64, size=words))


def lane_folder(combine: Callable[[Vec, Vec], Vec]) -> Any:
    """Like `v.sum()`, for any way to combine two vectors."""

    def fold_lanes(v: Any) -> Any: ...

    def emit(v: Any) -> Any:
        return v.builder.extract_element(v.vector().fold(combine).value, I32(0))

    define_function(fold_lanes, lambda v: Code(scalar_type(v), emit))
    return fold_lanes


def to_bf16(x: Vec) -> Vec:
    """The words of the library's conversion. AVX-512 has an instruction for it, which
    is right unless a lane is NaN or subnormal, and that is seldom."""
    if "avx512bf16" not in isa.FEATURES or x.lanes != 32:
        return convert.between(x, "f32", "bf16")
    builder, (low, high) = x.builder, x.split(16)
    name, kind = "llvm.x86.avx512bf16.cvtne2ps2bf16.512", ir.VectorType(_BFloat(), 32)
    quick = call_llvm(builder, name, kind, high.value, low.value)
    words = Variable(Vec(builder, builder.bitcast(quick, ir.VectorType(_I16, 32))))
    name, mask = "llvm.x86.avx512.fpclass.ps.512", ir.VectorType(ir.IntType(1), 16)
    odd = (call_llvm(builder, name, mask, v.value, I32(_ODD)) for v in (low, high))
    any_odd = builder.icmp_unsigned(
        "!=", builder.bitcast(builder.or_(*odd), _I16), _I16(0)
    )
    with builder.if_then(any_odd, likely=False):
        words.set(convert.between(x, "f32", "bf16"))
    return words.get()


class _BFloat(ir.Type):  # type: ignore[misc]
    """llvmlite has no name for it."""

    def _to_string(self) -> str:
        return "bfloat"


def exp_to_one(v: Any) -> Any:
    """e**v for v <= 0. It is quicker than `simd.exp`, which must mind overflow, and it
    gives 0 in place of most results that f32 holds only as subnormals."""


def power(v: Any, p: Any) -> Any:
    """v ** p, for v >= 0."""


def evens(low: Any, high: Any) -> Any:
    """Every other lane of two vectors."""


def prefetch(array: Any, index: Any, v: Any, distance: Any) -> None:
    """Ask for as much memory as v took, at a distance in bytes from array[index]."""


def as_bf16(v: Any) -> Any:
    """As `v.astype("bf16")`, by `to_bf16`."""


def _prefetch(array: Argument, index: Argument, v: Argument, away: Argument) -> None:
    builder, kind = array.builder, v.type.kind
    start = builder.bitcast(address(array, index), cgutils.voidptr_t)
    for line in range(0, kind.lanes * kind.bits // 8, CACHE_LINE):
        at = builder.gep(start, [builder.add(away.cast(INT), I64(line))])
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), at, *_TO_FIRST_CACHE)


def _exp_to_one(v: Vec) -> Vec:
    # At -88 the power of two has an exponent field of 0, which makes it the number 0.
    fraction, scale = elementary.exp_factors(v.where(v < -88, -88))
    return fraction * scale


def _evens(low: Argument, high: Argument) -> Vec:
    return low.vector().pick(range(0, 2 * low.type.kind.lanes, 2), high.vector())


def _lanewise(emit: Callable[..., Vec]) -> Callable[..., Code]:
    """An operation in which no lane sees another, so each piece of v goes by itself."""
    return lambda v, *_: Code(
        v, lambda *xs: list(map(emit, *(x.pieces(v) for x in xs)))
    )


define_function(prefetch, lambda *_: Code(types.none, _prefetch))
define_function(
    as_bf16, lambda v: Code(Kind("bf16", v.lanes), lambda x: to_bf16(x.vector()))
)
define_function(exp_to_one, _lanewise(_exp_to_one))
define_function(evens, lambda low, high: Code(low, _evens))
define_function(power, _lanewise(lambda v, p: ELTWISE["pow"](v, v.like(1), p)))
