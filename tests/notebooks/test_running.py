"""Notebooks run top to bottom, far from the checkout, or say what they lack."""

import shutil

import nbformat
import pytest
from nbclient.exceptions import CellExecutionError

from tests.notebooks.pages import PAGES, execute, myst_in, read
from tests.support import THOROUGH
from tilebook._notebooks.kernel import prepare

CHEAP = ["reading-a-log"]  # tests/site runs a chapter, in JupyterLab


@pytest.mark.parametrize("page", PAGES if THOROUGH else CHEAP)
def test_a_notebook_runs_and_then_each_cell_again(homework, page, request):
    """Backwards, so that each cell meets whatever the later ones have done."""
    notebook = read(homework, page)
    if "opencl=True" in notebook.cells[1].source:
        request.getfixturevalue("opencl")
    again = [
        nbformat.v4.new_code_cell(x.source)
        for x in notebook.cells
        if x.cell_type == "code"
    ]
    notebook.cells += reversed(again)
    for cell in execute(notebook, (homework / page).parent):
        assert not [x for x in cell.outputs if x.get("name") == "stderr"], cell
        shown = [output.get("data", {}) for output in cell.outputs]
        assert not myst_in("\n".join(x.get("text/markdown", "") for x in shown))
        if "...  # your code" in cell.source:
            assert "not attempted" in str(shown), cell.source


def test_a_notebook_alone_says_what_it_lacks(homework, tmp_path):
    shutil.copy(homework / "11-matmul.ipynb", tmp_path)
    notebook = read(tmp_path, "11-matmul")
    for name in "`races.py`", "`perf/`", "tilebook notebooks .", "[notebooks]":
        assert name in notebook.cells[0].source
    with pytest.raises(
        CellExecutionError, match=r"beside it: .*races.py.* Run `tilebook"
    ):
        execute(notebook, tmp_path)


def test_without_a_device_it_says_so_and_goes_on(homework, monkeypatch):
    monkeypatch.setenv("PYOPENCL_CTX", "no such platform")
    notebook = read(homework, "17-gpu")
    assert "need an OpenCL device" in notebook.cells[0].source
    returned = "from IPython.display import Markdown\nMarkdown(':::{note}\\nHi\\n:::')"
    notebook.cells[2:] = [nbformat.v4.new_code_cell(returned)]
    first, second = execute(notebook, homework)
    assert "Skip the cells that need OpenCL" in first.outputs[0].text
    assert second.outputs[0].data["text/markdown"].strip() == "> **Note.** Hi"


def test_a_missing_package_names_the_extra():
    with pytest.raises(RuntimeError, match=r"missing: no_such\. .*\[notebooks\]"):
        prepare(files=[], packages=["numpy", "no_such"], opencl=False)
