"""An import loads only what it needs, and a missing extra is named."""

import subprocess
import sys

import pytest

HEAVY = {"numba", "llvmlite", "pyopencl", "matplotlib", "hypothesis"}


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def loaded_by(code):
    result = python(f"{code}\nimport sys; print(*sys.modules)")
    assert result.returncode == 0, result.stderr
    return set(result.stdout.split())


@pytest.mark.parametrize("module", ["tilebook", "tilebook.cli", "tilebook.viz"])
def test_an_import_loads_nothing_heavy(module):
    assert not loaded_by(f"import {module}") & HEAVY


@pytest.mark.parametrize(
    ("backend", "expected"), [("reference", set()), ("numba", {"numba", "llvmlite"})]
)
def test_a_back_end_loads_at_first_use_and_loads_no_other(backend, expected):
    code = (
        f"import numpy, tilebook; tilebook.reorder(numpy.eye(2), backend={backend!r})"
    )
    assert loaded_by(code) & HEAVY == expected


def test_a_plot_without_matplotlib_gives_the_install_command():
    result = python(
        "import sys; sys.modules['matplotlib'] = None\n"
        "from tilebook.viz import ladder_plot; ladder_plot({})"
    )
    assert 'pip install ".[plot]"' in result.stderr.splitlines()[-1]
