"""Plots of speed and of quantization, which need the `plot` extra, and explorers."""

from tilebook.viz.error import error_plot
from tilebook.viz.explorers._layouts import broadcast_explorer, layout_explorer
from tilebook.viz.explorers._quantization import quantization_explorer
from tilebook.viz.grid import grid_plot
from tilebook.viz.ladder import ladder_plot
from tilebook.viz.race import race_plot
from tilebook.viz.results import load_results
from tilebook.viz.scale import scale_plot
from tilebook.viz.sizes import size_plot
from tilebook.viz.style import BLUE, COLOURS, GREY, RED, panels
from tilebook.viz.summary import summary_plot

__all__ = [
    "BLUE",
    "COLOURS",
    "GREY",
    "RED",
    "broadcast_explorer",
    "error_plot",
    "grid_plot",
    "ladder_plot",
    "layout_explorer",
    "load_results",
    "panels",
    "quantization_explorer",
    "race_plot",
    "scale_plot",
    "size_plot",
    "summary_plot",
]
