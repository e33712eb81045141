"""Which operands each operation takes, and what kind of vector it gives.

The rules see descriptions and not values, so that a compiled kernel and a checked one
refuse the same slips in the same words.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from tilebook.core import dtypes

F32, MASK = ("f32",), ("bool",)
INTEGERS = ("s32", "u32", "s16", "u16", "s8", "u8")
NUMBERS = F32 + INTEGERS
HALVES = ("bf16", "f16")  # they move and convert, but have no arithmetic
MOST_LANES = 1024  # half of all the registers of AVX-512, in bytes
MOST_ROWS = 64

NO_TRUTH = (
    "a vector is neither true nor false: each lane has an answer of its own. In place "
    "of `if v > 0`, write simd.where(v > 0, yes, no). Combine masks with & | and ~."
)


class Kind(NamedTuple):
    """The type of a vector."""

    dtype: str
    lanes: int

    @property
    def bits(self) -> int:
        return dtypes.bits(dtypes.BY_NAME[self.dtype])

    def __str__(self) -> str:
        if self.dtype == "bool":
            return f"a mask of {self.lanes} lanes"
        return f"a vector of {self.lanes} {self.dtype}"


class Number(NamedTuple):
    is_float: bool
    value: int | None = None  # of an integer, if it is known before the kernel runs

    def __str__(self) -> str:
        if self.value is not None:
            return str(self.value)
        return "a float" if self.is_float else "an integer"


class Array(NamedTuple):
    dtype: str
    ndim: int
    writable: bool

    def __str__(self) -> str:
        return f"an array of {self.dtype}"


class TypeName(NamedTuple):
    """A string, a dtype or a class of NumPy that stands for a type."""

    name: str

    def __str__(self) -> str:
        return repr(self.name)


def type_named(text: str) -> TypeName:
    """By oneDNN's name or by NumPy's."""
    short = {dtype.name: name for dtype, name in dtypes.NAMES.items()}
    return TypeName(short.get(text, text))


# A list describes a tuple. Anything else that a reader may pass is described in words.
Operand: TypeAlias = "Kind | Number | Array | TypeName | list[Operand] | str | None"


def common(name: str, operands: Sequence[Operand], takes: Sequence[str]) -> Kind:
    """The one kind of vector among operands that meet lane by lane."""
    kinds = list(dict.fromkeys(x for x in operands if isinstance(x, Kind)))
    if not kinds:
        raise TypeError(
            f"{name} takes a vector, but got {' and '.join(map(_words, operands))}. "
            "Make one with simd.load or simd.full."
        )
    kind, *others = kinds
    for other in others:
        way_out = (
            "Give both the same number of lanes."
            if other.lanes != kind.lanes
            else "Convert one with .astype(...)."
        )
        raise TypeError(f"{name} got {kind} and {other}. {way_out}")
    if kind.dtype not in takes:
        way_out = (
            "Turn it into numbers with simd.where(mask, 1, 0)."
            if kind.dtype == "bool"
            else f"Convert it with .astype({takes[0]!r})."
        )
        raise TypeError(f"{name} does not take {kind}. {way_out}")
    for x in operands:
        if not isinstance(x, Kind):
            _check_beside(name, x, kind)
    return kind


def _check_beside(name: str, x: Operand, kind: Kind) -> None:
    """A number stands for itself in every lane, if the lanes can hold it."""
    if not isinstance(x, Number):
        raise TypeError(
            f"{name} got {_words(x)}, where it takes a vector or a number. "
            "simd.load makes a vector from an array."
        )
    if kind.dtype not in NUMBERS:
        raise TypeError(f"{name} got a number beside {kind}. Pass two of that kind.")
    if kind.dtype in INTEGERS and x.is_float:
        raise TypeError(
            f"{name} got a float beside {kind}. Pass an integer, or convert the vector "
            "with .astype('f32')."
        )
    # Signed or not, so that 0xFF000000 can be a pattern of bits.
    fits = range(-(1 << kind.bits - 1), 1 << kind.bits)
    if kind.dtype in INTEGERS and x.value is not None and x.value not in fits:
        raise TypeError(
            f"{name} got {x.value}, which does not fit the lanes of {kind}. "
            "Widen them with .astype(...)."
        )


def _words(x: Operand) -> str:
    return f"a tuple of {len(x)}" if isinstance(x, list) else str(x)


def _constant(name: str, argument: str, x: Operand, most: int) -> int:
    if not isinstance(x, Number) or x.value is None:
        raise TypeError(
            f"{name}: {argument} must be an integer that is known when the kernel is "
            "compiled: a literal, simd.LANES or a global. Work out a value such as "
            "WIDTH = 2 * simd.LANES outside the kernel."
        )
    if not 1 <= x.value <= most:
        raise ValueError(f"{name}: {argument} is {x.value}. Pass 1 to {most}.")
    return x.value


def _lane_type(name: str, dtype: Operand, takes: Sequence[str]) -> str:
    if isinstance(dtype, TypeName) and dtype.name in takes:
        return dtype.name
    raise TypeError(
        f"{name}: dtype is {_words(dtype)}. Pass one of {', '.join(map(repr, takes))} "
        "as a constant, or the same type of NumPy, such as np.float32."
    )


def is_integer(x: Operand) -> bool:
    return isinstance(x, Number) and not x.is_float


def place(name: str, array: Operand, index: Operand, count: Operand = None) -> Array:
    if not isinstance(array, Array):
        raise TypeError(f"{name}: array is {_words(array)}. Pass a NumPy array.")
    indices = index if isinstance(index, list) else [index]
    if len(indices) != array.ndim or not indices or not all(map(is_integer, indices)):
        raise TypeError(
            f"{name}: index is {_words(index)}, but the array has ndim={array.ndim}. "
            "Pass a tuple with one integer for each axis: the place of the first lane."
        )
    if count is not None and not is_integer(count):
        raise TypeError(f"{name}: count is {_words(count)}. Pass an integer, or None.")
    return array


def _element(name: str, array: Array) -> str:
    if array.dtype not in NUMBERS:
        way_out = (
            "Pass array.view(np.uint16), and use v.view(...) in the kernel."
            if array.dtype in HALVES
            else "Make it with dtype=np.float32 or np.int32."
        )
        raise TypeError(f"{name} got {array}, which lanes cannot hold. {way_out}")
    return array.dtype


def load(
    array: Operand, index: Operand, lanes: Operand, count: Operand, fill: Operand
) -> Kind:
    name = "simd.load"
    dtype = _element(name, place(name, array, index, count))
    kind = Kind(dtype, _constant(name, "lanes", lanes, MOST_LANES))
    return common(f"{name}'s fill", [kind, fill], NUMBERS)


def store(
    array: Operand, index: Operand, v: Operand, count: Operand, stream: Operand
) -> Kind:
    name = "simd.store"
    array = place(name, array, index, count)
    dtype, kind = _element(name, array), common(name, [v], NUMBERS + HALVES)
    if kind.dtype != dtype:
        method = "view" if kind.dtype in HALVES else "astype"
        raise TypeError(f"{name} got {kind} for {array}. Store v.{method}({dtype!r}).")
    if not array.writable:
        raise TypeError(f"{name}: the array is read-only. Pass one that is writable.")
    if not is_integer(stream):
        raise TypeError(f"{name}: stream is {_words(stream)}. Pass True or False.")
    return kind


def gaps(name: str) -> str:
    return (
        f"{name} needs neighbours in memory, but the array's last axis has gaps or runs"
        " backwards, as in x.T or x[:, ::2]. Pass np.ascontiguousarray(x)."
    )


def _type_for(*numbers: Operand) -> str:
    return "s32" if all(map(is_integer, numbers)) else "f32"


def full(lanes: Operand, value: Operand, dtype: Operand) -> Kind:
    name = "simd.full"
    dtype = TypeName(_type_for(value)) if dtype is None else dtype
    return common(name, [_made(name, lanes, dtype), value], NUMBERS)


def arange(lanes: Operand, dtype: Operand) -> Kind:
    return _made("simd.arange", lanes, TypeName("s32") if dtype is None else dtype)


def tile(rows: Operand, lanes: Operand, dtype: Operand) -> tuple[int, Kind]:
    kind = _made("simd.tile", lanes, TypeName("f32") if dtype is None else dtype)
    return _constant("simd.tile", "rows", rows, MOST_ROWS), kind


def _made(name: str, lanes: Operand, dtype: Operand) -> Kind:
    count = _constant(name, "lanes", lanes, MOST_LANES)
    return Kind(_lane_type(name, dtype, NUMBERS), count)


def tile_row(rows: int, row: Operand) -> None:
    if not isinstance(row, Number) or row.is_float:
        raise TypeError(f"a tile is indexed by one integer, not by {_words(row)}.")
    if row.value is not None and not 0 <= row.value < rows:
        raise IndexError(f"a tile of {rows} rows has no row {row.value}.")


def where(mask: Operand, x: Operand, y: Operand) -> Kind:
    name = "simd.where"
    if not isinstance(mask, Kind) or mask.dtype != "bool":
        raise TypeError(
            f"{name}: mask is {_words(mask)}. Pass a comparison, such as v > 0."
        )
    plain = not isinstance(x, Kind) and not isinstance(y, Kind)
    made = [Kind(_type_for(x, y), mask.lanes)] if plain else []
    kind = common(name, [*made, x, y], NUMBERS + HALVES + MASK)
    if kind.lanes != mask.lanes:
        raise TypeError(f"{name} got {mask} for {kind}. Give both as many lanes.")
    return kind


def astype(v: Kind, dtype: Operand) -> Kind:
    common("astype", [v], NUMBERS + HALVES)
    return Kind(_lane_type("astype", dtype, NUMBERS + HALVES), v.lanes)


def view(v: Kind, dtype: Operand) -> Kind:
    common("view", [v], NUMBERS + HALVES)
    one = Kind(_lane_type("view", dtype, NUMBERS + HALVES), 1)
    lanes, rest = divmod(v.lanes * v.bits, one.bits)
    if rest:
        raise TypeError(
            f"view: {v} is no whole number of {one.dtype}. Give it a multiple of "
            f"{one.bits // v.bits} lanes."
        )
    return Kind(one.dtype, lanes)


def folded(method: str, v: Kind) -> Kind:
    """The lanes in which sum, max or min works. Narrow integers are summed in s32."""
    common(method, [v], NUMBERS)
    return Kind("s32", v.lanes) if method == "sum" and v.bits < 32 else v


def vectors(name: str, *operands: Operand) -> Kind:
    """Of operations that move lanes, and so have no use for a number."""
    for x in operands:
        common(name, [x], NUMBERS + HALVES + MASK)
    return common(name, operands, NUMBERS + HALVES + MASK)


def pick(v: Operand, lanes: Operand, other: Operand) -> Kind:
    name = "simd.pick"
    sources = [v] if other is None else [v, other]
    kind = vectors(name, *sources)
    if isinstance(lanes, Kind) and lanes.dtype in INTEGERS:
        return Kind(kind.dtype, lanes.lanes)
    if not (isinstance(lanes, list) and lanes and all(map(is_integer, lanes))):
        raise TypeError(
            f"{name}: lanes is {_words(lanes)}. Pass a tuple of integers, or a vector "
            "of integers."
        )
    for x in lanes:
        if isinstance(x, Number) and x.value is not None:
            check_lane(x.value, kind.lanes * len(sources))
    return Kind(kind.dtype, len(lanes))


def check_lane(lane: int, lanes: int) -> None:
    if not 0 <= lane < lanes:
        raise IndexError(f"simd.pick: there is no lane {lane}. Pass 0 to {lanes - 1}.")


def zipped(lanes: int, half: int) -> list[int]:
    """The picks of the first half (0) or the second (1) of a0 b0 a1 b1 ...

    >>> zipped(4, 0), zipped(4, 1)
    ([0, 4, 1, 5], [2, 6, 3, 7])
    """
    places = range(half * lanes, (half + 1) * lanes)
    return [k // 2 + k % 2 * lanes for k in places]


def dot(sums: Operand, a: Operand, b: Operand) -> Kind:
    name = "simd.dot"
    kind = common(f"{name}'s sums", [sums], ["s32"])
    for argument, x, takes in (("a", a, ["u8", "s8"]), ("b", b, ["s8"])):
        if common(f"{name}'s {argument}", [x], takes).lanes != 4 * kind.lanes:
            raise TypeError(
                f"{name}: {argument} is {x}, but {kind.lanes} sums need "
                f"{4 * kind.lanes} lanes: four for each."
            )
    return kind
