"""An attempt that strays, crashes, hangs or cheats is reported, and not correct."""

import shutil
import threading
from xml.etree import ElementTree

import nbclient
import nbformat
import numba
import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from tilebook import simd
from tilebook.testing import _simulator, check, checker
from tilebook.testing.exercises import Exercise, Sprint
from tilebook.testing.timing import Limits


def twice(x):
    return 2 * x


def vector(size):
    return (np.arange(1, size + 1, dtype=np.float32),)


@pytest.fixture
def mark(monkeypatch):
    """Checks a function as an attempt at `twice`, whatever it is called."""

    def mark(fn, sprint=None, **options):
        exercise = Exercise(twice, lambda: map(vector, (8, 5, 4)), sprint, True)
        monkeypatch.setattr(checker, "_find", lambda name: exercise)
        return check(fn, **{"time_limit": 60} | options)

    limits = Limits((2**12, 2**28), (20.0, 10.0), 80.0)
    monkeypatch.setattr(checker, "machine_limits", lambda: limits)
    return mark


def assert_fails(report, size, words, line):
    assert report.verdict == "wrong"
    assert len(report.inputs["x"]) == size
    assert words in report.diagnosis
    assert line in report.line
    page = "".join(ElementTree.fromstring(report._repr_html_()).itertext())
    assert report.line in page
    assert report.line in str(report)


