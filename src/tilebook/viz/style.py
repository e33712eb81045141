"""The look that all plots share."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tilebook.core.arguments import flag, integer, real

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, RED, GREY = "#0072b2", "#d55e00", "#555555"
COLOURS = ("#e69f00", "#009e73", "#cc79a7", "#56b4e9", RED, BLUE)

_WIDTH = 8.6  # inches: a column of the book
_MOST_PANELS = 256
_TALLEST = 300  # inches: at the resolution shown, matplotlib draws little more


def panels(
    count: int = 1,
    height: float = 4.0,
    *,
    sharex: bool = True,
    stacked: bool = False,
    log_y: bool = False,
) -> tuple[Figure, list[Axes]]:
    """Start a matplotlib figure, and return it with a list of its panels.

    The figure shows itself in a notebook, on a white card that suits a dark page too.
    Its titles, axis labels and legends become the text that a screen reader speaks.

    Args:
        count: The number of panels, at most 256. They share their y axis.
        height: The figure's height in inches, at most 300.
        sharex: Whether the panels share their x axis too.
        stacked: Whether they stand one under another, rather than in a row.
        log_y: Whether the y axis is logarithmic. It is then labelled 1, 3, 10, 30.
    """
    from tilebook.viz._plot import Plot, use_log_y

    count, height = integer(count, "count"), real(height, "height")
    if not 1 <= count <= _MOST_PANELS:
        raise ValueError(f"count is {count}. Pass 1 to {_MOST_PANELS} panels.")
    if not 0 < height <= _TALLEST:
        raise ValueError(
            f"height is {height}. Pass over 0 and up to {_TALLEST} inches."
        )
    sharex, log_y = flag(sharex, "sharex"), flag(log_y, "log_y")
    grid = (count, 1) if flag(stacked, "stacked") else (1, count)

    figure = Plot(figsize=(_WIDTH, height), layout="constrained", facecolor="white")
    axes = list(figure.subplots(*grid, sharex=sharex, sharey=True, squeeze=False).flat)
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.set_axisbelow(True)
        panel.tick_params(which="minor", length=0, labelleft=False, labelbottom=False)
        if log_y:
            use_log_y(panel)
    return figure, axes
