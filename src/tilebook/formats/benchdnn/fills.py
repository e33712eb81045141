"""Stored numbers that make a wrong kernel show, and leave a right one no choice.

Moves and binary operations round in one defined way, so any numbers will do. A product
may add in any order, so its factors are whole numbers whose sums f32 holds exactly, as
in `exact_data`. Here they also lie around the zero points, and leave room for scales.
"""

from functools import lru_cache
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

import tilebook_reference as ref
from tilebook.core import dtypes
from tilebook.core.granularity import Granularity
from tilebook.core.layout import Shape
from tilebook.formats.benchdnn.job import Operand, TableOption
from tilebook.testing.gemm_types import whole_range

Random: TypeAlias = np.random.Generator

_SCALES = (0.5, 2.0, 1.0)
_FEW = 64  # a tensor this small is probably broadcast, so each value decides much


def table_of(
    x: Operand, table: TableOption | None, random: Random, *, is_scale: bool
) -> NDArray[Any]:
    """Scales or zero points, in the shape of their grid."""
    if table is None:
        return np.array(1, np.float32) if is_scale else np.array(0, np.int32)
    dtype = dtypes.BY_NAME[table.dtype]
    if table.value is not None:
        return ref.convert(np.array(table.value), dtype)
    choices: Any = _SCALES
    if not is_scale:
        unsigned = "u" in (table.dtype[0], x.dtype[0])
        choices = (2, 3, 4) if unsigned else (1, -2, 2, -1, 0)
    grid = _granularity(x, table).grid
    drawn = random.permutation(np.resize(choices, prod(grid))).reshape(grid)
    return ref.convert(drawn, dtype)


def spread(x: Operand, table: TableOption | None, values: NDArray[Any]) -> NDArray[Any]:
    """A table's value for each element."""
    if table is None or table.value is not None:
        return values
    return ref.spread(values, x.shape, _granularity(x, table).block)


def _granularity(x: Operand, table: TableOption) -> Granularity:
    return Granularity(x.shape, mask=table.mask, groups=table.groups)


def numbers(
    x: Operand, reach: float, random: Random, *, whole: bool = False, wild: bool = False
) -> NDArray[Any]:
    """Numbers up to `reach`, and few zeros. Unless they are `whole`, half of the floats
    are quarters, for ties. If `wild`, a few come from far beyond, to saturate."""
    count, top = prod(x.shape), dtypes.largest(x.dtype)
    reach = min(reach, top, reach / 2 if count < _FEW else reach)
    values = random.uniform(0, reach, count)
    values[:1] = reach  # so that a single one is neither 0 nor 1
    if whole or x.is_integer:
        values = np.ceil(values)
    else:
        values[::2] = np.ceil(values[::2] * 4) / 4
    if wild and count >= _FEW:
        values[::13] = np.exp2(random.uniform(-12, 32, len(values[::13])))
    if x.dtype[0] != "u" and x.dtype != "e8m0":
        values[1::3] *= -1
    values = random.permutation(values.clip(-top - x.is_integer, top))
    return ref.convert(values.reshape(x.shape), dtypes.BY_NAME[x.dtype])


def terms(x: Operand, op: str, axes: Shape, aim: float, random: Random) -> NDArray[Any]:
    """Rows whose reductions are near `aim`. In a long row only some chosen elements
    count, so that no result saturates, and losing one of them shows."""
    dtype, length = dtypes.BY_NAME[x.dtype], prod(x.shape[axis] for axis in axes)
    top = min(max(aim, 4), 256, dtypes.largest(x.dtype))
    count = {"mean": length, "mul": 2, "max": 1, "min": 1}.get(op, aim / 4)
    chosen = random.random(x.shape) * length < count
    last = (slice(-1 if k in axes else 0, None) for k in range(len(x.shape)))
    chosen[tuple(last)] = True  # a tail is what kernels drop
    if op in ("max", "min"):  # the chosen ones lie in the half of the range that wins
        bottom, upper = max(whole_range(dtype)[0], -top), chosen == (op == "max")
        values = bottom + (top - bottom) * (random.random(x.shape) + upper) / 2
    else:
        drawn = numbers(x, top if op == "mean" else 3, random).astype(float)
        values = np.where(chosen, drawn, 1 if op == "mul" else 0)
    return ref.convert(values, dtype)


