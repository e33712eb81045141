"""The values that a type can hold, over the values that it must stand for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

import tilebook_reference as ref
from tilebook.api.quantize import quantize
from tilebook.core.dtypes import DType, bits, resolve
from tilebook.core.quant import Quant, checked_quant
from tilebook.viz._weights import checked_weights, relative_error, type_names
from tilebook.viz.style import BLUE, RED, panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def grid_plot(
    weights: Any,
    dtypes: DTypeLike | Sequence[DTypeLike] = "s4",
    *,
    symmetric: bool | None = None,
    quant: Quant | None = None,
    title: str = "",
    backend: str | None = None,
) -> Figure:
    """Plot a histogram of the weights, with a line at each value that a type holds.

    One scale serves all the weights. For the grid of one row or group, pass only that.

    Args:
        weights: A Tensor or an array of finite numbers.
        dtypes: A type of 4 or 8 bits, or several: a panel each.
        symmetric: As for :func:`~tilebook.quantize`, which finds the scale.
        quant: A Quant with one scale to use instead, such as one that clips.
        title: What the weights are.
        backend: The back end that quantizes.
    """
    values, names = checked_weights(weights, backend), type_names(dtypes)
    _check(names, quant)
    low, high = min(float(values.min()), 0), max(float(values.max()), 0)
    edges = np.linspace(low, high, 201) if low < high else np.linspace(-1, 1, 201)
    counts, _ = np.histogram(values, edges)

    figure, axes = panels(len(names), height=1 + 1.5 * len(names), stacked=True)
    for panel, name in zip(axes, names, strict=True):
        t = quantize(values, name, symmetric=symmetric, quant=quant, backend=backend)
        assert t.quant is not None
        levels = _levels(t.dtype)
        scale, zero_point, offset = t.quant.scale, t.quant.zero_point, t.quant.offset
        grid = ref.dequantize(levels, scale, zero_point, offset).ravel()
        codes = np.unique(np.asarray(t).view(np.uint8)).view(t.dtype)
        used = np.isin(levels, codes.astype(np.float32)).sum()
        panel.stairs(counts, edges, fill=True, color=BLUE, alpha=0.6, zorder=3)
        across, width = panel.get_xaxis_transform(), 1 if len(grid) <= 16 else 0.4
        panel.vlines(grid, 0, 1, transform=across, color=RED, linewidth=width)
        panel.set(yscale="log", ylim=(0.5, 3 * counts.max()), ylabel="count")
        panel.set_title(
            f"{name}: {used} of {len(grid)} values used, "
            f"error {relative_error(values, t, backend):.1%}",
            loc="left",
            fontsize=10,
        )
    axes[-1].set_xlabel("value")
    if title:
        figure.suptitle(title, fontsize=11, parse_math=False)
    return figure


def _check(names: list[str], quant: Quant | None) -> None:
    for name in names:
        if bits(resolve(name)) > 8:
            raise ValueError(
                f"dtypes has {name}, whose grid is too fine to draw. "
                "Pass a type of 4 or 8 bits."
            )
    if (
        quant is not None
        and max(checked_quant(quant).scale.size, quant.zero_point.size) > 1
    ):
        raise ValueError(
            f"quant={quant!r} has a grid for each block, but only one can be drawn. "
            "Pass one block's weights, and its scale."
        )


def _levels(dtype: DType) -> NDArray[np.float32]:
    """
    >>> _levels(resolve("f4_e2m1"))[-7:].tolist()
    [0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0]
    """
    every = np.arange(1 << bits(dtype), dtype=np.uint8).view(dtype).astype(np.float32)
    return np.unique(every[np.isfinite(every)])
