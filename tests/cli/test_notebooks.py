"""`tilebook notebooks` adds what is missing, and touches nothing else."""

import errno
import json
import os
from pathlib import Path

import pytest

from tests.notebooks.pages import files
from tests.notebooks.release import unpack_release
from tilebook._notebooks import archive
from tilebook.cli import main


@pytest.fixture
def write(capsys, monkeypatch):
    monkeypatch.setattr(archive, "files", files)

    def run(*arguments, status=0):
        assert main(["notebooks", *map(str, arguments)]) == status
        out, err = capsys.readouterr()
        assert not (out if status else err)
        return out + err

    return run


def state(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in found}


def test_solutions_come_only_when_asked_for(write, tmp_path):
    assert "without solutions" in write(tmp_path / "a" / "class")
    assert "with solutions" in write(tmp_path / "teacher", "--solutions")
    homework, solved = (
        json.loads((tmp_path / name / "01-strides.ipynb").read_bytes())["cells"]
        for name in ("a/class", "teacher")
    )
    assert homework == [x for x in solved if "strict=True" not in x["source"]]
    assert len(solved) >= len(homework) + 3


def test_a_second_run_keeps_work_and_restores_what_is_gone(write, tmp_path):
    write(tmp_path)
    (tmp_path / "01-strides.ipynb").write_text("my work")
    (tmp_path / "see" / "network.py").write_text("")
    (tmp_path / "mine.txt").write_text("notes")
    (tmp_path / "index.ipynb").unlink()
    before = state(tmp_path)
    report = write(tmp_path)
    after = state(tmp_path)
    assert after.pop(tmp_path / "index.ipynb")
    assert after == before
    assert "Wrote 1 notebook " in report
    assert "\n  01-strides.ipynb\n" in report
    assert "\n  see/network.py\n" in report
    assert "Your work was kept" in report
    assert "03-blocking.ipynb" not in report


def test_solutions_asked_for_later_come_in_copies(write, tmp_path):
    write(tmp_path)
    (tmp_path / "01-strides.ipynb").write_text("my work")
    before = state(tmp_path)
    report = write(tmp_path, "--solutions")
    assert before.items() < state(tmp_path).items()
    for page in "01-strides", "03-blocking":
        copy = (tmp_path / f"{page}-solutions.ipynb").read_bytes()
        assert copy == files("notebooks")[f"{page}.ipynb"]
    assert not (tmp_path / "index-solutions.ipynb").exists()
    assert "such as 01-strides-solutions.ipynb" in report
    assert "Warning" not in report
    assert "Nothing new" in write(tmp_path, "--solutions")


def test_work_that_has_its_solutions_gets_no_copy(write, tmp_path):
    write(tmp_path, "--solutions")
    with (tmp_path / "01-strides.ipynb").open("a") as file:
        file.write("\n")
    assert "Nothing new" in write(tmp_path, "--solutions")


def test_a_teachers_changes_to_a_course_are_kept(write, tmp_path):
    assert "assignments (for nbgrader)" in write(tmp_path, "--nbgrader")
    (tmp_path / "nbgrader_config.py").write_text("mine")
    before = state(tmp_path)
    assert "\n  nbgrader_config.py\n" in write(tmp_path, "--nbgrader")
    assert state(tmp_path) == before


def test_an_untouched_folder_has_nothing_to_report(write, tmp_path):
    write(tmp_path)
    report = write(tmp_path)
    assert "Nothing new" in report
    assert "kept" not in report
    assert "Warning" not in report


def test_a_folder_of_the_first_release_is_kept_and_the_mixture_named(write, tmp_path):
    before = state(unpack_release(tmp_path))
    report = write(tmp_path)
    assert before.items() < state(tmp_path).items()
    assert "\n  gpu.py\n" in report
    assert "15 notebooks of an earlier release" in report
    assert "02-blocking.ipynb is now 03-blocking.ipynb" in report
    assert "new notebooks may fail" in report
    assert report.endswith("name a new folder: tilebook notebooks NEW_DIR\n")


def test_nothing_is_written_through_a_link_or_over_another_kind(write, tmp_path):
    folder, elsewhere = tmp_path / "real", tmp_path / "elsewhere"
    folder.mkdir()
    elsewhere.mkdir()
    (tmp_path / "named").symlink_to(folder)
    (folder / "index.ipynb").symlink_to(elsewhere / "absent")
    (folder / "perf").symlink_to(elsewhere)
    (folder / "speak").symlink_to(elsewhere / "absent")
    (folder / "logs").write_text("mine")
    (folder / "tables.py").mkdir()
    os.mkfifo(folder / "models.py")
    report = write(tmp_path / "named")
    assert not list(elsewhere.iterdir())
    assert (folder / "logs").read_text() == "mine"
    assert (folder / "01-strides.ipynb").is_file()
    kept = [line.split()[0] for line in report.splitlines() if line.startswith("  ")]
    assert kept == ["index.ipynb", "logs", "models.py", "perf", "speak", "tables.py"]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("file", "file exists, and is not a folder"),
        ("dangling", "dangling exists, and is not a folder"),
        ("file/inside", "cannot write file/inside"),
        ("x" * 300, "too long"),
        ("", "DIR is empty"),
    ],
)
def test_a_bad_folder_is_named(write, tmp_path, monkeypatch, name, words):
    monkeypatch.chdir(tmp_path)
    Path("file").write_text("mine")
    Path("dangling").symlink_to("absent")
    assert words in write(name, status=2)
    assert sorted(os.listdir()) == ["dangling", "file"]
    assert Path("file").read_text() == "mine"


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
def test_an_unwritable_folder_is_named(write, tmp_path):
    tmp_path.chmod(0o500)
    assert "Permission denied. Name another DIR" in write(tmp_path, status=2)


def test_a_failed_write_leaves_no_half_file(write, tmp_path):
    resource = pytest.importorskip("resource")
    files("notebooks")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        report = write(tmp_path, status=2)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert os.strerror(errno.EFBIG) in report
    assert not state(tmp_path)
