"""A chapter counts its losses fairly."""

import importlib
from pathlib import Path

import pytest

from tilebook.viz.results import Result


@pytest.fixture
def races(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "book")
    return importlib.import_module("races")


def case(name, theirs, **more):
    seconds = {"tilebook": 1.0, "oneDNN": theirs, "NumPy": theirs, "copy": 0.25}
    return Result("suite", name, 1, 100, seconds, {}, **more)


def test_fallbacks_are_set_aside_for_onednn_alone(races):
    cases = [case("won", 2.0), case("lost", 0.5), case("easy", 9.0, fallback=True)]
    text = races.weakest(cases, "oneDNN").data
    assert "over slow fallbacks, tilebook loses 1 of 2 cases to oneDNN." in text
    assert "| `lost` | 1 | 0.50 | 0.25 |\n| `won` |" in text
    assert races.weakest(cases, "NumPy").data.startswith("tilebook loses 1 of 3")
    assert "no fast kernel" in races.weakest(cases[2:], "oneDNN").data


def test_a_product_shows_its_operations(races):
    text = races.weakest([case("square", 2.0, flops=70 * 10**9)], "oneDNN").data
    assert "| `square` | 1 | 2.00 | 70 |" in text
