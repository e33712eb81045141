"""A page admits it when its machine disagrees, and an idle machine has agreed."""

import ast
import importlib
import json
from math import inf
from pathlib import Path

import pytest

from tilebook._notebooks.myst import blocks, code_cells

BOOK = Path(__file__).parents[2] / "book"
SENTENCE = "It is {:.1f} times as fast."


@pytest.fixture
def claims(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(BOOK)
    module = importlib.import_module("claims")
    monkeypatch.setattr(module, "RECORD", tmp_path / "claims.json")
    monkeypatch.setattr(module, "display", lambda *shown: print(shown[-1].data))
    monkeypatch.setattr(module, "was_busy", lambda: False)
    with monkeypatch.context() as recording:
        recording.setenv("TILEBOOK_RECORD_CLAIMS", "1")
        recording.setattr(module, "THIS_CPU", "Z80")
        module.claim(SENTENCE, 3.0, low=2)
    return module


@pytest.mark.parametrize("busy", [False, True])
@pytest.mark.parametrize("figure", [1.0, 2.5, 9.0, float("nan")])
def test_doubts_come_with_the_idle_figure(claims, monkeypatch, capsys, figure, busy):
    monkeypatch.setattr(claims, "was_busy", lambda: busy)
    capsys.readouterr()
    claims.claim(SENTENCE, figure, low=2, high=4)
    text, disagrees = capsys.readouterr().out, figure != 2.5
    assert text.startswith(SENTENCE.format(figure))
    assert claims.THIS_CPU in text
    assert ("disagrees" in text, "was busy" in text) == (disagrees, busy)
    assert ("idle Z80: It is 3.0 times" in text) == (disagrees or busy)
    claims.show_timed("a plot")
    assert ("was busy" in capsys.readouterr().out) == busy


def test_a_busy_machine_records_nothing(claims, monkeypatch):
    monkeypatch.setattr(claims, "was_busy", lambda: True)
    monkeypatch.setenv("TILEBOOK_RECORD_CLAIMS", "1")
    with pytest.raises(RuntimeError, match="stop them"):
        claims.claim(SENTENCE, 1.0)
    assert json.loads(claims.RECORD.read_text())[SENTENCE]["figure"] == 3.0


@pytest.mark.parametrize(("others", "busy"), [(0.1, False), (9.0, True)])
def test_pauses_between_cells_do_not_count(claims, monkeypatch, others, busy):
    moments = [(0, 0), (100, 0), (110, others), (5000, others), (5000, others)]
    usages = (claims.Usage(*moment) for moment in moments)
    monkeypatch.setattr(claims.Usage, "so_far", lambda: next(usages))
    monkeypatch.setattr(claims.psutil, "cpu_count", lambda: 2)
    watch = claims.Watch()
    watch.before_cell()
    watch.after_cell()
    watch.before_cell()
    assert watch.was_busy() == busy


def claims_in_the_book():
    """Each one's sentence and bounds."""
    for page in sorted(BOOK.glob("*.md")):
        for cell in code_cells(blocks(page.read_text("utf-8"))):
            for node in ast.walk(ast.parse(cell.body)):
                if isinstance(node, ast.Call) and ast.unparse(node.func) == "claim":
                    bounds = {k.arg: ast.literal_eval(k.value) for k in node.keywords}
                    yield ast.literal_eval(node.args[0]), bounds


def test_an_idle_machine_agreed_with_every_claim():
    records = json.loads((BOOK / "recorded/claims.json").read_text("utf-8"))
    found = list(claims_in_the_book())
    assert sorted(sentence for sentence, _ in found) == sorted(records), "make claims"
    assert not [
        (sentence, bounds, figure)
        for sentence, bounds in found
        for figure in [records[sentence]["figure"]]
        if not (bounds and bounds.get("low", -inf) <= figure <= bounds.get("high", inf))
    ]
