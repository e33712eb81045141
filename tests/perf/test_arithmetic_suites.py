"""The suites that compute cover what they claim, and their rivals agree."""

from dataclasses import replace

import numpy as np
import pytest

import tilebook as tb
from perf import __main__ as command
from perf import arithmetic, measure, report
from perf.cases import ARITHMETIC, SUITES
from tests.arithmetic import STRATEGIES, combined
from tests.support import assert_same_bits
from tilebook.viz import load_results
from tilebook.viz.results import Result, Results


def shrunk(case):
    shapes = (tuple(map(min, shape, (2, 32, 2, 16))) for shape in case.shapes)
    return replace(case, shapes=tuple(shapes))


def test_every_strategy_is_raced():
    raced = {case.variant.split("(")[0] for case in SUITES["binary"]}
    assert raced == set(STRATEGIES)
    for suite in ARITHMETIC:
        assert len({case.name for case in SUITES[suite]}) == len(SUITES[suite])


@pytest.mark.parametrize("suite", ["binary", "chain"])
def test_every_numpy_way_matches_the_reference(suite, monkeypatch):
    monkeypatch.setattr(arithmetic, "_PIECE", 100)
    for case in dict.fromkeys(map(shrunk, SUITES[suite])):
        (a, b, *scale), dst = srcs, _ = measure.operands(case)
        post_ops = scale and [tb.Eltwise("relu"), tb.Binary("mul", *scale)]
        for run in measure._numpy(case, srcs, dst).values():
            dst.data.view(np.uint8)[:] = 0xFF
            run()
            assert_same_bits(dst, combined("add", a, b, post_ops, case.dst_type))


@pytest.mark.parametrize("case", SUITES["eltwise"][:3], ids=lambda case: case.variant)
def test_eltwise_is_checked_within_bounds(case):
    case = shrunk(case)
    (x,), dst = measure.operands(case)
    ways = measure._numpy(case, [x], dst)
    measure._check_bounds(case, {"NumPy": ways}, x, dst)

    def slightly_off():
        ways["ufuncs"]()
        dst.data[:] *= 1 + 2e-6

    for rivals in {"NumPy": {"idle": lambda: 0}}, {"tilebook": {"off": slightly_off}}:
        with pytest.raises(measure.Mismatch, match="out of bounds"):
            measure._check_bounds(case, rivals, x, dst)


def test_each_suite_is_recorded_and_plotted(onednn, request, monkeypatch, tmp_path):
    before = tb.get_num_threads()
    request.addfinalizer(lambda: tb.set_num_threads(before))
    tb.set_num_threads(1)
    small = {suite: [shrunk(SUITES[suite][1])] for suite in ARITHMETIC}
    monkeypatch.setattr(command, "SUITES", small)
    monkeypatch.setattr(command, "FOLDER", tmp_path)
    assert command.main(["-r", "1"]) == 0
    assert {plot.stem for plot in tmp_path.glob("plots/*/*")} == set(ARITHMETIC)
    assert ", b in " in load_results(tmp_path / "results").cases[0].impl["oneDNN"]


@pytest.mark.parametrize(
    ("suite", "misses"), [("binary", 1), ("chain", 4), ("eltwise", 0)]
)
def test_each_suite_has_its_own_targets(suite, misses):
    case = Result(suite, "", 1, 1, {"tilebook": 1, "oneDNN": 1, "NumPy": 4}, {})
    overhead = {"np.add": 1.0, f"{suite} call": 1.0, f"{suite} plan.run()": 1.0}
    results = Results("", "", "", {}, "oneDNN", (case,), overhead)
    assert sum(score.missed for score in report.scores(results, suite)) == misses
