"""The speed of each step from a naive loop to a tuned kernel, under the ceiling."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING

from tilebook.testing.timing import Limits, Timing, machine_limits
from tilebook.viz.style import COLOURS, GREY, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def ladder_plot(
    steps: Mapping[str, Sequence[Timing]],
    *,
    title: str = "",
    limits: Limits | None = None,
    log: bool = True,
) -> Figure:
    """Plot GB/s by working set: a line for each step, and a plain copy above them.

    Args:
        steps: For each step's name, timings from `bench(fn, bytes=...)`, one a size.
        title: What the steps compute.
        limits: The ceiling. By default, that of one core of this machine.
        log: Whether the speed axis is logarithmic, so that slow steps stay apart.
    """
    from tilebook.viz._plot import use_log_y

    lines = {
        name: sorted((t.bytes or 0, t.gb_per_s) for t in timings)
        for name, timings in steps.items()
    }
    if not lines or not all(lines.values()):
        raise ValueError("ladder_plot needs a step, and a timing for every step")
    limits = limits or machine_limits()
    sizes = {size for line in lines.values() for size, _ in line}
    sizes |= {size for size in limits.sizes if min(sizes) < size < max(sizes)}
    ceiling = [(size, limits.copy_gb_per_s(size)) for size in sorted(sizes)]

    figure, (axes,) = panels(1, height=4.2)
    axes.plot(*zip(*ceiling, strict=True), "--", color=GREY, label="plain copy, 1 core")
    looks = zip(cycle(COLOURS), cycle("osD^vPX"))
    for (name, line), (colour, marker) in zip(lines.items(), looks, strict=False):
        axes.plot(*zip(*line, strict=True), color=colour, marker=marker, label=name)
    size_axis(axes)
    if log:
        use_log_y(axes)
    else:
        axes.set_ylim(bottom=0)
    axes.set_ylabel("GB/s")
    axes.set_title(title, loc="left")
    axes.grid(alpha=0.25)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def size_axis(axes: Axes) -> None:
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(lambda size, _: _size(size))
    axes.set_xlabel("bytes read plus written")


def _size(count: float) -> str:
    """
    >>> _size(512), _size(2**16), _size(2**30)
    ('512 B', '64 KiB', '1 GiB')
    """
    units = (2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB")
    size, unit = next((u for u in units if count >= u[0]), (1, "B"))
    return f"{count / size:g} {unit}"
