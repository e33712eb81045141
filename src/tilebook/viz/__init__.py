"""The plots of the book and the benchmarks. Drawing needs the `plot` extra."""

from tilebook.viz.ladder import ladder_plot
from tilebook.viz.race import race_plot
from tilebook.viz.results import load_results

__all__ = ["ladder_plot", "load_results", "race_plot"]
