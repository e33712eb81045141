"""One call of the quantizer under test, and what came of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from tilebook.api.tensor import Tensor
from tilebook.core import dtypes
from tilebook.core.dtypes import DType
from tilebook.core.granularity import grid_of
from tilebook.testing.calls.buffers import FAINT, HARMLESS, Buffer, unpack_rows
from tilebook.testing.calls.caller import Caller
from tilebook.testing.calls.outcome import Breach, Outcome, misfit
from tilebook.testing.gemm_types import is_integer, whole_range
from tilebook.testing.quantizer.data import whole_steps
from tilebook.testing.quantizer.scheme import OUTPUTS, Matrix, Scheme, Shape, Tables

_STALE = 3  # what a result holds before the call: not the 0 that it may have to get


@dataclass(frozen=True, eq=False)
class Sample:
    """`tables` are those that the quantizer was given, or else those that it found.
    After a breach, `stored` is None and `tables` are the right ones."""

    x: Matrix
    tables: Tables
    stored: Matrix | None = None
    breach: Breach | None = None


@dataclass(frozen=True)
class Finding:
    """A fault. `wanted` is what should have been stored, and None if the fault is in
    the sample's tables or is its breach."""

    cause: str
    advice: str
    sample: Sample
    wanted: Matrix | None = None


@dataclass(frozen=True)
class Quantizer:
    """The function under test. `fence` is a buffer's name and one of its ends."""

    caller: Caller
    scheme: Scheme
    fence: tuple[str, Literal["start", "end"]] | None = None
    guarded: bool = True

    def run(self, x: Matrix, tables: Tables) -> Sample:
        """A quantizer that finds its own scales does not see `tables`."""
        outcome = self.caller(self.arguments(x, tables))
        results = _results(self.scheme, outcome, x.shape)
        if isinstance(results, Breach):
            return Sample(x, tables, breach=results)
        stored, *found = results
        return Sample(x, Tables(*found, *tables[len(found) :]), stored)

    def one_block(
        self, sample: Sample, at: Sequence[int], fails: Callable[[Sample], object]
    ) -> Sample:
        """The block that holds element `at`, if it also fails by itself."""
        elements, blocks = [], []
        axes = zip(at, self.scheme.block, whole_steps(self.scheme), strict=True)
        for index, size, step in axes:
            start = index - index % step
            cut = slice(start, start + step) if size else slice(None)
            elements.append(cut)
            blocks.append(slice(start // size, cut.stop // size) if size else cut)
        tables = Tables(*(table[tuple(blocks)] for table in sample.tables))
        alone = self.run(sample.x[tuple(elements)], tables)
        return alone if fails(alone) else sample

    def arguments(self, x: Matrix, tables: Tables) -> dict[str, Any]:
        scheme = self.scheme
        scale = tables.scale.astype(scheme.scale_dtype)
        is_signed = whole_range(scheme.dtype)[0] < 0
        zero_point = tables.zero_point.astype(np.int8 if is_signed else np.uint8)
        known: dict[str, Any] = {"rows": len(x), "columns": x.shape[1]}
        for name, values in (("x", x), ("scale", scale), ("zero_point", zero_point)):
            known[name] = Buffer(values, HARMLESS)
        if scheme.block == (None, None):
            known |= {"scale": tables.scale.item(), "zero_point": zero_point.item()}
        results = (
            np.full(x.shape, _STALE, scheme.dtype),
            np.full_like(scale, np.nan),
            np.full_like(zero_point, _STALE),
        )
        for name, values in zip(OUTPUTS, results, strict=True):
            packed = dtypes.bits(values.dtype) == 4
            known[name] = Buffer(values, FAINT, is_result=True, packed=packed)
        if self.fence:
            name, side = self.fence
            known[name] = replace(known[name], fence=side, guarded=self.guarded)
        return {name: known[name] for name in scheme.arguments}


def collect(result: Any) -> list[Matrix]:
    """The arrays in what a quantizer returns."""
    if isinstance(result, Tensor) and result.quant is not None:
        if result.quant.offset is not None:
            raise ValueError(
                f"its result has {result.quant!r}, but no offset is checked. "
                "Return a Tensor with only scales and zero points."
            )
        result = result, result.quant.scale, result.quant.zero_point
    parts = result if isinstance(result, tuple) else (result,)
    return [np.asarray(part).copy() for part in parts]


def _results(scheme: Scheme, outcome: Outcome, shape: Shape) -> list[Matrix] | Breach:
    """The stored numbers, then any scales and zero points that it found, in f32."""
    if outcome.breach:
        return outcome.breach
    count = (2 if scheme.symmetric else 3) if scheme.finds_scales else 1
    if scheme.takes_out:
        parts = [outcome.written[name] for name in OUTPUTS[:count]]
    elif len(parts := (outcome.returned or [])[:count]) < count:
        wanted = ", ".join(("stored", "scale", "zero_point")[:count])
        return Breach("no result", f"It should return {wanted}.")
    stored, *tables = parts
    stored = _unpacked(stored, shape, scheme.dtype)
    if breach := misfit(stored, shape, scheme.dtype, "dtype"):
        return breach
    grid = grid_of(shape, scheme.block)
    for name, table in zip(("scales", "zero points"), tables, strict=False):
        if table.size != np.prod(grid) or table.dtype not in dtypes.NAMES:
            return Breach(
                "wrong shape",
                f"Its {name} should be numbers of shape {grid}, one for each block, "
                f"but are {table.dtype} of shape {table.shape}. Is block right?",
            )
    tables = [table.reshape(grid) for table in tables]
    with np.errstate(all="ignore"):
        return [x.astype(np.float32) for x in (stored, *tables)]


def _unpacked(stored: Matrix, shape: Shape, dtype: DType) -> Matrix:
    """Four-bit values may come two to a byte, or as whole numbers of a byte each."""
    if dtypes.bits(dtype) != 4 or stored.dtype not in (np.uint8, np.int8):
        return stored
    rows, columns = shape
    if stored.shape == shape and is_integer(dtype):
        narrow = stored.astype(dtype)
        return narrow if (narrow.astype(stored.dtype) == stored).all() else stored
    if stored.size == rows * ((columns + 1) // 2):
        return unpack_rows(stored.view(np.uint8).reshape(rows, -1), columns, dtype)
    return stored
