"""Plots of speed and of quantization. Drawing needs the `plot` extra."""

from tilebook.viz.error import error_plot
from tilebook.viz.grid import grid_plot
from tilebook.viz.ladder import ladder_plot
from tilebook.viz.race import race_plot
from tilebook.viz.results import load_results
from tilebook.viz.scale import scale_plot
from tilebook.viz.summary import summary_plot

__all__ = [
    "error_plot",
    "grid_plot",
    "ladder_plot",
    "load_results",
    "race_plot",
    "scale_plot",
    "summary_plot",
]
