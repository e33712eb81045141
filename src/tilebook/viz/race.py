"""tilebook's speed over a rival's, case by case, from a recorded run."""

from __future__ import annotations

import os
from statistics import geometric_mean
from typing import TYPE_CHECKING

from tilebook.viz.results import DEVICE, Result, Results, load_results
from tilebook.viz.style import BLUE, GREY, RED, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

LONGEST = 16  # a fallback can lose by hundreds, which would flatten all other bars


def race_plot(
    results: Results | str | os.PathLike[str], primitive: str, *, rival: str = ""
) -> Figure:
    """Plot a bar for each case, and a panel for each thread count.

    Args:
        results: A recorded run, or a path for `load_results`.
        primitive: A suite of the benchmarks, such as `reorder` or `chain`.
        rival: Such as `oneDNN`, `OpenBLAS` or `copy`. By default, the main one.
    """
    from tilebook.viz._plot import swatch

    if not isinstance(results, Results):
        results = load_results(results, holding=primitive)
    rival = rival or results.rival(primitive)
    cases = [case for case in results.select(primitive) if rival in case.seconds]
    if not cases:
        raise ValueError(f"this run did not race {primitive} against {rival!r}")
    names = list(dict.fromkeys(case.name for case in cases))
    threads = sorted({case.threads for case in cases})

    figure, axes = panels(len(threads), height=2.1 + 0.17 * len(names))
    for panel, count in zip(axes, threads, strict=True):
        _bars(panel, [case for case in cases if case.threads == count], names, rival)
    ratios = [1.0, *(case.ratio(rival) for case in cases)]
    low, high = min(ratios), min(max(ratios), LONGEST)
    margin = 1.15 * (high / low) ** 0.2  # room for the numbers beside the bars
    axes[0].set(xlim=(low / margin, high * margin), ylim=(len(names) - 0.3, -0.7))
    axes[0].set_yticks(range(len(names)), names, fontsize=8)
    axes[0].set_ylabel("case", fontsize=9)

    keys = [swatch("tilebook is faster", BLUE), swatch("tilebook is slower", RED)]
    if any(is_easy(case, rival) for case in cases):
        keys.append(swatch("pale: oneDNN's slow fallback", GREY, alpha=0.4))
    figure.legend(handles=keys, loc="outside lower center", ncols=3, frameon=False)
    where = results.about(primitive).get("device", f"{results.cpu}, {results.isa}")
    theirs = "that of the bare product" if rival == "bare" else f"{rival}'s"
    title = f"{primitive}: tilebook's speed over {theirs} ({where})"
    figure.suptitle(title, fontsize=11, wrap=True, parse_math=False)
    return figure


def is_easy(case: Result, rival: str) -> bool:
    return case.fallback and rival == "oneDNN"


def ratio_axis(panel: Axes) -> None:
    """On a log scale, twice as fast and half as fast are equally far from 1."""
    panel.set_xscale("log", base=2)
    panel.axvline(1, color=GREY, linewidth=1)
    panel.xaxis.set_major_formatter(lambda x, _: f"{x:g}" if x >= 1 else f"1/{1 / x:g}")
    panel.tick_params(axis="x", labelsize=8)
    panel.tick_params(axis="y", length=0)
    panel.grid(axis="x", alpha=0.25)


def _bars(panel: Axes, cases: list[Result], names: list[str], rival: str) -> None:
    ratio_axis(panel)
    panel.set_xlabel("tilebook's speed over the rival's", fontsize=9)
    for case in cases:
        ratio = case.ratio(rival)
        bar = panel.barh(
            names.index(case.name),
            min(ratio, LONGEST) - 1,
            left=1,
            color=BLUE if ratio >= 1 else RED,
            alpha=0.4 if is_easy(case, rival) else 1,
        )
        label = f"{ratio:.{2 if ratio < 10 else 0}f}"
        label = f"→{label}" if ratio > LONGEST else label
        panel.bar_label(bar, [label], padding=2, fontsize=8)
    mean = geometric_mean(case.ratio(rival) for case in cases)
    threads = f"{cases[0].threads} thread{'s' * (cases[0].threads > 1)}"
    threads = "On the device" if cases[0].threads == DEVICE else threads
    title = f"{threads}: geometric mean {mean:.2f}"
    tuned = [case.ratio(rival) for case in cases if not is_easy(case, rival)]
    if 0 < len(tuned) < len(cases):
        title += f"\nwithout fallbacks {geometric_mean(tuned):.2f}"
    panel.set_title(title, fontsize=10)
