"""Readers keep their notebooks, so those of a release must run for good.

A line may join released.txt but never leave it.
"""

from importlib import import_module
from pathlib import Path

import nbformat
import pytest

from tests.notebooks.names import imports, is_public, sources
from tests.notebooks.pages import execute, read
from tests.notebooks.release import released_files, released_pages, unpack_release
from tests.support import THOROUGH
from tilebook._notebooks.exercises import names
from tilebook.testing.exercises import registry

LINES = Path(__file__).with_name("released.txt").read_text("utf-8").splitlines()

# The cells that call, patch or look inside private things, by a piece of their code.
PRYING = {
    "06-broadcast": ["Canvas()"],
    "07-fusion": ["panel_kernel.cache_info()"],
    "10-matmul": ["LEVELS[name]"],
    "11-brgemm": ["LEVELS.items()", "assembly.inner_loop(", "level().name"],
    "14-gpu": [
        "patch_shape(",
        "gpu.Library(shape, tb.matmul, a, b)",
        "gpu.copy_speed(",
        "check(planes_on_device, strict=True)",
    ],
    "performance": ['by_size("concat")'],
}
# The cell whose count is right only if the library still compiles through that cache.
SHOWN = {"07-fusion": "'all the other slopes': 0, 'one more step': 1"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return unpack_release(tmp_path_factory.mktemp("release"))


def only(notebook, pieces):
    """The cells that hold these pieces, those that they lean on, and the first."""
    first, *cells = (cell for cell in notebook.cells if cell.cell_type == "code")
    kept, missing = [], set()
    for cell in reversed(cells):
        bound, used = names(cell.source)
        if bound & missing or any(piece in cell.source for piece in pieces):
            kept.insert(0, cell)
            missing = (missing - bound) | used
    assert all(any(piece in cell.source for cell in kept) for piece in pieces)
    return nbformat.v4.new_notebook(cells=[first, *kept], metadata=notebook.metadata)


@pytest.mark.parametrize("page", released_pages() if THOROUGH else PRYING)
def test_a_released_notebook_runs_with_its_own_helper_files(folder, page, request):
    notebook = read(folder, page)
    if "opencl=True" in notebook.cells[1].source:
        request.getfixturevalue("opencl")
    cells = execute(notebook if THOROUGH else only(notebook, PRYING[page]), folder)
    outputs = [output for cell in cells for output in cell.outputs]
    assert not [output for output in outputs if output.get("name") == "stderr"]
    if page in SHOWN:
        texts = (output.get("data", {}).get("text/plain", "") for output in outputs)
        assert SHOWN[page] in " ".join(" ".join(texts).split())


@pytest.mark.parametrize("line", LINES)
def test_what_a_released_notebook_uses_is_still_there(line):
    module, name = line.split()
    if module == "exercise":
        assert name in registry()
    else:
        assert hasattr(import_module(module), name) or import_module(f"{module}.{name}")


def test_the_list_holds_the_first_releases_private_names_and_no_others():
    listed = {line.replace(" ", ".") for line in LINES if line.startswith("tilebook")}
    used = {name for _, code in sources(released_files()) for name in imports(code)}
    assert {x for x in listed if not is_public(x)} == {
        x for x in used if not is_public(x)
    }
