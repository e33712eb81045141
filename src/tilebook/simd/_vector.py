"""Vectors and tiles in plain Python, as a checked kernel sees them."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tilebook_reference as reference
from tilebook.core import dtypes
from tilebook.simd import _rules
from tilebook.simd._lanewise import FOLDS, OPERATORS, Lanewise
from tilebook.simd._rules import Kind, Operand

_Method = Callable[["Vector", Any], "Vector"]


def _operator(function: Callable[..., Any], reflected: bool = False) -> _Method:
    if reflected:
        return lambda v, other: lanewise(OPERATORS[function], other, v)
    return lambda v, other: lanewise(OPERATORS[function], v, other)


def _both_ways(function: Callable[..., Any]) -> tuple[_Method, _Method]:
    return _operator(function), _operator(function, reflected=True)


class Vector:
    """Lanes of one type. Like a number, a vector never changes."""

    __array_ufunc__ = None  # or a NumPy number on the left would make an array of it

    def __init__(self, values: NDArray[Any]) -> None:
        self._values = values
        self._kind = Kind(dtypes.name(values.dtype), len(values))

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __and__, __rand__ = _both_ways(operator.and_)
    __or__, __ror__ = _both_ways(operator.or_)
    __xor__, __rxor__ = _both_ways(operator.xor)
    __lshift__, __rlshift__ = _both_ways(operator.lshift)
    __rshift__, __rrshift__ = _both_ways(operator.rshift)
    __lt__, __le__ = _operator(operator.lt), _operator(operator.le)
    __gt__, __ge__ = _operator(operator.gt), _operator(operator.ge)
    __eq__, __ne__ = _operator(operator.eq), _operator(operator.ne)  # type: ignore[assignment]

    def __neg__(self) -> "Vector":
        return lanewise(OPERATORS[operator.neg], self)

    def __invert__(self) -> "Vector":
        return lanewise(OPERATORS[operator.invert], self)

    def __abs__(self) -> "Vector":
        return lanewise(OPERATORS[abs], self)

    def __bool__(self) -> bool:
        raise TypeError(_rules.NO_TRUTH)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._values, dtype)

    def __repr__(self) -> str:
        lanes = np.array2string(self._values, max_line_width=10**6)
        return f"{self._kind.dtype} {lanes}"

    def sum(self) -> Any:
        return self._fold("sum")

    def max(self) -> Any:
        return self._fold("max")

    def min(self) -> Any:
        return self._fold("min")

    def astype(self, dtype: Any) -> "Vector":
        kind = _rules.astype(self._kind, describe(dtype))
        return Vector(reference.convert(self._values, dtypes.BY_NAME[kind.dtype]))

    def view(self, dtype: Any) -> "Vector":
        kind = _rules.view(self._kind, describe(dtype))
        return Vector(self._values.view(dtypes.BY_NAME[kind.dtype]))

    def _fold(self, method: str) -> Any:
        """In the order of `Vec.fold`."""
        x = self._values.astype(dtypes.BY_NAME[_rules.folded(method, self._kind).dtype])
        while half := len(x) // 2:
            low, high, odd = np.split(x, [half, 2 * half])
            x = np.append(lanewise(FOLDS[method], Vector(low), Vector(high)), odd)
        return x[0]


class Tile:
    """A fixed number of vectors, each of which can be replaced."""

    def __init__(self, rows: int, kind: Kind) -> None:
        self._kind, self._rows = kind, [Vector(lanes_of(0, kind))] * rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, row: int) -> Vector:
        _rules.tile_row(len(self), describe(row))
        return self._rows[row]

    def __setitem__(self, row: int, v: Vector | float) -> None:
        _rules.tile_row(len(self), describe(row))
        _rules.common("a tile", [self._kind, describe(v)], _rules.NUMBERS)
        self._rows[row] = Vector(lanes_of(v, self._kind))

    def __repr__(self) -> str:
        return "\n".join(map(repr, self._rows))


def describe(x: Any) -> Operand:
    """A value of Python, as the rules see it."""
    if isinstance(x, Vector):
        return x._kind
    if isinstance(x, int | np.integer | np.bool_):
        return _rules.Number(False, int(x))
    if isinstance(x, float | np.floating):
        return _rules.Number(True)
    if isinstance(x, np.ndarray):
        return _rules.Array(dtypes.name(x.dtype), x.ndim, x.flags.writeable)
    if isinstance(x, str):
        return _rules.type_named(x)
    if isinstance(x, np.dtype) or (isinstance(x, type) and issubclass(x, np.number)):
        return _rules.TypeName(dtypes.name(np.dtype(x)))
    if isinstance(x, tuple):
        return [describe(item) for item in x]
    return None if x is None else f"of type {type(x).__name__}"


def lanes_of(x: Any, kind: Kind) -> NDArray[Any]:
    """Those of a vector, or a number in every lane."""
    if isinstance(x, Vector):
        return x._values
    with np.errstate(over="ignore"):
        return np.full(kind.lanes, x).astype(dtypes.BY_NAME[kind.dtype])


def lanewise(operation: Lanewise, *operands: Any) -> Vector:
    kind, _ = operation.kinds(*map(describe, operands))
    assert operation.in_numpy
    with np.errstate(all="ignore"):  # a CPU does not warn of overflow either
        return Vector(operation.in_numpy(*(lanes_of(x, kind) for x in operands)))
