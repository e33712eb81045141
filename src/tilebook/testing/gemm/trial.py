"""One call of the kernel under test, and what came of it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tilebook_reference as ref
from tilebook.core import dtypes
from tilebook.testing.difference import mismatches
from tilebook.testing.gemm.probes import Family, Matrix, Shape
from tilebook.testing.gemm_types import GemmTypes, is_integer, largest

_GUARD = 4096  # bytes on each side of an input
_POISON = 0x03  # a number other than 0 in every type, whichever byte it is
_LAST_F32_IN_S32 = 2**31 - 128


def multiply(a: Matrix, b: Matrix) -> Matrix:
    """The product without BLAS, which may be the kernel under test."""
    return np.asarray(np.einsum("mk,kn->mn", a, b))


@dataclass(frozen=True, eq=False)
class Trial:
    """`a` and `b` are in float64. `breach` is a fault that is plain without looking at
    values, as a cause and a sentence."""

    family: Family
    types: GemmTypes
    a: Matrix
    b: Matrix
    actual: Matrix | None
    breach: tuple[str, str] | None

    @property
    def shape(self) -> Shape:
        return len(self.a), self.b.shape[1], len(self.b)

    @cached_property
    def exact(self) -> Matrix:
        return multiply(self.a, self.b)

    @cached_property
    def values(self) -> Matrix:
        """What the kernel returned, in float64."""
        with np.errstate(invalid="ignore"):  # a signalling NaN in untouched memory
            return np.asarray(self.actual).astype(np.float64)

    @cached_property
    def wrong(self) -> NDArray[np.bool_]:
        return self.differs_from(self.exact)

    @property
    def fault(self) -> str | None:
        """The kind of failure, if there is one."""
        if self.breach:
            return self.breach[0]
        return "wrong values" if self.wrong.any() else None

    def differs_from(self, sums: Matrix) -> NDArray[np.bool_]:
        """Where the result is not `sums`, rounded and saturated. Libraries differ on
        float overflow and on the top of s32, so each of their answers will do."""
        dst = self.types.dst
        wanted = ref.convert(sums, dst).astype(np.float64)
        same = ~mismatches(wanted, self.values)
        if not is_integer(dst):
            top = largest(dst)
            same |= (sums > top) & ~(self.values < top)
            same |= (sums < -top) & ~(self.values > -top)
        elif dst == np.int32:
            same |= (sums >= 2**31) & (self.values == _LAST_F32_IN_S32)
        elif largest(dst) > 2**31:
            same |= abs(sums) > 2**31
        return np.asarray(~same)


@dataclass(frozen=True)
class Kernel:
    """The function under test."""

    fn: Callable[[Any, Any], Any]
    types: GemmTypes
    random: np.random.Generator

    def probe(self, family: Family, shape: Shape) -> Trial:
        """Run it on new data."""
        a, b = family.draw(shape, self.types, self.random)
        return self.run(family, a.astype(np.float64), b.astype(np.float64))

    def run(self, family: Family, a: Matrix, b: Matrix) -> Trial:
        inputs = {"a": _Guarded(a, self.types.src), "b": _Guarded(b, self.types.wei)}
        actual = None
        try:
            with np.errstate(all="ignore"):
                result = self.fn(inputs["a"].array, inputs["b"].array)
                if result is not None:
                    actual = np.asarray(result).copy()  # it may reuse its buffer
        except Exception as error:
            raised = "exception", f"It raised {type(error).__name__}: {error}"
            return Trial(family, self.types, a, b, None, raised)
        breach = self._misfit(actual, (len(a), b.shape[1]))
        if changed := [name for name, given in inputs.items() if given.changed()]:
            breach = "modified inputs", f"It writes to {' and '.join(changed)}."
        return Trial(family, self.types, a, b, actual, breach)

    def _misfit(
        self, actual: Matrix | None, shape: tuple[int, int]
    ) -> tuple[str, str] | None:
        if actual is None:
            return "no result", "It returns None. Is return missing?"
        if actual.shape != shape:
            return "wrong shape", f"The shape should be {shape} but is {actual.shape}."
        if actual.dtype != self.types.dst:
            wanted, got = map(dtypes.name, (self.types.dst, actual.dtype))
            return "wrong dtype", (
                f"The dtype should be {wanted} but is {got}. Convert the result, or "
                "pass the dst that it has."
            )
        return None


class _Guarded:
    """A row-major copy, aligned to 64 bytes. A kernel that reads a little past it finds
    numbers that are not 0, and one that writes there is found out."""

    def __init__(self, values: Matrix, dtype: dtypes.DType) -> None:
        size = values.size * dtype.itemsize
        self.memory = np.full(size + 2 * _GUARD + 64, _POISON, np.uint8)
        start = _GUARD + -self.memory.ctypes.data % 64
        self.array = self.memory[start : start + size].view(dtype).reshape(values.shape)
        self.array[...] = values.astype(dtype)
        self.before = self._state()

    def changed(self) -> bool:
        return self._state() != self.before

    def _state(self) -> tuple[object, ...]:
        return self.memory.tobytes(), self.array.shape, self.array.dtype
