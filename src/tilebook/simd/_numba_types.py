"""Vectors and tiles as types of Numba, and how they are held in compiled code."""

from itertools import accumulate, pairwise
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import box, models, register_model, typeof_impl
from numba.np.numpy_support import as_dtype

from tilebook.core import dtypes
from tilebook.simd import _rules
from tilebook.simd._emit.llvm import F32
from tilebook.simd._rules import Kind, Operand
from tilebook.simd._slips import at_the_readers_line


class Constant(int):
    """An int that Numba takes as a literal even as the attribute of a module."""


@typeof_impl.register(Constant)
def _type_of_constant(value: Constant, context: Any) -> Any:
    return types.IntegerLiteral(int(value))


def pieces_of(kind: Kind) -> list[range]:
    """The lanes, in runs that are powers of two. LLVM would keep any other vector as
    single numbers from one turn of a loop to the next.

    >>> pieces_of(Kind("f32", 48))
    [range(0, 32), range(32, 48)]
    """
    powers = (1 << n for n in reversed(range(kind.lanes.bit_length())))
    ends = accumulate((size for size in powers if size & kind.lanes), initial=0)
    return [range(*piece) for piece in pairwise(ends)]


def llvm_type(kind: Kind) -> Any:
    """The pieces in a packed struct, which may lie at any address. In a list, a bare
    vector would be taken as aligned, and Numba's memory is not."""
    bits = 1 if kind.dtype == "bool" else kind.bits  # narrow floats are held as bits
    element = F32 if kind.dtype == "f32" else ir.IntType(bits)
    pieces = [ir.VectorType(element, len(piece)) for piece in pieces_of(kind)]
    return ir.LiteralStructType(pieces, packed=True)


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, kind: Kind) -> None:
        self.kind = kind
        super().__init__(f"{kind.dtype}x{kind.lanes}")

    @at_the_readers_line
    def unify(self, context: Any, other: Any) -> None:
        """Numba asks when one variable is given values of two types."""
        if isinstance(before := describe(other), Kind):
            raise TypeError(
                f"one variable holds both {self.kind} and {before}. Give each a name "
                "of its own, or start it as the kind that it is to become."
            )
        if isinstance(before, _rules.Number):
            raise TypeError(
                f"one variable holds both a number and {self.kind}. Start a sum as a "
                f"vector: simd.full({self.kind.lanes}, 0, {self.kind.dtype!r})."
            )


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, llvm_type(vector.kind))


@box(VectorType)
def _box_vector(vector: VectorType, value: Any, boxing: Any) -> Any:
    boxing.pyapi.err_set_string(
        "PyExc_TypeError",
        "a vector cannot leave compiled code. Store it in an array with simd.store, "
        "or run the kernel with .checked(...) to look at it.",
    )
    return boxing.pyapi.get_null_object()


class TileType(types.Type):  # type: ignore[misc]
    mutable = True

    def __init__(self, rows: int, kind: Kind) -> None:
        self.rows, self.kind = rows, kind
        super().__init__(f"tile({rows}, {kind.dtype}x{kind.lanes})")


@register_model(TileType)
class _TileModel(models.PrimitiveModel):  # type: ignore[misc]
    """The address of vectors on the stack, which LLVM then moves into registers."""

    def __init__(self, manager: Any, tile: TileType) -> None:
        super().__init__(manager, tile, llvm_type(tile.kind).as_pointer())

    def as_data(self, builder: Any, value: Any) -> Any:
        raise TypeError(
            "a tile cannot be returned or kept in a list: it ends with the kernel that "
            "made it. Make it in the caller, and pass it in."
        )

    as_return = as_data


def describe(x: Any) -> Operand:
    """A type of Numba, as the rules see it."""
    if isinstance(x, VectorType):
        return x.kind
    if isinstance(x, types.IntegerLiteral | types.BooleanLiteral):
        return _rules.Number(False, int(x.literal_value))
    if isinstance(x, types.Integer | types.Boolean | types.Float):
        return _rules.Number(isinstance(x, types.Float))
    if isinstance(x, types.Array):
        return _rules.Array(dtypes.name(as_dtype(x.dtype)), x.ndim, x.mutable)
    if isinstance(x, types.StringLiteral):
        return _rules.type_named(x.literal_value)
    if isinstance(x, types.DTypeSpec):
        return _rules.TypeName(dtypes.name(as_dtype(x.dtype)))
    if isinstance(x, types.BaseTuple):
        return [describe(item) for item in x]
    return None if x == types.none else f"of type {x}"
