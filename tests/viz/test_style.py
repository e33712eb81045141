"""`panels` starts the figure that was asked for."""

import pytest

from tilebook.viz import panels


def test_panels_stand_in_a_row_or_a_stack():
    for stacked, grid in ((False, (1, 3)), (True, (3, 1))):
        figure, axes = panels(3, height=2, stacked=stacked)
        assert axes[0].get_gridspec().get_geometry() == grid
        assert figure.get_figheight() == 2


def test_a_logarithmic_axis_is_labelled_in_plain_numbers():
    _, (axes,) = panels(log_y=True)
    axes.set_ylim(1, 30)
    assert {"1", "3", "10", "30"} <= {t.get_text() for t in axes.get_yticklabels()}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("count", 0),
        ("count", 10**6),
        ("count", 1.5),
        ("height", 0),
        ("height", float("nan")),
        ("height", "tall"),
        ("stacked", "no"),
    ],
)
def test_bad_input_is_named(name, value):
    with pytest.raises((TypeError, ValueError), match=f"^{name} "):
        panels(**{name: value})
