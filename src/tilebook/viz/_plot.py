"""The parts of a plot that need matplotlib, which importing this module loads."""

from io import BytesIO

from tilebook.core.extras import require

require("matplotlib", "plot")

from matplotlib.axes import Axes  # noqa: E402
from matplotlib.figure import Figure  # noqa: E402
from matplotlib.patches import Patch  # noqa: E402
from matplotlib.ticker import LogLocator  # noqa: E402


class Plot(Figure):
    """A figure that shows itself in a notebook, without pyplot's global state."""

    def __repr__(self) -> str:
        return f"<plot: {_describe(self)}>"  # the book makes alt text of this

    def _repr_png_(self) -> tuple[bytes, dict[str, int | str]]:
        image = BytesIO()
        self.savefig(image, format="png", dpi=192)  # twice the size shown: sharp
        width = round(self.get_figwidth() * 96)
        return image.getvalue(), {"width": width, "alt": _describe(self)}


def _describe(figure: Figure) -> str:
    """A figure's titles, axes and legends, as sentences that say nothing twice."""
    sentences = [figure.get_suptitle()]
    legends = [*figure.legends]
    for axes in figure.axes:
        sentences += [axes.get_title(side) for side in ("left", "center", "right")]
        labels = filter(None, (axes.get_ylabel(), axes.get_xlabel()))
        sentences.append(" against ".join(labels))
        if legend := axes.get_legend():
            legends.append(legend)
    for legend in legends:
        keys = "; ".join(text.get_text() for text in legend.get_texts())
        sentences.append(keys and f"Legend: {keys}")
    said = dict.fromkeys(" ".join(text.split()).rstrip(".") for text in sentences)
    return " ".join(f"{text}." for text in said if text)


def use_log_y(axes: Axes) -> None:
    """A logarithmic axis that is labelled 1, 3, 10, 30 rather than in powers."""
    axes.set_yscale("log")
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.yaxis.set_major_formatter("{x:g}")


def swatch(label: str, colour: str, alpha: float = 1) -> Patch:
    """An entry for a legend."""
    return Patch(label=label, color=colour, alpha=alpha, linewidth=0)
