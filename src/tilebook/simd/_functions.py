"""The public functions. These bodies are what a checked kernel runs."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from tilebook.simd import _rules
from tilebook.simd._lanewise import FUNCTIONS
from tilebook.simd._vector import Tile, Vector, describe, lanes_of, lanewise

Index = int | tuple[int, ...]


def load(
    array: NDArray[Any],
    index: Index,
    lanes: int,
    count: int | None = None,
    fill: Vector | float = 0,
) -> Vector:
    """`lanes` neighbours along the last axis, starting at `array[index]`.

    With `count`, only that many are read, and the other lanes hold `fill`. A count
    above `lanes` reads them all, and one of 0 or less reads nothing.

    >>> load(np.arange(6, dtype="f4"), 4, 4, count=2, fill=-1)
    f32 [ 4.  5. -1. -1.]
    """
    kind = _rules.load(*map(describe, (array, index, lanes, count, fill)))
    there = _stretch("simd.load", array, index, lanes, count)
    return Vector(np.concatenate([there, lanes_of(fill, kind)[len(there) :]]))


def store(
    array: NDArray[Any],
    index: Index,
    v: Vector,
    count: int | None = None,
    stream: bool = False,
) -> None:
    """Write the lanes of `v`, or the first `count` of them, from `array[index]` on.

    `stream` writes past the caches, which suits a result too large for them. It needs
    a whole vector and an aligned address, such as a multiple of 64 bytes. Any other
    store is made as usual.

    >>> y = np.zeros(4, "i4")
    >>> store(y, 1, full(4, 7), count=2)
    >>> y.tolist()
    [0, 7, 7, 0]
    """
    kind = _rules.store(*map(describe, (array, index, v, count, stream)))
    there = _stretch("simd.store", array, index, kind.lanes, count)
    there[:] = lanes_of(v, kind)[: len(there)]


def _stretch(
    name: str, array: NDArray[Any], index: Index, lanes: int, count: int | None
) -> NDArray[Any]:
    """The elements that a load or a store touches."""
    if array.size and array.shape[-1] > 1 and array.strides[-1] != array.itemsize:
        raise ValueError(_rules.gaps(name))
    touched = lanes if count is None else min(int(count), lanes)
    if touched <= 0:
        return np.empty(0, array.dtype)
    *outer, first = map(int, index if isinstance(index, tuple) else [index])
    for axis, at in enumerate(outer):
        if not 0 <= at < array.shape[axis]:
            raise IndexError(
                f"{name} uses index {at} of axis {axis}, in an array of shape "
                f"{array.shape}."
            )
    length = array.shape[-1]
    if not 0 <= first <= length - touched:
        raise IndexError(
            f"{name} touches elements {first} to {first + touched - 1} of the last "
            f"axis, in an array of shape {array.shape}."
            + (" At a tail, pass count= with the number left." * (0 <= first < length))
        )
    row: NDArray[Any] = array[tuple(outer)]
    return row[first : first + touched]


def prefetch(array: NDArray[Any], index: Index) -> None:
    """Start to bring `array[index]` into the cache. An index outside is harmless."""
    _rules.place("simd.prefetch", describe(array), describe(index))


def full(lanes: int, value: float, dtype: Any = None) -> Vector:
    """`value` in every lane. Without `dtype`, a float gives f32 and an integer s32.

    >>> full(4, 0.5)
    f32 [0.5 0.5 0.5 0.5]
    """
    return Vector(lanes_of(value, _rules.full(*map(describe, (lanes, value, dtype)))))


def arange(lanes: int, dtype: Any = None) -> Vector:
    """Each lane holds its own number, as s32 unless `dtype` says otherwise.

    >>> arange(4) < 3
    bool [ True  True  True False]
    """
    kind = _rules.arange(describe(lanes), describe(dtype))
    return Vector(lanes_of(np.arange(kind.lanes), kind))


def tile(rows: int, lanes: int, dtype: Any = None) -> Tile:
    """`rows` vectors of zeros, f32 unless `dtype` says otherwise: `tile[m] = ...`.

    They stay in registers if there are enough, and if the loops that index the tile
    run over a constant range. A tile lives until the line that made it runs again, so
    a kernel may pass it to another, but must not return it.

    >>> sums = tile(2, 4)
    >>> sums[1] += 3
    >>> sums
    f32 [0. 0. 0. 0.]
    f32 [3. 3. 3. 3.]
    """
    return Tile(*_rules.tile(*map(describe, (rows, lanes, dtype))))


def where(mask: Vector, x: Vector | float, y: Vector | float) -> Vector:
    """`x` in the lanes where `mask` is true, and `y` in the others.

    >>> where(arange(4) < 3, 1.0, 0.0)
    f32 [1. 1. 1. 0.]
    """
    kind = _rules.where(*map(describe, (mask, x, y)))
    return Vector(np.where(mask._values, lanes_of(x, kind), lanes_of(y, kind)))


def fma(x: Vector | float, y: Vector | float, z: Vector | float) -> Vector:
    """`x * y + z` in f32: one instruction and one rounding, if the CPU has that."""
    return lanewise(FUNCTIONS["fma"], x, y, z)


def minimum(x: Vector | float, y: Vector | float) -> Vector:
    """The smaller in each lane. NaN on either side gives NaN, and a tie gives `y`."""
    return lanewise(FUNCTIONS["minimum"], x, y)


def maximum(x: Vector | float, y: Vector | float) -> Vector:
    """The larger in each lane. NaN on either side gives NaN, and a tie gives `y`."""
    return lanewise(FUNCTIONS["maximum"], x, y)


def sqrt(v: Vector) -> Vector:
    """The square root of each f32, correctly rounded."""
    return lanewise(FUNCTIONS["sqrt"], v)


def rint(v: Vector) -> Vector:
    """The nearest whole number, still as f32. A tie goes to the even one."""
    return lanewise(FUNCTIONS["rint"], v)


def exp(v: Vector) -> Vector:
    """e to the power of each f32, as the post-op `exp` approximates it."""
    return _as_compiled(exp, v)


def log(v: Vector) -> Vector:
    """The natural logarithm of each f32, as the post-op `log` approximates it."""
    return _as_compiled(log, v)


def tanh(v: Vector) -> Vector:
    """The hyperbolic tangent of each f32, as the post-op `tanh` approximates it."""
    return _as_compiled(tanh, v)


def _as_compiled(function: Callable[[Vector], Vector], v: Vector) -> Vector:
    """An approximation has bits of its own, which NumPy's function would not give."""
    FUNCTIONS[function.__name__].kinds(describe(v))
    values = v._values.copy()
    _in_place(function)(values)
    return Vector(values)


