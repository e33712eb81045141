"""The speeds in race.json, as records and as pictures."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from tilebook.viz import BLUE, COLOURS, GREY, panels

_WORKS = {"token": "Writing the next token", "prompt": "Reading a prompt"}
_SORTS = {"products": BLUE, "attention": COLOURS[0], "rounding": COLOURS[1]}
_SORTS |= {"norms": COLOURS[2], "rotation": COLOURS[3]}


class Heat(NamedTuple):
    """One race. Its speeds are in tokens a second."""

    kind: str
    threads: int
    position: int
    ours: float
    theirs: float

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs

    def __str__(self) -> str:
        threads = f"{self.threads} thread{'s' * (self.threads > 1)}"
        return f"{self.kind}, {threads}, {self.position:,} tokens"


def heats(files: Mapping[str, Any], work: str) -> list[Heat]:
    """For "prompt" or "token". llama.cpp is credited with its faster attention."""
    found = []
    for kind, results in files.items():
        for race in results["races"]:
            tokens = race["position"] if work == "prompt" else 1
            speeds = {name: tokens / seconds for name, seconds in race[work].items()}
            ours, setting = speeds.pop("tilebook"), (race["threads"], race["position"])
            found.append(Heat(kind, *setting, ours, max(speeds.values())))
    return found


def against_llama_cpp(files: Mapping[str, Any]) -> Figure:
    figure, axes = panels(2, height=5.6, sharex=False)
    for panel, (work, title) in zip(axes, _WORKS.items(), strict=True):
        found = heats(files, work)
        places = np.arange(len(found))
        ours, theirs = [h.ours for h in found], [h.theirs for h in found]
        bars = panel.barh(places - 0.19, ours, 0.38, color=BLUE, label="tilebook")
        panel.barh(places + 0.19, theirs, 0.38, color="#b0b0b0", label="llama.cpp")
        panel.bar_label(bars, [f"{h.ratio:.2f}" for h in found], padding=3, fontsize=9)
        panel.set_yticks(places, [*map(str, found)])
        panel.set(xlabel="tokens a second", xmargin=0.15, ylim=(len(found) - 0.4, -0.6))
        panel.set_title(title, loc="left")
    legend = axes[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=2, frameon=False)
    return figure


def where_the_time_goes(files: Mapping[str, Any]) -> Figure:
    """A token's steps, on one thread, beside a plain read of its weights' size."""
    profiles = {
        f"{kind}, after {int(position):,} tokens": (seconds, results["read"]["1"])
        for kind, results in files.items()
        for position, seconds in results["token profile"].items()
    }
    figure, (panel,) = panels(1, height=3.8)
    left = np.zeros(len(profiles))
    for sort, colour in _SORTS.items():
        times = [1e3 * seconds[sort] for seconds, _ in profiles.values()]
        panel.barh(list(profiles), times, 0.6, left, color=colour, label=sort)
        left += times
    reads = [1e3 * read for _, read in profiles.values()]
    mark = {"marker": "D", "color": "white", "edgecolors": GREY, "zorder": 3}
    panel.scatter(reads, list(profiles), label="just fetching the weights", **mark)
    panel.invert_yaxis()
    panel.set_xlabel("milliseconds")
    panel.set_title("Where a token's time goes, on one thread", loc="left")
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure
