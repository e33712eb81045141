"""Pictures of plain data, as SVG that suits a light page and a dark one."""

from tilebook.svg.canvas import Cell, Svg
from tilebook.svg.layout import draw_layout
from tilebook.svg.rows import Arrow, Row, draw_rows

__all__ = ["Arrow", "Cell", "Row", "Svg", "draw_layout", "draw_rows"]
