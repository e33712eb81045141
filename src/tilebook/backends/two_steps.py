"""The general path of quantize: a back end's search for scales, then its reorder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilebook.backends import Account, Implementation, Kernel
from tilebook.backends.copies import first_taker
from tilebook.core import dtypes
from tilebook.problems import Problem, reorder, scales
from tilebook.problems.quantize import NoScaleError, Quantize
from tilebook.problems.reorder import Reorder


@dataclass(frozen=True)
class TwoSteps:
    """A Kernel. An update finds its scales in temporaries, in case it fails."""

    search: scales.FindScales
    storing: Reorder
    widen: Kernel | None  # from a quantized source to its values
    find: Kernel
    copies: list[Kernel]  # of each temporary, to its table
    store: Any
    allocate: Callable[[int], Any]

    def __call__(self, buffers: Sequence[Any], parameters: Sequence[float]) -> None:
        target, source, *rest = buffers
        count = len(self.search.results)
        tables, source_tables = rest[:count], rest[count:]
        if self.widen:
            values = self.allocate(self.search.srcs[0].nbytes)
            self.widen([values, source, *source_tables], ())
            source = values
        found = tables
        if self.copies:
            found = [self.allocate(spec.nbytes) for spec in self.search.results]
        self.find([found[0], source, *found[1:]], ())
        # Scales are not negative, so the largest bit pattern is the largest, or a NaN.
        dtype = self.search.dst.dtype
        words = np.asarray(found[0].to_host()).view(f"u{dtype.itemsize}")
        worst = words.max(keepdims=True, initial=0).view(dtype)
        if not np.isfinite(worst.astype(np.float32)):
            raise NoScaleError
        for copy, table, new in zip(self.copies, tables, found, strict=False):
            copy([table, new], ())
        self.store([target, source, *tables], ())

    @property
    def inner_loop(self) -> str:
        return getattr(self.store, "inner_loop", "")

    @property
    def source(self) -> str:
        return getattr(self.store, "source", "")

    @property
    def options(self) -> str:
        return getattr(self.store, "options", "")

    def explainer(self, problem: Problem) -> Account:
        facts, assembly = self.store.explainer(self.storing)
        steps = (
            "One kernel finds the scales. If all are finite, a reorder stores the "
            "values under them, as follows."
        )
        return Account({"steps": steps} | facts, assembly)


def two_steps(
    problem: Quantize,
    searches: Sequence[Implementation],
    reorders: Sequence[Implementation],
    allocate: Callable[[int], Any],
) -> TwoSteps:
    (src,), dst, widen = problem.srcs, problem.dst, None
    if src.scaling:
        widening = reorder.describe((src,), None, None, dtypes.BY_NAME["f32"], ())
        src, widen = widening.dst, first_taker(reorders, widening)
    table, symmetric = dst.tables[0], len(dst.tables) == 1
    search = scales.describe(
        (src,), None, table.block, dst.dtype, symmetric, table.spec.dtype
    )
    copies = [
        first_taker(reorders, Reorder((found,), own.spec))
        for found, own in zip(search.results, dst.tables, strict=True)
        if problem.is_update
    ]
    storing = Reorder((src,), dst)
    find, store = first_taker(searches, search), first_taker(reorders, storing)
    return TwoSteps(search, storing, widen, find, copies, store, allocate)
