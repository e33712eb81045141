"""The benchmarks compare like with like and judge fairly. No test looks at a time."""

import socket
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import tilebook as tb
from perf import __main__ as command
from perf import contest, measure, numpy_peer, plain_copy, report
from perf.cases import SUITES, Case
from tilebook.testing.timing import Timing
from tilebook.viz import load_results
from tilebook.viz.results import Result, Results

SMALL = {
    "reorder": [Case("reorder", ((2, 17, 3, 3),), "nchw", "nChw16c", "f32", "u8")],
    "concat": [Case("concat", ((2, 8, 3, 3), (2, 24, 3, 3)), "nChw16c", "nChw16c")],
    "shuffle": [Case("shuffle", ((2, 24, 3, 3),), "nhwc", "nhwc")],
}


def shrunk(case):
    """The same channels and layouts, on two tiny images."""
    shapes = (
        (2, s[1], 2, 3) if case.src_tag[0] == "n" else tuple(min(n, 70) for n in s)
        for s in case.shapes
    )
    return replace(case, shapes=tuple(shapes))


pytestmark = pytest.mark.usefixtures("restored_threads")


@pytest.fixture
def small(monkeypatch, tmp_path):
    monkeypatch.setattr(command, "SUITES", SMALL)
    monkeypatch.setattr(command, "FOLDER", tmp_path)
    return tmp_path


@pytest.mark.parametrize("primitive", SMALL)
def test_every_numpy_way_matches_the_reference(primitive):
    assert len({case.name for case in SUITES[primitive]}) == len(SUITES[primitive])
    for case in dict.fromkeys(map(shrunk, SUITES[primitive])):
        srcs, dst = measure.operands(case)
        arguments = {"concat": {"axis": 1}, "shuffle": {"groups": 4}}.get(primitive, {})
        x = srcs if primitive == "concat" else srcs[0]
        getattr(tb, primitive)(x, out=dst, backend="reference", **arguments)
        expected = dst.data.tobytes()
        for name, run in measure._numpy(case, srcs, dst).items():
            dst.data.view(np.uint8)[:] = 0xFF
            run()
            assert dst.data.tobytes() == expected, (case.name, name)


def test_a_rival_that_does_no_work_is_caught(small, monkeypatch, capsys):
    monkeypatch.setattr(numpy_peer, "shuffle", lambda *args: {"idle": lambda: None})
    assert command.main(["shuffle", "-r", "1"]) == 1
    assert "tilebook and NumPy (idle) differ" in capsys.readouterr().err
    assert not list(small.iterdir())


@pytest.mark.parametrize("way", ["1 thread", "3 threads", "3 threads, in pieces"])
def test_the_plain_copy_moves_half_the_bytes_each_way(way, monkeypatch):
    monkeypatch.setattr(plain_copy, "_PIECE", 100)
    src, dst = plain_copy._buffers(10)
    src[:], dst[:] = 1, 0
    plain_copy.ways(2000, 3)[way]()
    assert dst.tolist() == [1] * 1000 + [0] * 24


@pytest.mark.parametrize(
    ("times", "kept"), [([8e-3, 6e-6], 6e-6), ([8e-3] * 3, 1e-5), ([3e-5], 3e-5)]
)
def test_a_stall_of_onednns_threads_is_no_win(onednn, monkeypatch, times, kept):
    theirs = iter(times)
    monkeypatch.setattr(measure, "bench", lambda fn, rounds: Timing(1e-5))
    monkeypatch.setattr(
        contest, "race", lambda *a, **k: {"oneDNN": Timing(next(theirs))}
    )
    result = measure.measure(SMALL["reorder"][0], 2, 1, with_onednn=True)
    assert result.seconds["oneDNN"] == kept
    assert ("stalled" in result.impl["oneDNN"]) == (len(times) == 3)