class Factor(NamedTuple):
    """One side of a product, as its distances from the zero point."""

    low: int
    high: int
    density: float = 1.0

    @property
    def choices(self) -> NDArray[np.int32]:
        every = np.arange(self.low, self.high + 1, dtype=np.int32)
        return np.extract(every != 0, every)


def factors(a: Operand, b: Operand, depth: int, aim: float) -> tuple[Factor, Factor]:
    """The widest ranges whose sums are exact, and whose scaled sums are near `aim`."""
    limit = 2.0**23  # the other half of f32's whole numbers is for a bias
    for scale in filter(None, (a.scale, b.scale)):
        if scale.value is None:
            limit *= min(_SCALES) / max(_SCALES)
        aim /= max(_SCALES) if scale.value is None else scale.value or 1
    sides = ((x.dtype, _middle(x)) for x in (a, b))
    return _fit(*sides, max(depth, 1), aim, limit, prod(a.shape) >= prod(b.shape))


def _middle(x: Operand) -> int:
    """The zero point, or the middle of those that `table_of` chooses."""
    if x.zero_point and x.zero_point.value is None:
        return 2 * ("u" in (x.zero_point.dtype[0], x.dtype[0]))
    return int((x.zero_point and x.zero_point.value) or 0)


@lru_cache(maxsize=1024)
def _fit(
    a: tuple[str, int],
    b: tuple[str, int],
    depth: int,
    aim: float,
    limit: float,
    thin_a: bool,
) -> tuple[Factor, Factor]:
    def size(left: Factor, right: Factor, terms: float) -> float:
        """The root of the mean square of a sum."""
        x, y = (side.choices.astype(float) for side in (left, right))
        squares = terms * np.mean(x * x) * np.mean(y * y)
        return float(np.sqrt(squares + (terms * x.mean() * y.mean()) ** 2))

    tops = [4096, 4096]
    while True:
        left, right = _around(*a, tops[0]), _around(*b, tops[1])
        worst = depth * prod(max(-x.low, x.high) for x in (left, right))
        if tops == [1, 1] or (worst <= limit and size(left, right, depth) <= aim):
            break
        tops[tops.index(max(tops))] = max(tops) * 3 // 4
    terms = float(depth)
    while terms > 4 and size(left, right, terms) > aim:
        terms *= 0.8
    # Only a side that can equal its zero point can be thinned out.
    if left.low <= 0 <= left.high and (thin_a or not right.low <= 0 <= right.high):
        return left._replace(density=terms / depth), right
    return left, right._replace(density=terms / depth)


def _around(dtype: str, point: int, top: int) -> Factor:
    low, high = whole_range(dtypes.BY_NAME[dtype])
    centre = min(max(point, low), high)
    return Factor(max(low, centre - top) - point, min(high, centre + top) - point)


def factor(
    x: Operand, side: Factor, k_axis: int, points: NDArray[Any], random: Random
) -> NDArray[Any]:
    """Stored numbers at these distances from each element's zero point."""
    choices, dtype = side.choices, dtypes.BY_NAME[x.dtype]
    distances = choices[random.integers(len(choices), size=x.shape, dtype=np.int16)]
    if side.density < 1:
        kept = random.random(x.shape, np.float32) < side.density
        np.moveaxis(kept, k_axis, 0)[-1:] = True  # a tail is what kernels drop
        distances *= kept
    stored = (distances + points.astype(np.int32)).clip(*whole_range(dtype))
    return ref.convert(stored, dtype)
