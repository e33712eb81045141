"""Installed as a user would, with no extras and far from the checkout, it works."""

import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.support import THOROUGH
from tilebook._notebooks.book import Book

ROOT = Path(__file__).parents[1]
ENVIRONMENT = {k: v for k, v in os.environ.items() if not k.startswith("GIT_")}
ENVIRONMENT.pop("PYTHONPATH", None)


def run(*command, cwd):
    result = subprocess.run(
        command, cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def as_wheel(source, pip):
    """By way of an sdist, as a release is built."""
    run(sys.executable, "-m", "hatchling", "build", "--target=sdist", cwd=source)
    (sdist,) = source.glob("dist/*.tar.gz")
    run(*pip, "wheel", "--no-deps", "--wheel-dir", "dist", sdist, cwd=source)
    (wheel,) = source.glob("dist/*.whl")
    return wheel


def as_git_url(source, pip):
    nobody = "-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"
    run("git", "init", cwd=source)
    run("git", "add", ".", cwd=source)
    run("git", *nobody, "commit", "--message=test", cwd=source)
    return f"git+file://localhost{source}"  # older pips insist on a host


# From a git URL, pip builds the same wheel with the same hook.
@pytest.mark.parametrize("package", [as_wheel, *[as_git_url] * THOROUGH])
def test_the_readme_and_the_command_work(package, tmp_path):
    # A copy of the working tree, so that changes are tested before they are committed.
    source, programs = tmp_path / "source", tmp_path / "venv" / "bin"
    clutter = ".git", ".*cache", "__pycache__", "_build", "dist", Path(sys.prefix).name
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".venv", *clutter))
    venv.create(programs.parent, with_pip=True, symlinks=True)
    pip = programs / "python", "-m", "pip"
    pins = "--constraint", ROOT / "constraints.txt"
    run(*pip, "install", "--no-compile", *pins, package(source, pip), cwd=tmp_path)
    expected = Book(source / "book").notebooks()
    solution = Book(source / "book").solutions()["untile.py"].decode()
    shutil.rmtree(source)

    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    example = re.search(r"^```python\n(.*?)^```", readme, re.MULTILINE | re.DOTALL)
    assert example, "the README has no Python example"
    run(programs / "python", "-c", example[1], cwd=tmp_path)

    explain = programs / "tilebook", "explain", "nChw16c", "2x17x5x4"
    assert "aBcd16b" in run(*explain, cwd=tmp_path)

    folder = tmp_path / "chapters"
    run(programs / "tilebook", "notebooks", folder, "--solutions", cwd=tmp_path)
    written = (file for file in folder.rglob("*") if file.is_file())
    assert {
        x.relative_to(folder).as_posix(): x.read_bytes() for x in written
    } == expected

    course = tmp_path / "course"
    run(programs / "tilebook", "notebooks", course, "--nbgrader", cwd=tmp_path)
    assert (course / "source" / "01-strides" / "01-strides.ipynb").is_file()
    stuck = "import tilebook as tb\ndef untile(): ...\n"
    stuck += "print(tb.testing.check(untile, show='solution'))"
    assert solution in run(programs / "python", "-c", stuck, cwd=tmp_path)

    # The files that are no Python are the ones that a wheel forgets.
    (site,) = programs.parent.glob("lib/python*/site-packages")
    for folder in ROOT / "src", ROOT / "reference":
        for file in folder.rglob("*"):
            if file.suffix in (".py", ".typed", ".cl", ".json", ".js", ".css", ".toml"):
                assert (site / file.relative_to(folder)).is_file()
