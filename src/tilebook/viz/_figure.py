"""Where the notebooks of release 0.1.0 find these names."""

from tilebook.viz._plot import Plot, use_log_y
from tilebook.viz.style import BLUE, COLOURS, GREY, RED, panels

__all__ = ["BLUE", "COLOURS", "GREY", "RED", "Plot", "panels", "use_log_y"]
