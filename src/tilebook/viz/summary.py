"""Every ratio of a recorded run, in one picture."""

from __future__ import annotations

import os
from statistics import geometric_mean
from typing import TYPE_CHECKING

import numpy as np

from tilebook.viz.race import LONGEST, is_easy, ratio_axis
from tilebook.viz.results import DEVICE, Result, Results, load_results
from tilebook.viz.style import BLUE, GREY, RED, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_GAP = 0.35  # between suites, in lines
_COLUMNS = {"threads": 20, "mean": 54, "lost": 92}  # points to the right of the plot
_PALE_BLUE, _PALE_RED = "#a6cee4", "#f0c7a6"  # opaque, or a pile of them would be dark


def summary_plot(results: Results | str | os.PathLike[str]) -> Figure:
    """Plot a dot for each case: tilebook's speed over that of its suite's main rival.

    Each suite has a row, with a line for each thread count. A line's geometric mean
    leaves out oneDNN's slow fallbacks, unless it has no other case.

    Args:
        results: A recorded run, or a path for `load_results`.
    """
    from matplotlib.lines import Line2D

    if not isinstance(results, Results):
        results = load_results(results)
    if not results.cases:
        raise ValueError("this run holds no case: `make perf` records some")
    figure, (axes,) = panels(1, height=1)
    labels, top, lowest = {}, 0.0, 0.5
    for number, suite in enumerate(results.suites):
        rival = results.rival(suite)
        cases = [case for case in results.select(suite) if rival in case.seconds]
        counts = sorted({case.threads for case in cases})
        for k, count in enumerate(counts):
            among = [case for case in cases if case.threads == count]
            _line(axes, top + _GAP / 2 + k + 0.5, among, rival)
        bottom = top + len(counts) + _GAP
        axes.axhspan(top, bottom, color=GREY, alpha=0.07 * (number % 2), linewidth=0)
        theirs = {"bare": "no epilogue", "copy": "a copy"}.get(rival, rival)
        labels[(top + bottom) / 2] = f"{suite} / {theirs}"
        top, lowest = bottom, min(lowest, *(case.ratio(rival) for case in cases))

    figure.set_figheight(max(2.6, 1.5 + 0.135 * top))
    ratio_axis(axes)
    axes.set(xlim=(lowest / 1.25, LONGEST * 1.1), ylim=(top, 0), ylabel="suite / rival")
    axes.set_xlabel("tilebook's speed over the rival's")
    axes.set_yticks(list(labels), labels.values(), fontsize=9, parse_math=False)
    for name, x in _COLUMNS.items():
        _cell(axes, x, -0.5, name)

    def key(label: str, marker: str, colour: str) -> Line2D:
        return Line2D([], [], linestyle="", marker=marker, color=colour, label=label)

    keys = [
        key("slower", "o", RED),
        key("faster", "o", BLUE),
        key(f"over {LONGEST} times", ">", BLUE),
        key("oneDNN's slow fallback", "o", _PALE_BLUE),
        key("geometric mean, without fallbacks", "d", "black"),
    ]
    look = {"fontsize": 9, "handletextpad": 0, "columnspacing": 1, "frameon": False}
    figure.legend(handles=keys, loc="outside lower center", ncols=5, **look)
    title = f"Every case of the benchmarks, on {results.machine}"
    figure.suptitle(title, fontsize=11, wrap=True, parse_math=False)
    return figure


def machine(results: Results) -> str:
    """For the notebooks of release 0.1.0."""
    return results.machine


def _line(axes: Axes, y: float, cases: list[Result], rival: str) -> None:
    ratios = np.array([case.ratio(rival) for case in cases])
    easy = np.array([is_easy(case, rival) for case in cases])
    heights = y + np.resize([0, -0.22, 0.22, -0.11, 0.11], len(cases))
    colours = np.where(ratios < 1, RED, BLUE)
    colours = np.where(easy, np.where(ratios < 1, _PALE_RED, _PALE_BLUE), colours)
    order = np.argsort(~easy, kind="stable")  # the pale ones lie below
    for marker, size, is_cut in ("o", 13, False), (">", 22, True):
        if some := [k for k in order if (ratios[k] > LONGEST) == is_cut]:
            x = np.minimum(ratios[some], LONGEST)
            axes.scatter(x, heights[some], size, colours[some], marker=marker, lw=0)
    mean = geometric_mean(ratios if easy.all() else ratios[~easy])
    alpha = 0.4 if easy.all() else 1
    axes.plot(min(mean, LONGEST), y, "d", color="black", mec="white", alpha=alpha)
    threads, lost = cases[0].threads, int(sum(ratios < 1))
    cells = (
        ("device" if threads == DEVICE else str(threads), False),
        (f"{mean:.2f}", mean < 1),
        (f"{lost} of {len(cases)}", lost > 0),
    )
    for x, (text, is_loss) in zip(_COLUMNS.values(), cells, strict=True):
        _cell(axes, x, y, text, RED if is_loss else "black")


def _cell(axes: Axes, x: float, y: float, text: str, colour: str = "black") -> None:
    axes.annotate(
        text,
        (1, y),
        (x, 0),
        axes.get_yaxis_transform(),
        "offset points",
        annotation_clip=False,
        size=8,
        color=colour,
        ha="center",
        va="center_baseline",
    )
