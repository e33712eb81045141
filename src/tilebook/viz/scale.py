"""A map of which scale covers which element."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tilebook.api.tensor import Tensor
from tilebook.core.granularity import Granularity
from tilebook.viz.style import panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SAMPLES = 1024  # rows or columns: about what the picture can show
_NUMBERED = 32  # the most rows or columns that leave room for a number in each cell


def scale_plot(x: Tensor | Granularity, *, title: str = "") -> Figure:
    """Draw a tensor as a matrix, with each element in the colour of its scale.

    Rows are axis 0, and columns are all other axes, flattened. Up to 32 rows and
    columns, each element shows the position of its scale in the flat array of scales.
    Beyond 1024 of either, evenly spaced ones are drawn.

    Args:
        x: A quantized Tensor, whose colours show the magnitude of each scale; or a
            Granularity, whose colours only tell blocks apart.
        title: What the tensor is.
    """
    granularity, scales = _checked(x)
    shape, split = granularity.shape, int(len(granularity.shape) > 1)
    rows, columns = prod(shape[:split]), prod(shape[split:])
    down, row_parity = _blocks_along(granularity, slice(split))
    across, column_parity = _blocks_along(granularity, slice(split, None))
    positions = down[:, None] * prod(granularity.grid[split:]) + across

    height = min(max(1.5 + 7.5 * rows / max(columns, 16), 2.2), 5.5)
    figure, (axes,) = panels(1, height=height)
    numbered = max(rows, columns) <= _NUMBERED
    look: dict[str, Any] = {
        "extent": (-0.5, columns - 0.5, rows - 0.5, -0.5),
        "aspect": "auto",
        "interpolation": "nearest",
    }
    if scales is None:
        colours = 2 * row_parity[:, None] + column_parity
        axes.imshow(colours, cmap="Pastel1", vmin=0, vmax=8, **look)
    else:
        sizes = np.abs(scales.ravel()[positions].astype(np.float32))
        image = axes.imshow(sizes, cmap="viridis", **look)
        figure.colorbar(image, label="magnitude of the scale")
    if numbered:
        _number(axes, positions, on_dark=scales is not None)
    for axis in axes.xaxis, axes.yaxis:
        axis.get_major_locator().set_params(integer=True, min_n_ticks=1)  # type: ignore[call-arg]
    flattened = f"axes 1 to {len(shape) - 1}, flattened"
    axes.set_xlabel(flattened if len(shape) > 2 else f"axis {split}")
    axes.set_ylabel("axis 0" * split)
    count = f"{granularity.count} scale{'s' * (granularity.count > 1)}"
    facts = (
        f"shape {shape}, block {granularity.block}, mask {granularity.mask}: {count}"
    )
    axes.set_title(
        f"{title}\n{facts}".strip(), loc="left", fontsize=10, parse_math=False
    )
    return figure


def _checked(x: Any) -> tuple[Granularity, NDArray[Any] | None]:
    if isinstance(x, Granularity):
        granularity, scales = x, None
    elif isinstance(x, Tensor) and x.quant is not None:
        granularity, scales = x.quant.granularity(x.shape), x.quant.scale
    else:
        raise TypeError(
            f"x is a {type(x).__name__} with no scales. Pass what tb.quantize returns, "
            "or a tb.Granularity."
        )
    if 0 in x.shape:
        raise ValueError(f"x has shape {x.shape}. Pass one with elements.")
    return granularity, scales


def _blocks_along(g: Granularity, axes: slice) -> tuple[NDArray[Any], NDArray[Any]]:
    """For the drawn elements of these axes: the block's position, and a colour."""
    shape, block, grid = (sizes[axes] or (1,) for sizes in (g.shape, g.block, g.grid))
    total = prod(shape)
    drawn = min(total, _SAMPLES)
    index = np.unravel_index([k * total // drawn for k in range(drawn)], shape)
    blocks = [i // size for i, size in zip(index, block, strict=True)]
    positions = np.asarray(np.ravel_multi_index(blocks, grid))
    return positions, np.cumsum(np.diff(positions, prepend=0) != 0) % 2


def _number(axes: Axes, positions: NDArray[Any], on_dark: bool) -> None:
    card = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 1}
    look: dict[str, Any] = {"ha": "center", "va": "center", "in_layout": False}
    look |= {"fontsize": 9 if max(positions.shape) <= 16 else 6}
    for (row, column), position in np.ndenumerate(positions):
        axes.text(column, row, str(position), bbox=card if on_dark else None, **look)
