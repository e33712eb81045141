"""Plots get alt text, from themselves or their cell. This builds a page of its own."""

import base64
import html
import re
import subprocess
import sys

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from tests.site.reader import HERE
from tilebook.viz import panels

CONFIG = f"""import sys
sys.path.append({str(HERE.parents[1] / "book/_ext")!r})
extensions = ["myst_nb", "figures"]
nb_execution_mode = "off"
"""


def plot(title):
    figure, axes = panels(2, height=1.5)
    figure.suptitle(title)
    for panel in axes:
        panel.set(xlabel="size", ylabel="GB/s")
    axes[0].plot([1, 2], label="<copy>")
    axes[0].legend()
    return figure


@pytest.fixture(scope="module")
def alts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("figures")
    outputs = []
    for figure in plot("A"), plot("B"):
        png = base64.b64encode(figure._repr_png_()[0]).decode()
        data = {"image/png": png, "text/plain": repr(figure)}
        outputs.append(new_output("display_data", data))
    cells = [new_markdown_cell("# Title"), new_code_cell("plots", outputs=outputs)]
    for alt, count in ("Mine.", 1), ("First.\nSecond.\n", 2), ("Both.", 2):
        metadata = {"mystnb": {"image": {"alt": alt}}}
        cells.append(new_code_cell("plots", outputs=outputs[:count], metadata=metadata))
    language = {"language_info": {"name": "python"}}
    nbformat.write(new_notebook(cells=cells, metadata=language), folder / "index.ipynb")
    (folder / "conf.py").write_text(CONFIG, encoding="utf-8")
    build = [sys.executable, "-m", "sphinx", "-qW", folder, folder / "html"]
    subprocess.run(build, check=True)
    page = (folder / "html/index.html").read_text(encoding="utf-8")
    return [html.unescape(alt) for alt in re.findall(r'<img alt="([^"]*)"', page)]


def test_each_plot_of_a_cell_describes_itself(alts):
    assert alts[:2] == [f"{x}. GB/s against size. Legend: <copy>." for x in "AB"]


def test_a_cell_overrides_one_description_or_each(alts):
    assert alts[2:5] == ["Mine.", "First.", "Second."]


def test_one_text_for_several_plots_keeps_them_apart(alts):
    assert alts[5:] == [f"Both. {alts[0]}", f"Both. {alts[1]}"]
