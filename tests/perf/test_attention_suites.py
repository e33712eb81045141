"""The race of attention checks both rivals before it times them."""

from dataclasses import replace

import pytest

from perf import attention, report, suites
from perf.contest import Mismatch
from tilebook.viz.results import Result, Results

SMALL = attention.Heads(4, 2, 20, 20, 8, causal=True)


@pytest.mark.parametrize(
    "case", [SMALL, replace(SMALL, queries=1, causal=False)], ids=str
)
def test_the_rivals_agree(case):
    rival = "PyTorch" if attention.has_pytorch() else "NumPy"
    assert list(suites.contest(case, 1, False).rivals) == ["tilebook", rival]


def test_a_wrong_rival_is_not_timed(monkeypatch):
    monkeypatch.setattr(attention, "has_pytorch", lambda: False)
    monkeypatch.setattr(attention, "_in_numpy", lambda case, q, k, v: q)
    with pytest.raises(Mismatch, match="NumPy differ"):
        suites.contest(SMALL, 1, False)


@pytest.mark.parametrize(("rival", "missed"), [("PyTorch", 1), ("NumPy", 0)])
def test_only_pytorch_sets_a_target(rival, missed):
    case = Result("attention", "a case", 1, 8, {"tilebook": 1, rival: 1.1}, {})
    scores = report.scores(Results("", "", "", {}, "oneDNN", (case,), {}), "attention")
    assert len(scores) == 2
    assert sum(score.missed for score in scores) == missed