def test_a_full_run_is_recorded_and_names_no_host_or_path(small, onednn):
    assert command.main(["-r", "1"]) == 0
    (file,) = (small / "results").iterdir()
    results = load_results(file)
    assert results.versions["oneDNN"].startswith(onednn.version())
    assert len(results.cases) == 3 * len({1, tb.get_num_threads()})
    assert set(results.cases[-1].seconds) == {"tilebook", "oneDNN", "NumPy", "copy"}
    assert {plot.stem for plot in (small / "plots" / file.stem).iterdir()} == set(SMALL)
    assert (small / "plots" / "summary.png").exists()
    assert "/" not in file.read_text()
    assert f'"{socket.gethostname()}"' not in file.read_text()


def test_a_suite_replaces_its_own_rows_and_plot_alone(small, monkeypatch):
    plot = SimpleNamespace(savefig=lambda path, dpi: path.write_text("new"))
    for name in "race_plot", "summary_plot":
        monkeypatch.setattr(command, name, lambda *args: plot)
    tb.set_num_threads(1)
    assert command.main(["concat", "shuffle", "-r", "1"]) == 0
    (file,) = (small / "results").iterdir()
    first = load_results(file)
    assert first.partial
    (small / "plots" / file.stem / "shuffle.png").write_text("as it was")
    assert command.main(["reorder", "concat", "-r", "1"]) == 0
    second = load_results(file)
    assert (second.suites, second.partial) == (["concat", "shuffle", "reorder"], False)
    assert second.select("shuffle") == first.select("shuffle")
    assert second.about("shuffle") == first.about("shuffle")
    assert second.overhead["shuffle call"] == first.overhead["shuffle call"]
    assert (small / "plots" / file.stem / "shuffle.png").read_text() == "as it was"
    assert len(second.select("concat")) == len(first.select("concat"))
    assert second.select("concat") != first.select("concat")

    replace(second, peer="another").save(file)
    with pytest.raises(SystemExit, match="2"):
        command.main(["concat"])


def test_without_onednn_the_peer_is_numpy(small, monkeypatch, capsys):
    monkeypatch.setattr(command.onednn, "available", lambda: False)
    assert command.main(["-r", "1"]) == 0
    assert "oneDNN is not installed" in capsys.readouterr().out
    assert load_results(small / "results").peer == "NumPy"


@pytest.mark.parametrize(
    "options", [["concat", "-k", "24"], ["-k", "u8 17x"], ["-t", "1"], ["-n"]]
)
def test_a_selection_is_not_recorded(small, options):
    assert command.main([*options, "-r", "1"]) == 0
    assert not list(small.iterdir())


@pytest.mark.parametrize("options", [["softmax"], ["-k", "u8 nhwc"], ["-t", "0"]])
def test_a_bad_selection_is_a_usage_error(small, options):
    with pytest.raises(SystemExit, match="2"):
        command.main(options)


def test_targets_are_judged_with_and_without_fallbacks():
    def case(name, ratio, size, fallback):
        seconds = {"tilebook": 1.0, "oneDNN": ratio, "copy": size / report.LARGE}
        return Result("reorder", name, 1, size, seconds, {}, fallback)

    cases = case("easy", 8.0, report.LARGE, True), case("hard", 0.5, 100, False)
    overhead = {"np.add": 1.0, "reorder call": 30.0, "reorder plan.run()": 6.0}
    results = Results("", "", "", {}, "oneDNN", cases, overhead)
    assert [score.row()[1:] for score in report.scores(results, "reorder")] == [
        ("2.00", "≥ 1.25", "met", ""),
        ("0.50", "≥ 1.25", "MISSED", ""),  # the mean without the fallback
        ("0.50", "≥ 0.7", "MISSED", "hard"),
        ("1.00", "", "", ""),  # only the large case counts against the copy
        ("1.00", "≥ 0.8", "met", "easy"),
        ("30.00", "≤ 30", "met", ""),
        ("6.00", "≤ 5", "MISSED", ""),
    ]
