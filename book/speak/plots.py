"""Pictures of sweep.json."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from tilebook.viz import BLUE, COLOURS, GREY, RED, panels

_LOOKS = {"f32": (RED, "D"), "s8": (COLOURS[1], "s")}
_LOOKS |= {"s4": (BLUE, "o"), "u4": (COLOURS[0], "^")}


def numpy_seconds(sweep: dict[str, Any], threads: str) -> float:
    """NumPy at its best: in either order of weights, on these threads or fewer."""
    return min(
        float(time)
        for count, seconds in sweep["seconds"].items()
        for name, time in seconds.items()
        if name.startswith("NumPy") and int(count) <= int(threads)
    )


def by_format(sweep: dict[str, Any], threads: str) -> Figure:
    """Size, speed and perplexity, in a row for each type and group size."""
    formats, seconds = sweep["formats"], sweep["seconds"][threads]
    columns = {
        "MB read for a token": [f["bytes"] / 1e6 for f in formats.values()],
        f"tokens a second (threads: {threads})": [1 / seconds[n] for n in formats],
        "perplexity (lower is better)": [f["perplexity"] for f in formats.values()],
    }
    labels = [
        f"{f['dtype']}, by {f['group'] or 'row'}" if f["sqnr"] else f["dtype"]
        for f in formats.values()
    ]
    colours = [_LOOKS[f["dtype"]][0] for f in formats.values()]
    figure, axes = panels(3, height=4.2, sharex=False)
    for panel, (title, values), digits in zip(
        axes, columns.items(), (0, 0, 1), strict=True
    ):
        bars = panel.barh(labels, values, color=colours)
        panel.bar_label(bars, fmt=f"%.{digits}f", padding=2, fontsize=9)
        panel.set(xlabel=title, xmargin=0.2)
    axes[0].invert_yaxis()
    axes[0].set_ylabel("type, and weights for each scale")
    axes[0].set_title("What each format costs", loc="left")
    dashes = {"color": GREY, "linestyle": "--", "linewidth": 1, "zorder": 0}
    axes[1].axvline(1 / numpy_seconds(sweep, threads), label="NumPy in f32", **dashes)
    figure.legend(loc="outside lower center", frameon=False)
    return figure


def against_memory(sweep: dict[str, Any]) -> Figure:
    """Tokens a second by size, under what a plain read of memory would allow."""
    formats, whole = sweep["formats"], sweep["formats"]["f32"]["bytes"]
    sizes = np.geomspace(0.1, 1.1) * whole
    figure, axes = panels(len(sweep["seconds"]), height=4)
    for panel, (threads, seconds) in zip(axes, sweep["seconds"].items(), strict=True):
        reading = seconds["read"] * sizes / whole
        panel.plot(sizes / 1e6, 1 / reading, "--", color=GREY, label="a plain read")
        with_glue = 1 / (reading + seconds["glue"])
        panel.plot(sizes / 1e6, with_glue, ":", color=GREY, label="and the glue")
        for dtype, (colour, marker) in _LOOKS.items():
            names = [name for name, f in formats.items() if f["dtype"] == dtype]
            points = [(formats[n]["bytes"] / 1e6, 1 / seconds[n]) for n in names]
            panel.plot(*zip(*points, strict=True), marker, color=colour, label=dtype)
        rival = numpy_seconds(sweep, threads)
        panel.plot(whole / 1e6, 1 / rival, "kx", label="NumPy, f32")
        panel.set(xscale="log", yscale="log", xlabel="MB read for a token")
        panel.set_title(f"Speed by size, threads: {threads}", loc="left")
        panel.grid(alpha=0.25)
        for axis in (panel.xaxis, panel.yaxis):
            axis.get_major_locator().set_params(subs=(1, 2, 5))
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter("")
    axes[0].set_ylabel("tokens a second")
    legend = axes[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=7, frameon=False)
    return figure