def test_overrunning_its_own_result_is_seen(mark):
    @numba.njit(parallel=True)
    def loops(x, y):
        for pair in numba.prange((len(x) + 1) // 2):
            y[2 * pair] = 2 * x[2 * pair]
            y[2 * pair + 1] = 2 * x[min(2 * pair + 1, len(x) - 1)]

    def attempt(x):
        loops(x, y := np.empty_like(x))
        return y

    assert_fails(mark(attempt), 5, "index 5 is out of bounds", "y[2 * pair + 1] =")


def test_a_vector_that_reads_past_the_end_is_seen(mark):
    @simd.kernel
    def attempt(x):
        y = np.empty_like(x)
        for i in range(0, len(x), 4):
            v = simd.load(x, i, 4)
            simd.store(y, i, v + v, count=len(x) - i)
        return y

    assert_fails(mark(attempt), 5, "goes outside an array", "v = simd.load(x, i, 4)")


@pytest.mark.parametrize("way", [1, -1])
def test_a_read_that_no_index_shows_meets_a_guard_page(mark, way):
    def attempt(x):
        as_strided(x[::way], (len(x) + 1,)).copy()
        return 2 * x

    assert_fails(mark(attempt), 4, "outside an array", "as_strided")


def test_a_write_that_no_index_shows_changes_the_poison(mark):
    def attempt(x):
        as_strided(x[::-1], (len(x) + 1,))[-1] = 0
        return 2 * x

    assert mark(attempt).diagnosis == "It writes before the start of x."


def test_an_endless_compiled_loop_is_stopped(mark):
    @numba.njit
    def attempt(x):
        while len(x) == 5: x[0] = -x[0]  # fmt: skip  # noqa: E701
        return x + x

    assert_fails(mark(attempt, time_limit=2), 5, "had not ended after 2 s", "while")


def test_a_typing_error_keeps_its_line_breaks(mark):
    @numba.njit
    def attempt(x):
        return x.no_such_thing

    report = mark(attempt)
    assert_fails(report, 4, "\nUnknown attribute 'no_such_thing'", "return x.no_such")
    assert "\x1b" not in report.diagnosis
    assert report.caveat is None


def test_a_module_of_the_readers_is_checked_each_time(mark, tmp_path, monkeypatch):
    (tmp_path / "my_kernels.py").write_text(
        "import numba\n@numba.njit(cache=True)\ndef last(x):\n    return x[len(x)]\n"
    )
    monkeypatch.syspath_prepend(tmp_path)

    def attempt(x):
        import my_kernels

        my_kernels.last(np.ones(3))
        return 2 * x

    for _ in range(2):
        assert_fails(mark(attempt), 4, "IndexError", "my_kernels.last")


def test_what_cannot_be_isolated_is_marked_and_says_so(mark):
    lock = threading.Lock()
    report = mark(lambda x: lock.locked() or 2 * x)
    assert report.ok
    assert "ran in your own process" in report.caveat
    assert report.caveat in str(report)

    peek = numba.njit(lambda x: x[len(x)])
    report = mark(lambda x: lock.locked() or 2 * x + 0 * peek(x))
    assert_fails(report, 4, "IndexError", "x[len(x)]")


def test_each_input_prints_once(mark, capsys):
    assert mark(lambda x: print(len(x)) or 2 * x, Sprint(lambda: vector(9), bytes=72))
    assert capsys.readouterr().out.split() == ["4", "5", "8", "9"]


def test_the_library_races_the_code_as_it_was_written(mark, tmp_path):
    @numba.njit
    def doubled(x):
        return x + x

    def attempt(x):
        result = doubled(x)
        (tmp_path / "last").write_text(str(doubled.targetoptions["boundscheck"]))
        return result

    sprint = Sprint(lambda: vector(100), bytes=800, library=twice)
    report = mark(attempt, sprint)
    assert "of the speed of the library" in report.diagnosis
    assert (tmp_path / "last").read_text() == "None"


def by_operator(x):
    return 2 * np.eye(len(x), dtype="f4") @ x


@pytest.mark.parametrize(
    "attempt",
    [
        by_operator,
        lambda x: by_operator(x),
        numba.njit(lambda x: np.dot(x, x)),
        lambda x: [row.dot(x) for row in x],
    ],
)
def test_a_forbidden_product_is_found(mark, attempt):
    report = mark(attempt)
    assert report.verdict == "wrong"
    assert "@" in report.diagnosis
    assert "@" in report.line or "dot" in report.line


def test_other_things_that_are_written_alike_are_allowed(mark):
    def attempt(x):
        @staticmethod
        def unused():
            return simd.dot, "a @ b"

        return 2 * x

    assert mark(attempt)


@pytest.mark.parametrize("limit", [0, -1, float("nan"), float("inf"), "3", None])
def test_a_bad_time_limit_is_refused(mark, limit):
    with pytest.raises((TypeError, ValueError), match="time_limit="):
        mark(twice, time_limit=limit)


KERNEL = """
kernel void twice(global const float *x, global float *y, int count) {
    int i = get_global_id(0);
    %s
}"""


def on_device(line):
    from book import gpu

    kernel = gpu.build(KERNEL % line)["twice"]
    return lambda x: gpu.Launch(kernel, [len(x)], [4], [x, 0 * x], [len(x)])


def test_oclgrind_finds_a_stray_read(mark, opencl):
    if not shutil.which("oclgrind"):
        pytest.skip("Oclgrind is not on the PATH")
    report = mark(on_device("y[i % count] = 2 * x[i % count] + 0 * x[i];"))
    assert_fails(report, 5, "reads outside an array", "Line 4, in kernel twice")


def test_without_oclgrind_a_write_is_seen_and_a_read_may_not_be(
    mark, opencl, monkeypatch
):
    monkeypatch.setattr(_simulator, "which", lambda name: None)
    report = mark(on_device("y[i] = 2 * x[i];"))
    assert report.diagnosis == "It writes past the end of the launch's array 1."
    assert len(report.inputs["x"]) == 5
    report = mark(on_device("if (i < count) y[i] = 2 * x[i];"))
    assert report.ok
    assert "stray read on the device may go unseen" in report.caveat


def test_a_notebook_lives_on():
    cells = [
        "import ctypes, numba\nfrom tilebook.testing import check\nkept = 'alive'",
        "def safe_weight(a_top):\n    print('trying')\n    ctypes.string_at(8, 1)\n"
        "check(safe_weight)",
        "@numba.njit\ndef dot_by_fours(a, b):\n    return int(a[0])\n"
        "check(dot_by_fours)",
        "kept",
    ]
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells)])
    nbclient.execute(notebook)
    _, (printed, crash), (stray,), (last,) = (cell.outputs for cell in notebook.cells)
    assert printed.text == "trying\n"
    assert "Line 3, in safe_weight:\n    ctypes.string_at" in crash.data["text/plain"]
    assert "Line 3, in dot_by_fours:\n    return int(a[0])" in stray.data["text/plain"]
    assert last.data["text/plain"] == "'alive'"
