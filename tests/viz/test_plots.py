"""The plots show the numbers that they were given, and the results file keeps them."""

import json
from dataclasses import replace

import pytest
from matplotlib.colors import to_hex

from tilebook.testing.timing import Limits, Timing
from tilebook.viz import BLUE, RED, ladder_plot, load_results, race_plot, summary_plot
from tilebook.viz.results import DEVICE, Result, Results
from tilebook.viz.sizes import size_plot


def case(name, threads, theirs, fallback=False):
    seconds = {"tilebook": 1.0, "oneDNN": theirs}
    return Result("reorder", name, threads, 100, seconds, {}, fallback)


CASES = case("a", 1, 8.0, fallback=True), case("b", 1, 0.5), case("b", 4, 3.0)
RESULTS = Results("2001-01-01", "CPU", "avx2", {"numpy": "2"}, "oneDNN", CASES, {})
LIMITS = Limits((2**10, 2**15, 2**20, 2**25), (90.0, 50.0, 20.0, 10.0), 1.0)


def test_a_ladder_has_a_sorted_line_for_each_step_and_the_ceiling():
    timings = [Timing(2**20 / 2e9, bytes=2**20), Timing(2**10 / 5e9, bytes=2**10)]
    ceiling, step = ladder_plot({"loop": timings}, limits=LIMITS).axes[0].lines
    assert step.get_label() == "loop"
    assert step.get_xydata().ravel().tolist() == pytest.approx([2**10, 5, 2**20, 2])
    assert list(ceiling.get_ydata()) == [90, 50, 20]


@pytest.mark.parametrize(
    ("steps", "message"),
    [({}, "a step"), ({"a": []}, "a timing"), ({"a": [Timing(1.0)]}, "bytes=")],
)
def test_a_ladder_says_what_it_lacks(steps, message):
    with pytest.raises(ValueError, match=message):
        ladder_plot(steps, limits=LIMITS)


def test_a_race_shows_wins_losses_and_fallbacks():
    one, four = race_plot(RESULTS, "reorder").axes
    bars = [
        (b.get_x() + b.get_width(), to_hex(b.get_facecolor()), b.get_alpha() < 1)
        for b in one.patches
    ]
    assert bars == [(8, BLUE, True), (0.5, RED, False)]
    assert one.get_title() == "1 thread: geometric mean 2.00\nwithout fallbacks 0.50"
    assert [label.get_text() for label in one.get_yticklabels()] == ["a", "b"]
    assert four.patches[0].get_center()[1] == pytest.approx(1)  # in the row of "b"


def test_a_summary_shows_every_case_and_means_without_fallbacks():
    gpu = Result("opencl", "c", DEVICE, 1, {"tilebook": 1.0, "copy": 0.01}, {})
    cases = *CASES, case("d", 4, 48.0), gpu
    (axes,) = summary_plot(replace(RESULTS, cases=cases)).axes
    dots = [
        (x, to_hex(colour))
        for some in axes.collections
        for (x, _), colour in zip(some.get_offsets(), some.get_facecolor(), strict=True)
    ]
    (x, pale), *others = dots
    assert (x, pale in (BLUE, RED)) == (8, False)
    assert others == [
        (0.5, RED),
        (3, BLUE),
        (16, BLUE),  # a win is cut off at the edge
        (0.01, RED),  # but never a loss
    ]
    assert axes.get_xlim()[0] < 0.01
    marks = [line.get_xydata()[0] for line in axes.lines if line.get_marker() == "d"]
    means, heights = zip(*marks, strict=True)
    assert means == pytest.approx([0.5, 12, 0.01])
    assert heights[0] < heights[1] < heights[2]  # a line for each thread count
    cells = " ".join(text.get_text() for text in axes.texts)
    assert cells.startswith("1 0.50 1 of 2 4 12.00 0 of 2 device 0.01 1 of 1")
    rows = [label.get_text() for label in axes.get_yticklabels()]
    assert rows == ["reorder / oneDNN", "opencl / a copy"]


def test_sizes_have_a_panel_for_each_thread_count_with_its_limit():
    def sized(size, threads):
        seconds = {"tilebook": 1.0, "oneDNN": 0.5}
        if size == 1:
            seconds["reference"] = 4.0
        flops = size * 10**9
        return Result(
            "sizes", f"brgemm {size}", threads, size, seconds, {}, flops=flops
        )

    cases = tuple(sized(size, n) for size in (8, 1) for n in (1, 2, 4, 6))
    results = replace(RESULTS, cases=cases, peak_gflops=10.0)
    *_, six = panels = size_plot(results, "brgemm").axes
    assert (len(panels), six.get_title()) == (4, "6 threads")
    assert {line.get_label(): list(line.get_ydata()) for line in six.lines} == {
        "Numba": [1, 8],
        "reference": [0.25],
        "oneDNN matmul": [2, 16],
        "f32 peak": [60, 60],
    }
    with pytest.raises(ValueError, match="ARGS=sizes"):
        size_plot(RESULTS, "brgemm")


def test_a_plot_shows_itself_in_a_notebook(tmp_path):
    RESULTS.save(tmp_path / "one.json")
    image, _ = race_plot(tmp_path, "reorder")._repr_png_()
    assert image.startswith(b"\x89PNG")


def test_a_race_that_was_not_run_is_an_error():
    with pytest.raises(ValueError, match="this run holds reorder"):
        race_plot(RESULTS, "concat")
    with pytest.raises(ValueError, match="against 'NumPy'"):
        race_plot(RESULTS, "reorder", rival="NumPy")


def test_a_folder_gives_its_most_recent_run(tmp_path):
    newest = replace(RESULTS, recorded="2002-01-01")
    for name, results in ("a", RESULTS), ("b", newest), ("c", RESULTS):
        results.save(tmp_path / f"{name}.json")
    assert load_results(tmp_path) == newest
    assert load_results(tmp_path / "a.json") == RESULTS


def test_missing_and_foreign_results_say_how_to_record_them(tmp_path):
    with pytest.raises(FileNotFoundError, match="make perf"):
        load_results(tmp_path)
    (tmp_path / "a.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(ValueError, match="format 99"):
        load_results(tmp_path)
