"""What a notebook uses must work for good, so it uses only what the manual promises."""

import ast
import re
from pathlib import Path

import pytest

from tests.notebooks.names import imports, is_public, sources
from tests.notebooks.pages import files

SOURCES = dict(sources(files("notebooks")))
PREPARE = "tilebook._notebooks.kernel.prepare"  # each notebook's first cell calls it
RELEASED = Path(__file__).with_name("released.txt").read_text("utf-8").splitlines()
OF_NAMED_TUPLES = {"_asdict", "_fields", "_make", "_replace"}


def prying(code):
    """Private names and attributes, and the means to patch them."""
    found = {name for name in imports(code) if not is_public(name)} - {PREPARE}
    found |= imports(code, packages=("unittest", "mock"))
    for node in ast.walk(ast.parse(code)):
        match node:
            case ast.Attribute(ast.Name("self"), _):
                pass
            case ast.Attribute(_, name) if re.match("_[^_]|__wrapped__", name):
                found.add(name)
    return found - OF_NAMED_TUPLES


@pytest.mark.parametrize("name", SOURCES)
def test_the_book_uses_only_public_names_and_patches_nothing(name):
    found = prying(SOURCES[name])
    if name.startswith("perf/"):  # the benchmarks may use what has to be kept anyway
        found -= {line.replace(" ", ".") for line in RELEASED}
    assert not found


@pytest.mark.parametrize(
    ("code", "found"),
    [
        ("from tilebook.viz import RED, panels", set()),
        ("import tilebook as tb; tb.reorder(x)._replace()", set()),
        ("from tilebook.svg import Cell, draw_layout", {"tilebook.svg.draw_layout"}),
        ("def f():\n import tilebook.dispatch", {"tilebook.dispatch"}),
        ("import tilebook as tb; tb.backends.kept", {"tilebook.backends"}),
        ("from unittest import mock", {"unittest.mock"}),
        ("x.layout._origin", {"_origin"}),
    ],
)
def test_prying_is_noticed(code, found):
    assert prying(code) == found
