"""The suites for quantization, products and OpenCL: checked rivals, fair verdicts."""

from dataclasses import replace

import numpy as np
import pytest

import tilebook as tb
from perf import __main__ as command
from perf import clblast, contest, matmuls, quantizing, report, suites
from perf.cases import Case
from perf.goals import GOALS
from perf.workloads import (
    DEVICE_SUITES,
    SUITES,
    Layer,
    OnDevice,
    Product,
    Scaled,
    Search,
)
from tests.support import THOROUGH
from tilebook.viz import load_results, race_plot
from tilebook.viz.results import DEVICE, Result, Results


def shrunk(case):
    def cut(shape):
        return tuple(map(min, shape, (2, 32, 3, 3) if len(shape) > 2 else (64, 128)))

    match case:
        case Scaled() | Search():
            return replace(case, shape=cut(case.shape))
        case Case():
            return replace(case, shapes=tuple(map(cut, case.shapes)))
        case OnDevice():
            return OnDevice(shrunk(case.case))
        case Product():
            sizes = {"m": min(case.m, 20), "n": 32, "k": 128}
            return replace(case, **sizes, group=min(case.group, 128))
        case Layer():
            names = "channels", "outputs", "groups"
            counts = {name: min(getattr(case, name), 16) for name in names}
            return replace(case, **counts, side=7, batch=min(case.batch, 2))


def few(suite):
    """Each case may cost a compilation."""
    cases = list(dict.fromkeys(map(shrunk, SUITES[suite])))
    return cases if THOROUGH else cases[-1:]


@pytest.fixture(autouse=True)
def _keep_the_thread_count():
    before = tb.get_num_threads()
    yield
    tb.set_num_threads(before)


