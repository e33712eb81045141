"""The exercise checker passes right answers, and explains every other kind."""

import ctypes
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

from tilebook.testing import _trials, check, checker
from tilebook.testing.difference import difference
from tilebook.testing.exercises import Exercise, Sprint, registry
from tilebook.testing.report import Report
from tilebook.testing.timing import Limits, Timing

EXERCISES = registry()


def named(name, fn):
    fn.__name__ = name
    return fn


def double(n):
    return 2 * n


def spoiled(result):
    if isinstance(result, np.ndarray):
        result = result.copy()
        result.flat[-1:] = result.flat[-1:] == 0
        return result
    if isinstance(result, bool):
        return not result
    return result + {int: 1, tuple: (1,), str: "a"}[type(result)]


@pytest.mark.parametrize("name", EXERCISES)
def test_each_exercise_passes_its_answer(name):
    assert check(EXERCISES[name].answer, strict=True).ok


@pytest.mark.parametrize("name", EXERCISES)
def test_each_exercise_can_fail(name):
    attempt = named(name, lambda *args: spoiled(EXERCISES[name].answer(*args)))
    report = check(attempt)
    assert not report
    assert report.verdict == "wrong"
    assert "wanted" in "".join(ElementTree.fromstring(report._repr_html_()).itertext())
    with pytest.raises(AssertionError, match=f"{name}: wrong"):
        check(attempt, strict=True)


