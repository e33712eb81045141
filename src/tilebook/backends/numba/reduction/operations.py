"""What the reductions' kernels need besides `simd`, from the library's own emitters."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from tilebook.backends.numba.epilogue.eltwise import ELTWISE
from tilebook.backends.numba.intrinsics import INT, emitted
from tilebook.backends.numba.jit import WORDS
from tilebook.simd._definitions import Argument, Code, define_function, scalar_type
from tilebook.simd._emit import elementary
from tilebook.simd._emit.llvm import I32, I64
from tilebook.simd._emit.vec import Vec


@intrinsic
def array_at(context: Any, dtype: Any, address: Any, shape: Any, pitch: Any) -> Any:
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

    def call(builder: Any, address: Any, *values: Any) -> None:
        kind = cgutils.ir.FunctionType(cgutils.ir.VoidType(), [x.type for x in values])
        builder.call(builder.inttoptr(address, kind.as_pointer()), values)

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


def exp_to_one(v: Any) -> Any:
    """e**v for v <= 0. It is quicker than `simd.exp`, which must mind overflow, and it
    gives 0 in place of most results that f32 holds only as subnormals."""


def power(v: Any, p: Any) -> Any:
    """v ** p, for v >= 0."""


def evens(low: Any, high: Any) -> Any:
    """Every other lane of two vectors."""


def _exp_to_one(v: Vec) -> Vec:
    # At -88 the power of two has an exponent field of 0, which makes it the number 0.
    fraction, scale = elementary.exp_factors(v.where(v < -88, -88))
    return fraction * scale


def _evens(low: Argument, high: Argument) -> Vec:
    return low.vector().pick(range(0, 2 * low.type.kind.lanes, 2), high.vector())


def _lanewise(emit: Callable[..., Vec]) -> Callable[..., Code]:
    return lambda v, *_: Code(
        v, lambda *xs: list(map(emit, *(x.pieces(v) for x in xs)))
    )


define_function(exp_to_one, _lanewise(_exp_to_one))
define_function(evens, lambda low, high: Code(low, _evens))
define_function(power, _lanewise(lambda v, p: ELTWISE["pow"](v, v.like(1), p)))