def test_the_layers_are_those_of_the_two_networks():
    for cases in SUITES.values():
        assert len({case.name for case in cases}) == len(cases)
    # Multiply-adds of the convolutions, in millions, when repeated layers count too.
    total = {"resnet": 0, "mobilenet": 0}
    for c in (case for case in SUITES["conv"] if case.batch == 1):
        times = 1
        if c.network == "resnet" and c.stride == 1:
            times = 4 if c.side == 56 else 3
        elif (c.network, c.channels, c.side, c.stride) == ("mobilenet", 512, 14, 1):
            times = 5
        filters = c.outputs * c.channels // c.groups * c.taps**2
        total[c.network] += times * filters * (c.side // c.stride) ** 2 / 1e6
    assert total == pytest.approx({"resnet": 1814, "mobilenet": 568}, abs=1)


ON_HOST = [suite for suite in SUITES if suite not in DEVICE_SUITES]
QUICK = ["quantize", "matmul", "matmul_packed", "matmul_int8", "conv"]
QUICK += ["matmul_grouped"]


@pytest.mark.parametrize("suite", ON_HOST if THOROUGH else QUICK)
def test_the_rivals_of_a_suite_agree(onednn, suite):
    for case in few(suite):
        ready = suites.contest(case, 1, with_onednn=True)
        ours, *rivals = ready.rivals
        assert ours == "tilebook"
        if not suite.endswith("bf16"):  # oneDNN may have none
            assert {goal.rival for goal in GOALS[suite]} - {"OpenBLAS"} <= set(rivals)
        assert (ready.peer_wrong is not None) == suite.endswith("int8")


@pytest.mark.parametrize("suite", ["quantize", "matmul_int8", "conv"])
def test_a_suite_has_a_rival_without_onednn(suite):
    rivals = suites.contest(few(suite)[-1], 1, with_onednn=False).rivals
    assert len(rivals) == 2
    assert "oneDNN" not in rivals


def test_moves_on_the_device_agree(opencl):
    for case in few("opencl"):
        assert list(suites.contest(case, DEVICE, False).rivals) == ["tilebook", "copy"]


@pytest.mark.skipif(not THOROUGH, reason="CLBlast takes long to compile")
def test_clblast_agrees(opencl):
    if reason := suites.why_not("opencl_gemm"):
        pytest.skip(reason)
    for case in few("opencl_gemm"):
        assert "CLBlast" in suites.contest(case, DEVICE, False).rivals


@pytest.mark.parametrize("case", SUITES["find_scales"], ids=lambda case: case.name)
def test_numpy_finds_the_scales_of_the_reference(case, monkeypatch):
    monkeypatch.setattr(quantizing, "_PIECE", 1000)
    case = shrunk(case)
    x = np.random.default_rng(0).standard_normal(case.shape, "f4")
    how = {"block": case.block, "scale_dtype": case.scale_dtype}
    expected = tb.quantize(x, case.dtype, **how, backend="reference")
    stored = np.empty(expected.data.nbytes, np.uint8)
    for run in quantizing.numpy_ways(case, x, stored).values():
        stored[:] = 0x5B
        assert run().tolist() == expected.quant.scale.astype("f4").ravel().tolist()
        assert stored.tobytes() == expected.data.tobytes()


def test_one_wrong_number_stops_the_race(monkeypatch):
    def off_by_one(a, w):
        result = a @ w
        result[-1, -1] += 1
        return result

    monkeypatch.setattr(matmuls, "truth", off_by_one)
    with pytest.raises(contest.Mismatch, match=r"matmul .*tilebook .* wrong in 1 of"):
        suites.contest(few("matmul")[-1], 1, with_onednn=False)


def test_a_product_is_recorded_and_a_missing_rival_is_skipped(
    monkeypatch, tmp_path, capsys
):
    small = {suite: few(suite)[-1:] for suite in ("matmul", "opencl_gemm")}
    monkeypatch.setattr(command, "SUITES", small)
    monkeypatch.setattr(command, "FOLDER", tmp_path)
    monkeypatch.setattr(command, "peak_gflops", lambda: 50.0)
    monkeypatch.setattr(clblast, "path", lambda: None)
    tb.set_num_threads(1)
    assert command.main(["-r", "1"]) == 0
    assert "opencl_gemm is skipped: " in capsys.readouterr().out
    results = load_results(tmp_path / "results")
    assert (results.suites, results.peak_gflops) == (["matmul"], 50)
    assert results.cases[0].flops == 2 * 16 * 32 * 128
    assert "of peak" in report.every_case(results, "matmul")


def recorded(suite, *cases, threads=1):
    """Each case is its name, its ratios, and any other fields."""
    rows = [
        Result(suite, name, threads, 1, {"tilebook": 1.0, **ratios}, {}, **more)
        for name, ratios, more in cases
    ]
    return Results("2001", "CPU", "avx2", {}, "oneDNN", tuple(rows), {})


def verdicts(results):
    scores = report.scores(results, results.suites[0])
    return [(score.target, score.missed) for score in scores if score.target]


@pytest.mark.parametrize(
    ("suite", "ratios", "expected"),
    [
        ("find_scales", {"NumPy": 5, "copy": 0.3}, [(5, False), (3, True)]),
        ("matmul", {"OpenBLAS": 0.9}, [(0.95, True), (0.7, False)]),
        ("matmul_bf16", {"OpenBLAS": 0.1}, []),
        ("matmul_epilogue", {"bare": 0.9}, [(1.1, True)]),
        ("matmul_epilogue", {"bare": 0.95}, [(1.1, False)]),
        ("conv", {"oneDNN": 0.6}, [(0.9, True), (0.5, False)]),
    ],
)
def test_each_goal_is_met_or_missed(suite, ratios, expected):
    assert verdicts(recorded(suite, ("", ratios, {}))) == expected


@pytest.mark.parametrize(("wrong", "verdict"), [(0, (0.9, True)), (0.5, (0.7, False))])
def test_the_int8_goal_is_lower_only_where_onednn_saturates(wrong, verdict):
    case = "", {"oneDNN": 0.8}, {"peer_wrong": wrong}
    assert verdicts(recorded("matmul_int8", case)) == [verdict]


def test_a_fallback_cannot_carry_a_goal():
    cases = ("a", {"oneDNN": 99}, {"fallback": True}), ("b", {"oneDNN": 1}, {})
    assert verdicts(recorded("quantize", *cases)) == [(1.25, True), (0.7, False)]


def test_the_int4_goal_is_for_one_row():
    cases = [
        (case.name, {"OpenBLAS": 4 / case.m}, {}) for case in SUITES["matmul_int4"]
    ]
    assert verdicts(recorded("matmul_int4", *cases)) == [(4, False)]


def test_a_devices_record_serves_its_own_suite_alone(tmp_path):
    whole = recorded("conv", ("a", {"oneDNN": 2}, {}))
    gpu = recorded("opencl", ("a", {"copy": 0.5}, {}), threads=DEVICE)
    gpu = replace(gpu, recorded="2002", partial=True)
    whole.save(tmp_path / "a.json")
    gpu.save(tmp_path / "b.json")
    assert load_results(tmp_path) == load_results(tmp_path, holding="matmul") == whole
    assert load_results(tmp_path, holding="opencl") == gpu
    assert (whole.updated(gpu).threads, verdicts(gpu)) == ([1], [(0.6, True)])
    assert race_plot(tmp_path, "opencl").axes[0].get_title().startswith("On the device")
