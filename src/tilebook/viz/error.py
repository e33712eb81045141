"""What finer scales buy, and what they cost."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

from numpy.typing import DTypeLike

from tilebook.api.quantize import quantize
from tilebook.api.tensor import Tensor
from tilebook.core.dtypes import bits
from tilebook.core.granularity import Granularity
from tilebook.viz._weights import checked_weights, relative_error, type_names
from tilebook.viz.style import COLOURS, panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_GROUPS = 128, 64, 32, 16


def error_plot(
    weights: Any,
    dtypes: DTypeLike | Sequence[DTypeLike] = ("s8", "s4", "u4", "f4_e2m1"),
    *,
    blocks: Sequence[Sequence[int | None]] | None = None,
    symmetric: bool | None = None,
    scale_dtype: DTypeLike = "f32",
    title: str = "",
    backend: str | None = None,
) -> Figure:
    """Plot the error of quantizing against granularity, and against bits a weight.

    The error is the root mean square of the change, over that of the weights. The bits
    include the scales, and zero points as wide as the type.

    Args:
        weights: A Tensor or an array of finite numbers.
        dtypes: A type that :func:`~tilebook.quantize` takes, or several: a line each.
        blocks: The granularities to try, each as a `block` of
            :class:`~tilebook.Granularity`. By default, each index of axis 0 is a row,
            and they are the tensor, a row, and groups of 128, 64, 32 and 16 in a row.
        symmetric: As for :func:`~tilebook.quantize`.
        scale_dtype: Likewise.
        title: What the weights are.
        backend: The back end that quantizes.
    """
    from tilebook.viz._plot import use_log_y

    values, names = checked_weights(weights, backend), type_names(dtypes)
    if blocks is None:
        values = values.reshape(len(values) if values.ndim > 1 else 1, -1)
        tried = _usual_blocks(*values.shape)
    else:
        tried = _named_blocks(blocks, values.shape)

    figure, (by_block, by_bits) = panels(2, height=4, sharex=False)
    how: dict[str, Any] = {"symmetric": symmetric, "scale_dtype": scale_dtype}
    exact = False
    for name, colour, marker in zip(names, cycle(COLOURS[::-1]), cycle("osD^vPX")):
        sizes, errors = [], []
        for block in tried.values():
            t = quantize(values, name, block=block, backend=backend, **how)
            shifted = name[0] == "u" if symmetric is None else not symmetric
            sizes.append(_bits_each(t, values.size, shifted))
            errors.append(100 * relative_error(values, t, backend))
        by_block.plot(errors, color=colour, marker=marker, label=name)
        by_bits.plot(sizes, errors, color=colour, marker=marker)
        exact |= 0 in errors
    if not exact:
        use_log_y(by_block)
    by_block.set_xticks(range(len(tried)), list(tried), fontsize=9)
    by_block.set(xlabel="what shares a scale", ylabel="relative RMS error, %")
    by_bits.set_xlabel("bits a weight, with scales")
    by_block.set_title(title, loc="left", parse_math=False)
    for axes in by_block, by_bits:
        axes.grid(alpha=0.25)
    figure.legend(loc="outside lower center", ncols=7, frameon=False)
    return figure


def _usual_blocks(rows: int, columns: int) -> dict[str, Sequence[int | None]]:
    blocks: dict[str, Sequence[int | None]] = {"tensor": (None, None)}
    if rows > 1:
        blocks["row"] = (1, None)
    return blocks | {str(n): (1, n) for n in _GROUPS if n < columns}


def _named_blocks(blocks: Any, shape: Sequence[int]) -> dict[str, Sequence[int | None]]:
    if not isinstance(blocks, list | tuple) or not blocks:
        error = ValueError if isinstance(blocks, list | tuple) else TypeError
        raise error(f"blocks={blocks!r} names none. Pass a list, such as [(1, 32)].")
    sizes = (Granularity(shape, block=block).block for block in blocks)
    return {"x".join(map(str, block)): block for block in sizes}


def _bits_each(t: Tensor, count: int, with_zero_points: bool) -> float:
    assert t.quant is not None
    scale, width = t.quant.scale, bits(t.dtype)
    return width + scale.size * (bits(scale.dtype) + width * with_zero_points) / count
