"""The suites of reductions have their goals, and check every rival."""

from dataclasses import replace

import pytest

from perf import reductions, report, suites
from perf.contest import Mismatch
from perf.reduction_cases import SUITES
from tilebook.viz.results import Result, Results

pytestmark = pytest.mark.usefixtures("restored_threads")


def small_cases(suite):
    """In f32, which the other tests have compiled, and one for each op and layout."""
    kinds = {(c.op, c.tag): c for c in SUITES[suite] if c.dtype == "f32"}
    most = 2, 32, 12, 12
    return [replace(c, shape=tuple(map(min, c.shape, most))) for c in kinds.values()]


@pytest.mark.parametrize("suite", SUITES)
def test_the_rivals_agree(onednn, suite):
    assert len({case.name for case in SUITES[suite]}) == len(SUITES[suite])
    for case in small_cases(suite):
        rivals = list(suites.contest(case, 1, with_onednn=True).rivals)
        assert [x for x in rivals if x != "PyTorch"] == ["tilebook", "oneDNN", "copy"]


@pytest.mark.parametrize("suite", SUITES)
def test_a_rival_that_does_no_work_is_caught(suite, monkeypatch):
    monkeypatch.setattr(reductions, "_ours", lambda *_: {"idle": lambda: None})
    with pytest.raises(Mismatch, match=r"tilebook \(idle\) is wrong"):
        suites.contest(small_cases(suite)[0], 1, with_onednn=False)


@pytest.mark.parametrize(
    ("suite", "misses"), [("softmax", 1), ("reduce", 1), ("pool", 1), ("norm", 0)]
)
def test_each_suite_has_its_own_goal(suite, misses):
    case = Result(suite, "", 1, 1, {"tilebook": 1, "oneDNN": 1.15}, {})
    results = Results("", "", "", {}, "oneDNN", (case,), {})
    assert sum(score.missed for score in report.scores(results, suite)) == misses
