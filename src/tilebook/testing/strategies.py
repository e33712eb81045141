"""Hypothesis strategies for testing your own code on awkward tensors."""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

import tilebook_reference as ref
from tilebook.api.creation import from_buffer
from tilebook.api.tensor import Tensor
from tilebook.core import dtypes
from tilebook.core.arguments import flag, integer
from tilebook.core.extras import require
from tilebook.core.layout import Layout, Shape, checked_shape, offset_along
from tilebook.core.quant import Quant

if not TYPE_CHECKING:
    require("hypothesis", "testing")

from hypothesis import strategies as st

from tilebook.testing import _quant_strategies, _strategies

__all__ = ["layouts", "quants", "shapes", "tensors"]

_TYPES = "f32 f16 bf16 s32 s8 u8 s4 u4 f8_e4m3 f8_e5m2 f4_e2m1"


def shapes(
    *, min_rank: int = 0, max_elements: int = 4000, empty: bool = True
) -> st.SearchStrategy[tuple[int, ...]]:
    """Shapes of up to 5 axes, with sizes on both sides of the usual vector widths.

    Args:
        min_rank: The fewest axes, from 0 to 5.
        max_elements: The most elements, at least 1.
        empty: Whether a few shapes may have a size of 0.
    """
    if not 0 <= integer(min_rank, "min_rank") <= 5:
        raise ValueError(f"min_rank={min_rank} is out of range. Pass 0 to 5.")
    if integer(max_elements, "max_elements") < 1:
        raise ValueError(f"max_elements={max_elements} is too small. Pass 1 or more.")
    return _strategies.shapes(min_rank, flag(empty, "empty"), max_elements)


def layouts(
    shape: Sequence[int] | st.SearchStrategy[tuple[int, ...]] | None = None,
    *,
    writable: bool = False,
) -> st.SearchStrategy[Layout]:
    """Layouts: any axis order with up to three inner blocks, or strides that have
    gaps, run backwards or are 0.

    Args:
        shape: A shape, or a strategy for one. By default :func:`shapes`.
        writable: Give each element a place of its own, as `out` needs.
    """
    formats = (
        _strategies.writable if flag(writable, "writable") else _strategies.readable
    )
    return _shapes(shape).flatmap(lambda own: formats(own).map(partial(_layout, own)))


def quants(
    shape: Sequence[int], dtype: DTypeLike = "s8", *, offsets: bool = False
) -> st.SearchStrategy[Quant]:
    """Quants that fit a tensor of this shape and type, as an input or as `out`.

    They have any granularity, with short last groups; scales of any of the four types,
    from 1/16 to 16 in size and of either sign; and both conventions. An integer type
    may get zero points, whose blocks need not be those of the scales. With
    ``offsets=True``, half of them have offsets, from -4 to 4.
    """
    name = _name(dtype, quantized=True)
    cases = _quant_strategies.quant_cases(
        checked_shape(shape), name, offsets=flag(offsets, "offsets")
    )
    return cases.map(lambda case: case.quant)


def tensors(
    shape: Sequence[int] | st.SearchStrategy[tuple[int, ...]] | None = None,
    dtype: DTypeLike | None = None,
    *,
    writable: bool = False,
    quantized: bool = False,
    finite: bool = True,
) -> st.SearchStrategy[Tensor]:
    """Host tensors in any of the :func:`layouts`. Their padding and gaps hold bytes of
    0xFF, which is NaN or -1, so code that reads them gives itself away.

    Half the values are small multiples of 0.5, and half are any pattern of the type.
    They come from one drawn seed: a failure shrinks in shape and layout, not in value.

    Args:
        shape: As for :func:`layouts`.
        dtype: A number type. By default, any from f32 down to four bits.
        writable: As for :func:`layouts`.
        quantized: Give the tensor one of the :func:`quants`.
        finite: Leave out NaN and infinity.
    """
    flag(quantized, "quantized")
    flag(finite, "finite")
    names = _TYPES.split() if dtype is None else [_name(dtype, quantized)]
    places = layouts(shape, writable=writable)

    @st.composite
    def tensors(draw: st.DrawFn) -> Tensor:
        layout, name = draw(places), draw(st.sampled_from(names))
        values = _values(layout.shape, name, finite, draw(_quant_strategies.seeds()))
        quant = draw(quants(layout.shape, name)) if quantized else None
        return from_buffer(_laid_out(values, layout), layout, name, quant)

    return tensors()


def _shapes(shape: Any) -> st.SearchStrategy[Shape]:
    if isinstance(shape, st.SearchStrategy):
        return shape.map(checked_shape)
    return shapes() if shape is None else st.just(checked_shape(shape))


def _layout(shape: Shape, format: _strategies.Format) -> Layout:
    if isinstance(format, _strategies.Blocked):
        return Layout(shape, format.tag)
    return Layout.from_strides(shape, format.strides)


def _name(dtype: DTypeLike, quantized: bool) -> str:
    name = dtypes.name(dtypes.resolve(dtype))
    fitting = [x for x in dtypes.BY_NAME if not (quantized and x in ("bool", "e8m0"))]
    if name not in fitting:
        raise TypeError(f"dtype={name} is not drawn. Pass one of {' '.join(fitting)}.")
    return name


def _values(shape: Shape, name: str, finite: bool, seed: int) -> NDArray[Any]:
    rng, dtype, count = np.random.default_rng(seed), dtypes.BY_NAME[name], prod(shape)
    patterns = 2 if name == "bool" else 1 << min(dtypes.bits(dtype), 8)
    wild = rng.integers(0, patterns, count * dtype.itemsize, np.uint8).view(dtype)
    modest = rng.integers(1 if name == "e8m0" else -16, 17, count) / 2
    tame = rng.random(count) < 0.5
    if finite:
        with np.errstate(invalid="ignore"):
            tame |= ~np.isfinite(wild)
    wild[tame] = ref.convert(modest, dtype)[tame]
    return wild.reshape(shape)


def _laid_out(values: NDArray[Any], layout: Layout) -> NDArray[Any]:
    """The bytes of the buffer. Where a stride is 0, the last value stays."""
    nibbles = dtypes.bits(values.dtype) == 4
    size = (layout.span + layout.span % 2) * values.itemsize
    cells = np.full(size, 0x0F if nibbles else 0xFF, np.uint8).view(values.dtype)
    if values.size:
        indices: Any = np.indices(layout.shape, sparse=True)
        along = map(offset_along, layout._digits, indices)
        cells[sum(along, np.full(layout.shape, layout._origin))] = values
    return ref.pack(cells) if nibbles else cells.view(np.uint8)