@cache
def _in_place(function: Callable[[Vector], Vector]) -> Any:
    @numba.njit
    def apply(x: NDArray[Any]) -> None:
        for at in range(len(x)):
            store(x, at, function(load(x, at, 1)))

    return apply


def pick(
    v: Vector, lanes: tuple[int, ...] | Vector, other: Vector | None = None
) -> Vector:
    """The given lanes of `v`, in that order. Those of `other` are numbered on from it.

    `lanes` is a tuple, or a vector of integers: a lookup in a table that lies in
    registers. The result has as many lanes as `lanes` names.

    >>> pick(arange(4), (3, 3, 4), other=full(4, 9))
    s32 [3 3 9]
    """
    _rules.pick(*map(describe, (v, lanes, other)))
    table = v._values if other is None else np.append(v._values, other._values)
    for lane in np.asarray(lanes):
        _rules.check_lane(int(lane), len(table))
    return Vector(table[np.asarray(lanes, np.intp)])


def zip_low(a: Vector, b: Vector) -> Vector:
    """The lanes of the first halves of `a` and `b`, taken in turn.

    >>> zip_low(arange(4), arange(4) + 10)
    s32 [ 0 10  1 11]
    """
    kind = _rules.vectors("simd.zip_low", describe(a), describe(b))
    return pick(a, tuple(_rules.zipped(kind.lanes, 0)), b)


def zip_high(a: Vector, b: Vector) -> Vector:
    """The lanes of the second halves of `a` and `b`, taken in turn.

    >>> zip_high(arange(4), arange(4) + 10)
    s32 [ 2 12  3 13]
    """
    kind = _rules.vectors("simd.zip_high", describe(a), describe(b))
    return pick(a, tuple(_rules.zipped(kind.lanes, 1)), b)


def dot(sums: Vector, a: Vector, b: Vector) -> Vector:
    """`sums`, with four neighbouring products of `a` and `b` added to each s32 lane.

    `a` is u8 or s8, and `b` is s8. The sums wrap and never saturate, whether or not the
    CPU has an instruction for this.

    >>> dot(full(2, 100), arange(8, "u8"), full(8, -1, "s8"))
    s32 [94 78]
    """
    _rules.dot(*map(describe, (sums, a, b)))
    products = a._values.astype(np.int32) * b._values
    return Vector(sums._values + products.reshape(-1, 4).sum(axis=1, dtype=np.int32))
