"""Readers keep their notebooks, so a line may join released.txt but never leave it."""

from importlib import import_module
from pathlib import Path

import pytest

from tilebook.testing.exercises import registry

LINES = Path(__file__).with_name("released.txt").read_text("utf-8").splitlines()


@pytest.mark.parametrize("line", LINES)
def test_what_a_released_notebook_uses_is_still_there(line):
    module, name = line.split()
    if module == "exercise":
        assert name in registry()
    else:
        assert hasattr(import_module(module), name) or import_module(f"{module}.{name}")
