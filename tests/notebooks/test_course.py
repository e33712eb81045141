"""The real nbgrader releases, marks and exports what `--nbgrader` writes, by the steps
of the page for teachers."""

import builtins
import csv
import re
import shutil
import subprocess
import sys

import nbformat
import pytest

from tests.notebooks.pages import TEXTS, execute, files, myst_in
from tests.support import THOROUGH
from tilebook._notebooks.exercises import groundwork, names
from tilebook.testing.exercises import hints, registry

PAGE = TEXTS["teaching"]
CHAPTERS = [page for page, text in TEXTS.items() if "Show a solution" in text]
FIRST = "01-strides"

SOLUTIONS = {name[:-3]: data.decode() for name, data in files("solutions").items()}
SOLUTIONS["stored_channels"] = "def stored_channels(n, b): return n + -n % b"
WARNS = "import warnings\ndef same_places(shape, a, b):\n    warnings.warn('mind')\n"
WARNS += "    return all(n == 1 or s == t for n, s, t in zip(shape, a, b))"
SLOW = SOLUTIONS["flip_axis"].replace(":\n", ":\n    while len(src) > 999: pass\n", 1)
ENDLESS = "import time\ndef dense_strides(*_):\n    while True: time.sleep(1)"
# What each student writes in place of the solution, and the points that this costs.
STUDENTS = {
    "right": ({"same_places": WARNS, "flip_axis": SLOW}, 0),
    "wrong": (
        {
            "dense_strides": "def dense_strides(shape, order): return shape",
            "read_view": None,  # left as it came
            "stored_channels": "def stored_channels(n, b): return (n // b + 1) * b",
        },
        3,
    ),
    "crashing": (
        {"dense_strides": "import ctypes\ndef dense_strides(*_): ctypes.string_at(0)"},
        1,
    ),
    "endless": ({"dense_strides": ENDLESS}, 1),
}


def path_in(folder, page=FIRST):
    return folder / page / f"{page}.ipynb"


def by_name(notebook):
    marked = (cell for cell in notebook.cells if "nbgrader" in cell.metadata)
    return {cell.metadata.nbgrader.grade_id: cell for cell in marked}


def nbgrader(folder, command):
    (line,) = re.findall(rf"^nbgrader {command}.*", PAGE, re.MULTILINE)
    result = subprocess.run(
        [sys.executable, "-m", *line.split()],
        cwd=folder,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr


@pytest.fixture(scope="module")
def released(course, tmp_path_factory):
    """The course, after a teacher has added the page's own exercise and released it."""
    folder = shutil.copytree(course, tmp_path_factory.mktemp("class") / "course")
    notebook = nbformat.read(path := path_in(folder / "source"), 4)
    cells = by_name(notebook)
    sources = re.findall(r"(?ms)^```python\n(.*?)^```", PAGE)
    for prefix, source in zip(("", "test_"), sources, strict=True):
        marks = cells[f"{prefix}read_view"].metadata.nbgrader
        marks = marks | {"grade_id": f"{prefix}stored_channels"}
        notebook.cells += [
            nbformat.v4.new_code_cell(source, metadata={"nbgrader": marks})
        ]
    impatient = cells["test_dense_strides"]
    impatient.source = impatient.source.replace("time_limit=30", "time_limit=5")
    nbformat.write(notebook, path)
    nbgrader(folder, "generate_assignment")
    return folder


def test_the_students_copy_has_the_starting_code_and_no_answer(released):
    notebook = nbformat.read(path_in(released / "release"), 4)
    text = "\n".join(cell.source for cell in notebook.cells)
    for name in by_name(notebook).keys() & registry().keys():
        assert text.count(f"def {name}(") == 1
        assert SOLUTIONS[name] not in text
        assert hints()[name] not in text
    assert "i * strides[0] + j]" in text  # the fault to repair
    for secret in "def right", "-(-channels", "show=", "NotImplementedError":
        assert secret not in text


def test_each_kind_of_submission_gets_its_marks(released):
    for student, (answers, _) in STUDENTS.items():
        notebook = nbformat.read(path_in(released / "release"), 4)
        for name, cell in by_name(notebook).items():
            cell.source = (SOLUTIONS | answers).get(name) or cell.source
        path = path_in(released / "submitted" / student)
        path.parent.mkdir(parents=True)
        nbformat.write(notebook, path)
    nbgrader(released, "autograde")
    nbgrader(released, "export")

    with (released / "grades.csv").open() as file:
        rows = list(csv.DictReader(file))
    most = TEXTS[FIRST].count("Show a solution") + 1
    assert {
        x["student_id"]: (float(x["score"]), float(x["max_score"])) for x in rows
    } == {student: (most - lost, most) for student, (_, lost) in STUDENTS.items()}
    for student, reason in [
        ("wrong", "should be"),
        ("crashing", "SIGSEGV"),
        ("endless", "endless"),
    ]:
        marked = nbformat.read(path_in(released / "autograded" / student), 4)
        assert reason in by_name(marked)["test_dense_strides"].outputs[-1].evalue


@pytest.mark.parametrize("page", CHAPTERS)
def test_an_assignment_stands_alone(course, page):
    notebook = nbformat.read(path_in(course / "source", page), 4)
    tests = [x for x in by_name(notebook).values() if x.metadata.nbgrader.grade]
    assert len(tests) == TEXTS[page].count("Show a solution")
    known = set(dir(builtins))
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            assert not myst_in(cell.source)
            assert ".ipynb" not in cell.source
        else:
            bound, used = names(cell.source)
            assert used <= known, cell.source
            known |= bound
    assert not names(by_name(notebook)["set-up"].source)[0] & registry().keys()


@pytest.mark.skipif(not THOROUGH, reason="it compiles every solution")
@pytest.mark.parametrize("page", CHAPTERS)
def test_our_solutions_pass_in_their_assignments(course, page, request):
    notebook = nbformat.read(path := path_in(course / "source", page), 4)
    if "opencl=True" in notebook.cells[1].source:
        request.getfixturevalue("opencl")
    assert ": correct." in execute(notebook, path.parent)[-1].outputs[-1].text


def test_the_groundwork_is_only_what_is_needed():
    cells = [
        "import a, b\nN = 1\nslow = time()",
        "N = a.x\n@b.jit\ndef f(): N\nslow = 2",
    ]
    assert groundwork(cells, set(), {"f", "slow"}) == (
        "import a, b\nN = a.x\n\n@b.jit\ndef f(): N"
    )


def test_each_course_puts_a_chapter_after_those_that_it_needs():
    rows = re.findall(r"^\| (\d+)\. \{doc\}`(.+?)` \| (.+?) \|", PAGE, re.MULTILINE)
    assert [page for _, page, _ in rows] == [x for x in CHAPTERS if x[0].isdigit()]
    assert all(int(number) == int(page[:2]) for number, page, _ in rows)
    needs = {number: set(re.findall(r"\d+", text)) for number, _, text in rows}
    weeks = re.findall(r"^\| \d+ \|(.*?)\|(.*?)\|$", PAGE, re.MULTILINE)
    short, full = (re.findall(r"\d+", " ".join(x)) for x in zip(*weeks, strict=True))
    assert full == list(needs)
    for order in short, full:
        assert all(needs[x] <= set(order[:n]) for n, x in enumerate(order))
