"""Everything about a call but `a` and `b`.

A *plain* call has alpha 1, beta 0, scales of 1, zero points of 0, no gaps between rows,
and zeros in c. A *twist* changes one of these things. If a kernel is right on the plain
call and wrong with one twist, that twist is to blame.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.random import Generator

import tilebook_reference as ref
from tilebook.core.granularity import grid_of
from tilebook.testing.gemm import probes
from tilebook.testing.gemm.contract import SCALES, ZERO_POINTS, Contract
from tilebook.testing.gemm.probes import LARGE, MEDIUM, SMALL, Family, Matrix, Shape
from tilebook.testing.gemm_types import has_nan, whole_range

# The name of an argument and its value, or one of these two kinds.
Twists = Mapping[str, Any]
OLD_C = "old c"  # what c holds before the call: "numbers" or "NaN"
FENCE = "fence "  # and a buffer's name: its "start" or "end" touches forbidden memory

# Powers of two, so that sums stay exact. The gaps differ, so that a mix-up shows.
_VALUES: dict[str, tuple[Any, ...]] = {
    **{"lda": (3,), "ldb": (5,), "ldc": (7,), "trans_a": (1,), "trans_b": (1,)},
    **{"alpha": (2.0, -0.5), "beta": (1.0, -1.0, 0.25)},
    **dict.fromkeys((*SCALES[:2], *ZERO_POINTS[:2]), ("drawn",)),
    # An even zero point gives one result, whether it is added before rounding or after.
    **{"c_scale": (4.0, 0.5), "c_zero_point": (2,)},
}
# With zero points and scales, a product of SMALL takes up to 128 of f32's 2**24 steps.
_LONGEST_EXACT_K = 2**16


def choices(contract: Contract, fences: bool) -> dict[str, tuple[Any, ...]]:
    """The twists that this kernel must bear, each with the values to try."""
    found: dict[str, tuple[Any, ...]] = {}
    if contract.takes_c:
        may_hold_nan = has_nan(contract.types.dst) and not contract.accumulates
        found[OLD_C] = ("numbers", "NaN") if may_hold_nan else ("numbers",)
    for name in contract.arguments:
        is_table = name in _VALUES and name[0] in contract.blocks and name[1] == "_"
        if fences and (name in ("a", "b", "c") or is_table):
            found[FENCE + name] = ("end", "start")
    return found | {
        name: values for name, values in _VALUES.items() if name in contract.arguments
    }


def twisted_probes(
    choices: Mapping[str, tuple[Any, ...]],
    extra: Sequence[Shape],
    multiples: Shape,
    random: Generator,
) -> Iterator[tuple[Family, Shape, Twists]]:
    """Each twist alone, and then several at once at every shape."""
    for name, values in choices.items():
        for value in values:
            for shape in (MEDIUM, LARGE):
                yield SMALL, shape, {name: value}
    for family, name in zip(probes.BYTES, ZERO_POINTS[:2], strict=True):
        if name in choices:  # as large as its type allows
            yield family, MEDIUM, {name: "drawn"}
    fences = [name for name in choices if name.startswith(FENCE)]
    others = {name: choices[name] for name in choices if name not in fences}
    for shape in probes.loop_shapes(extra, multiples):
        for side in ("end", "start") if fences else ():
            yield SMALL, shape, dict.fromkeys(fences, side)
        if others and shape[2] <= _LONGEST_EXACT_K:
            for share in (0.5, 0.9):
                some = {
                    name: values[random.integers(len(values))]
                    for name, values in others.items()
                    if random.random() < share
                }
                yield SMALL, shape, some | dict.fromkeys(fences, "end")


@dataclass(frozen=True, eq=False)
class Setting:
    """The numbers that twists stand for. `tables` has the scales and zero points that
    the kernel takes, each as a matrix with one entry for each block."""

    contract: Contract
    twists: Twists
    old_c: Matrix
    alpha: float = 1.0
    beta: float = 0.0
    tables: Mapping[str, Matrix] = field(default_factory=dict)

    def product(self, a: Matrix, b: Matrix) -> Matrix:
        return self.alpha * multiply(self.values("a", a), self.values("b", b))

    def result(self, a: Matrix, b: Matrix) -> Matrix:
        """What c must hold, before it is rounded to its type."""
        c = self.product(a, b)
        if self.beta:
            c += self.beta * self.old_c
        scale, zero_point = self.tables.get("c_scale"), self.tables.get("c_zero_point")
        c = c if scale is None else c / scale
        return c if zero_point is None else c + zero_point

    def values(self, matrix: str, stored: Matrix) -> Matrix:
        """What the stored numbers of "a" or "b" stand for."""
        block = self.contract.blocks.get(matrix, (None, None))
        if (table := self.tables.get(f"{matrix}_zero_point")) is not None:
            stored = stored - ref.spread(table, stored.shape, block)
        if (table := self.tables.get(f"{matrix}_scale")) is not None:
            stored = stored * ref.spread(table, stored.shape, block)
        return stored


def multiply(a: Matrix, b: Matrix) -> Matrix:
    """The product without BLAS, which may be the kernel under test."""
    return np.asarray(np.einsum("mk,kn->mn", a, b))


def draw_setting(
    contract: Contract, twists: Twists, a: Matrix, b: Matrix, random: Generator
) -> Setting:
    shape = len(a), b.shape[1]
    beta = twists.get("beta", float(contract.accumulates))
    if twists.get(OLD_C) == "numbers" or "beta" in twists:
        old_c = random.integers(1, 4, shape, endpoint=True).astype(np.float64)
    else:
        old_c = np.full(shape, np.nan if OLD_C in twists else 0.0)
    tables = {
        name: _draw_table(contract, name, twists, a if name[0] == "a" else b, random)
        for name in (*SCALES, *ZERO_POINTS)
        if name in contract.arguments
    }
    return Setting(contract, twists, old_c, twists.get("alpha", 1.0), beta, tables)


def _draw_table(
    contract: Contract, name: str, twists: Twists, stored: Matrix, random: Generator
) -> Matrix:
    grid = grid_of(stored.shape, contract.blocks.get(name[0], (None, None)))
    plain = 1.0 if name in SCALES else 0.0
    if twists.get(name) != "drawn":
        return np.full(grid, float(twists.get(name, plain)))
    if name in SCALES:
        values = np.array([0.5, 1, 2])
    else:
        low, high = whole_range(contract.dtype_of(name[0]))
        top = int(abs(stored).max(initial=1))
        values = np.arange(max(low, -top), min(high, top) + 1.0)
    table: Matrix = random.choice(values, grid)
    ends = values[[0, -1]]  # for the first entry, which may be the only one
    table[:1, :1] = random.choice(ends[ends != plain])
    return table