def forgets_the_padding(x, block, out):
    for c, p in np.ndindex(x.shape):
        out[(c // block * x.shape[1] + p) * block + c % block] = x[c, p]
    return out


def forgets_a_second_block(shape, blocks):
    sizes = dict(blocks)
    return np.prod([n + -n % sizes.get(axis, 1) for axis, n in enumerate(shape)])


def forgets_the_tail(index, shape, block):
    (n, c, p), (_, channels, pixels) = index, shape
    return n * channels * pixels + (c // block * pixels + p) * block + c % block


def swaps_the_inner_blocks(buffer, shape, block):
    rows, columns = (-(-n // block) for n in shape)
    tiles = buffer.reshape(rows, columns, block, block).transpose(0, 2, 1, 3)
    return tiles.reshape(rows * block, -1)[: shape[0], : shape[1]]


@pytest.mark.parametrize(
    ("name", "mistake"),
    [
        ("dense_strides", lambda shape, order: np.empty(shape, "u1").strides),
        ("lines_touched", lambda start, n, step: min(n, max(1, -(-n * step // 16)))),
        ("same_places", lambda shape, a, b: a == b),
        ("read_view", lambda b, start, shape, _: np.resize(b[start:], shape)),
        ("buffer_length", forgets_a_second_block),
        ("blocked_offset", forgets_the_tail),
        ("untile", swaps_the_inner_blocks),
        ("fill_blocks", forgets_the_padding),
    ],
)
def test_the_likely_mistake_is_caught(name, mistake):
    assert " should " in check(named(name, mistake)).diagnosis


def test_the_smallest_input_is_shown_as_it_was_before_the_call():
    report = check(named("fill_blocks", forgets_the_padding))
    assert report.inputs["x"].shape == (2, 1)
    assert np.isnan(report.inputs["out"]).all()
    assert report.diagnosis == "Element [2] should hold 0.0 but holds nan."
    assert str(report).splitlines()[-2] == "[1. 2. 0. 0.]   [ 1.  2. nan nan]"
    html = report._repr_html_()
    assert html.index('aria-label="wanted') < html.index('aria-label="actual')
    assert html.count('stroke-width="2"') == 4


def test_a_stub_is_not_attempted():
    def dots(*args):
        """A docstring is no attempt."""
        ...

    def raises(*args):
        raise NotImplementedError

    for stub in (dots, raises, lambda *args: ...):
        report = check(named("untile", stub))
        assert not report.ok
        assert str(report).startswith("untile: not attempted")


@pytest.mark.parametrize(
    ("name", "attempt", "diagnosis"),
    [
        ("untile", lambda *args: [].sort(), "Is return missing?"),
        ("untile", lambda *args: 1 // 0, "raised ZeroDivisionError"),
        ("untile", lambda: 0, "raised TypeError"),
        ("untile", lambda *args: "<b>", "an array but returns a str"),
        ("untile", lambda *args: np.zeros(()), "(2, 2) but is ()"),
        ("untile", lambda *args: np.zeros((2, 2)), "float32 but is float64"),
        ("untile", lambda *args: np.full((2, 2), None), "float32 but is object"),
        ("lines_touched", lambda *args: 0.0, "an int but returns a float"),
        ("same_places", lambda *args: 1, "a bool but returns an int"),
        ("dense_strides", lambda *args: (1.0,), "holds a float"),
    ],
)
def test_any_failure_gets_a_report(name, attempt, diagnosis):
    report = check(named(name, attempt))
    assert diagnosis in str(report)
    assert diagnosis in "".join(ElementTree.fromstring(report._repr_html_()).itertext())


def test_results_that_differ_do_not_look_the_same():
    def shown(wanted, actual):
        results = {"wanted": np.array(wanted), "actual": np.array(actual)}
        html = Report("f", "wrong", "", {}, results)._repr_html_()
        return "".join(ElementTree.fromstring(html).itertext())

    report = check(named("safe_weight", lambda a_top: np.float64(127)))
    assert "wanted127actual127.0" in "".join(
        ElementTree.fromstring(report._repr_html_()).itertext()
    )
    assert "16777217" in shown([16777216], [16777217])
    assert "1.0000001" in shown([1.0], [1.0000001])
    assert "actual (float64)" in shown([2], [2.0])


@pytest.mark.parametrize(
    "name", [name for name, x in EXERCISES.items() if x.sprint and x.sprint.library]
)
def test_the_library_does_the_job_that_it_races_on(name):
    answer, sprint = EXERCISES[name].answer, EXERCISES[name].sprint
    assert difference(answer(*sprint.case()), sprint.library(*sprint.case())) is None


def test_lists_and_numpy_integers_will_do():
    answer = EXERCISES["dense_strides"].answer
    assert check(named("dense_strides", lambda *args: list(np.array(answer(*args)))))


def test_an_unknown_name_lists_the_near_ones():
    with pytest.raises(ValueError, match="nearest are: dense_strides"):
        check(named("dense_stride", lambda: 0))
    with pytest.raises(ValueError, match=r"exercises are: .*untile"):
        check(lambda: 0)
    with pytest.raises(TypeError, match="without calling"):
        check(3)


def test_importing_loads_nothing_heavy():
    code = "import sys, tilebook.testing; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numba", "matplotlib", "hypothesis"} & set(loaded)


@pytest.mark.parametrize(
    ("work", "score", "words"),
    [
        ({"bytes": 4000}, 0.2, "1 µs, 4 GB/s: 20% of one core's plain copy, 20 GB/s"),
        ({"flops": 4000}, 0.05, "4 GFLOP/s: 5% of one core's f32 peak, 80 GFLOP/s"),
    ],
)
def test_a_sprint_is_checked_and_then_scored(monkeypatch, work, score, words):
    exercise = Exercise(double, lambda: [(1,)], Sprint(lambda: (1000,), **work))
    limits = Limits((2**12, 2**28), (20.0, 10.0), 80.0)
    monkeypatch.setattr(checker, "registry", lambda: {"double": exercise})
    monkeypatch.setattr(checker, "machine_limits", lambda: limits)
    monkeypatch.setattr(
        _trials, "speeds", lambda *_: _trials.Speeds(Timing(1e-6, **work))
    )

    report = check(double, strict=True)
    assert report.score == pytest.approx(score)
    assert words in report.diagnosis

    fast_but_wrong = check(named("double", lambda n: 2))
    assert (fast_but_wrong.verdict, fast_but_wrong.score) == ("wrong", None)


@pytest.mark.parametrize("library", [lambda n: 1 // 0, lambda n: ctypes.string_at(0)])
def test_a_fault_of_the_library_is_not_the_readers(monkeypatch, library):
    sprint = Sprint(lambda: (1000,), bytes=8, library=library)
    exercise = Exercise(double, lambda: [(1,)], sprint)
    limits = Limits((2**12, 2**28), (20.0, 10.0), 80.0)
    monkeypatch.setattr(checker, "registry", lambda: {"double": exercise})
    monkeypatch.setattr(checker, "machine_limits", lambda: limits)
    report = check(double, strict=True)
    assert "no fault of yours" in report.caveat
    assert report.score > 0


def test_an_attempt_that_fails_only_in_the_race_is_still_wrong(monkeypatch):
    sprint = Sprint(lambda: (1000,), bytes=8, library=double)
    exercise = Exercise(double, lambda: [(1,)], sprint)
    monkeypatch.setattr(checker, "registry", lambda: {"double": exercise})
    left = [2000, 2000, 2]
    report = check(named("double", lambda n: left.pop()))
    assert (report.verdict, report.caveat) == ("wrong", None)
    assert "pop from empty list" in report.diagnosis


def test_untimed_the_large_input_is_left_out(monkeypatch):
    exercise = Exercise(double, lambda: [(1,)], Sprint(lambda: 1 // 0, bytes=8))
    monkeypatch.setattr(checker, "registry", lambda: {"double": exercise})
    assert check(double, strict=True, timed=False).score is None


def test_an_exercise_of_ones_own_is_marked_like_the_books():
    def in_place(x):
        x *= 2
        return x

    shared = np.arange(3)
    own = {"answer": double, "cases": [(np.arange(9),), (shared,), (shared,)]}
    assert check(in_place, **own)
    assert shared.tolist() == [0, 1, 2]
    report = check(named("untile", lambda x: x * x), **own)
    assert report.diagnosis == "Element [1] should hold 2 but holds 1."
    assert (report.inputs["n"].size, report.next_step) == (3, None)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"answer": double}, "cases=None is no list"),
        ({"cases": [(1,)]}, "answer=None is no function"),
        ({"answer": double, "cases": iter(())}, "cases is empty"),
        ({"answer": double, "cases": [(1,), 2]}, r"cases\[1\] is 2, but answer takes"),
        ({"answer": double, "cases": [(1, 2)]}, r"cases\[0\] is \(1, 2\)"),
        ({"answer": double, "cases": [((0.5,),)]}, r"returned \(0.5, 0.5\)"),
        ({"answer": max, "cases": [(1, 2)]}, "does not name its arguments"),
        ({"answer": lambda n, *, k=1: n, "cases": [(1, 2)]}, r"takes \('n',\)"),
        ({"answer": lambda n: None, "cases": [(1,)]}, "returned None"),
        ({"answer": double, "cases": [(1,)], "show": "hint"}, "book's exercises"),
    ],
)
def test_a_bad_exercise_of_ones_own_is_refused(options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        check(double, **options)


def test_a_case_may_leave_out_arguments_that_have_defaults():
    def times(n, factor=2):
        return n * factor

    assert check(double, answer=times, cases=[(1,), (4,)]).ok
    assert check(abs, answer=times, cases=[(4,)]).inputs == {"n": 4}
