"""One primitive's rate by size, from the recorded suite `sizes`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from tilebook.viz.ladder import size_axis
from tilebook.viz.results import Result, Results, load_results
from tilebook.viz.style import BLUE, COLOURS, GREY, RED, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_COLUMNS = 3


def by_primitive(results: Results) -> dict[str, list[Result]]:
    """For the notebooks of release 0.1.0."""
    return results.sizes()


def rate(case: Result, who: str) -> float:
    """GFLOP/s for a product, and else GB/s."""
    return (case.flops or case.bytes) / case.seconds[who] / 1e9


def size_plot(results: Results | str | os.PathLike[str], primitive: str) -> Figure:
    """Plot a primitive's speed by size: a line for each entrant, and for the limit.

    There is a panel for each number of threads.

    Args:
        results: A recorded run, or a path for `load_results`.
        primitive: One that the suite `sizes` holds, such as `reorder`.
    """
    from tilebook.viz._plot import use_log_y

    if not isinstance(results, Results):
        results = load_results(results, holding="sizes")
    if not (cases := results.sizes().get(primitive)):
        raise ValueError(
            f"this run has no sizes of {primitive!r}: `make perf ARGS=sizes` adds them"
        )
    counts = sorted({case.threads for case in cases})
    rows = -(-len(counts) // _MOST_COLUMNS)
    columns = -(-len(counts) // rows)
    figure, axes = panels(len(counts), height=1.1 + 2.8 * rows)
    grid = figure.add_gridspec(rows, columns)
    for k, (panel, count) in enumerate(zip(axes, counts, strict=True)):
        panel.set_subplotspec(grid[k])
        among = [case for case in cases if case.threads == count]
        _lines(panel, sorted(among, key=lambda case: case.bytes), results, primitive)
        size_axis(panel)
        panel.locator_params(axis="x", numticks=6)
        use_log_y(panel)
        panel.set_title(f"{count} thread{'s' * (count > 1)}", fontsize=10)
        panel.tick_params(labelsize=8, labelleft=k % columns == 0)
        panel.grid(alpha=0.25)
        if k % columns == 0:
            panel.set_ylabel("GFLOP/s" if cases[0].flops else "GB/s")
    keys = axes[0].lines
    look = {"fontsize": 9, "columnspacing": 1.2, "frameon": False}
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), **look)
    title = f"{primitive}: speed by size, on {results.machine}"
    figure.suptitle(title, fontsize=11, wrap=True, parse_math=False)
    return figure


def _lines(panel: Axes, cases: list[Result], results: Results, primitive: str) -> None:
    orange, green, _, sky = COLOURS[:4]
    joined = " matmul" * (primitive == "brgemm")
    fallback = " (fallback)" * all(case.fallback for case in cases)
    on_gpu = results.about("sizes").get("device type") == "GPU"
    looks = {
        "tilebook": ("Numba", BLUE, "o-"),
        "OpenCL": ("OpenCL" + " (GPU)" * on_gpu, sky, "s-"),
        "reference": ("reference", green, "^-"),
        "oneDNN": ("oneDNN" + joined + fallback, RED, "D-"),
        "NumPy": ("NumPy" + joined, orange, "v-"),
        "copy": ("plain copy", GREY, "--"),
    }
    for who, (label, colour, style) in looks.items():
        if points := [(c.bytes, rate(c, who)) for c in cases if who in c.seconds]:
            layer = 3 if who == "tilebook" else 2
            x, y = zip(*points, strict=True)
            panel.plot(x, y, style, color=colour, ms=4, label=label, zorder=layer)
    if cases[0].flops and results.peak_gflops:
        peak = results.peak_gflops * cases[0].threads
        panel.axhline(peak, linestyle="--", color=GREY, label="f32 peak")
