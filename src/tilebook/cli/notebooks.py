"""Write the book's chapters into a folder, as Jupyter notebooks."""

import argparse
import os
import shlex
from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatch
from importlib.util import find_spec
from pathlib import Path

from tilebook._notebooks import archive, ipynb

_CHAPTER = "[0-9][0-9]-*.ipynb"
_SOLVED = "-solutions.ipynb"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", metavar="DIR", help="made if need be; no file in it is overwritten"
    )
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument(
        "--solutions",
        action="store_true",
        help="include the exercises' solutions; beside a notebook that is there "
        "without them, write NAME-solutions.ipynb",
    )
    kind.add_argument(
        "--nbgrader",
        action="store_true",
        help="write a course for nbgrader instead, with each chapter's exercises as "
        "an assignment",
    )


def run(args: argparse.Namespace) -> str:
    if not args.folder:
        raise ValueError("DIR is empty. Name a folder, or . for this one.")
    folder = Path(args.folder)
    if os.path.lexists(folder) and not folder.is_dir():
        raise ValueError(f"{folder} exists, and is not a folder. Name another DIR.")
    if args.nbgrader:
        written, kept = _write(folder, archive.files("assignments"))
        lines = _report(folder, written, kept, "assignment", "for nbgrader")
        return "\n".join([*lines, *_how_to_release(folder)])
    files = _notebooks(folder, args.solutions)
    written, kept = _write(folder, files)
    kind = "with solutions" if args.solutions else "without solutions"
    lines = _report(folder, written, kept, "notebook", kind)
    if copies := [name for name in files if name.endswith(_SOLVED)]:
        lines += [
            "The notebooks that were there are as you left them. Their solutions are "
            f"in copies, such as {copies[0]}."
        ]
    return "\n".join([*lines, *_how_to_open(folder), *_mixture(folder, files, kept)])


def _notebooks(folder: Path, solutions: bool) -> dict[str, bytes]:
    files = {}
    for name, data in archive.files("notebooks").items():
        files[name] = data
        if not (name.endswith(".ipynb") and ipynb.has_solutions(data)):
            continue
        if not solutions:
            files[name] = ipynb.without_solutions(data)
        elif _lacks_solutions(folder / name):
            files[name] = ipynb.without_solutions(data)
            files[name.removesuffix(".ipynb") + _SOLVED] = data
    return files


def _lacks_solutions(path: Path) -> bool:
    is_readable = os.path.isfile(path) and os.access(path, os.R_OK)
    if is_readable and ipynb.has_solutions(path.read_bytes()):
        return False
    return os.path.lexists(path)


def _write(folder: Path, files: Mapping[str, bytes]) -> tuple[list[str], list[str]]:
    """The names that were written, and those that were kept though they differ."""
    written, kept = [], set()
    for name, data in files.items():
        path = folder / name
        try:
            if obstacle := _obstacle(folder, name):
                kept.add(obstacle)
            elif not os.path.lexists(path):
                _create(path, data)
                written.append(name)
            elif not (path.is_file() and _holds(path, data)):
                kept.add(name)
        except OSError as error:
            raise OSError(
                f"cannot write {path}: {error.strerror}. Name another DIR."
            ) from error
    return written, sorted(kept)


def _obstacle(folder: Path, name: str) -> str | None:
    """What stands in the place of one of our folders. A link may lead anywhere."""
    for parent in reversed(Path(name).parents[:-1]):
        path = folder / parent
        if path.is_symlink() or (path.exists() and not path.is_dir()):
            return f"{parent} (a file or a link, so nothing was written inside it)"
    return None


def _holds(path: Path, data: bytes) -> bool:
    same_size = path.stat().st_size == len(data)
    return same_size and os.access(path, os.R_OK) and path.read_bytes() == data


def _create(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    file = path.open("xb")
    try:
        with file:
            file.write(data)
    except BaseException:
        path.unlink()  # or the next run would keep half a file, as the reader's work
        raise


def _report(
    folder: Path, written: list[str], kept: list[str], noun: str, kind: str
) -> list[str]:
    lines = [f"Nothing new to write in {folder}."]
    if written:
        count = sum(name.endswith(".ipynb") for name in written)
        others = _count(len(written) - count, "other file")
        lines = [f"Wrote {_count(count, noun)} ({kind}) and {others} in {folder}."]
    if kept:
        lines += [
            "Your work was kept. These differ from the book's, and are untouched:"
        ]
        lines += [f"  {name}" for name in kept]
        lines += ["If you want to start one afresh, rename it and run this again."]
    return lines


def _how_to_open(folder: Path) -> Iterator[str]:
    if find_spec("jupyterlab") is None:
        yield 'To run them: pip install ".[notebooks]", or "FILE.whl[notebooks]"'
    yield f"Open them with: jupyter lab {shlex.quote(str(folder / 'index.ipynb'))}"


def _how_to_release(folder: Path) -> Iterator[str]:
    if find_spec("nbgrader") is None:
        yield 'To get nbgrader: pip install ".[course]", or "FILE.whl[course]"'
    yield "Those in source/ hold the solutions. Make the students' copy of one with:"
    yield f"cd {shlex.quote(str(folder))} && nbgrader generate_assignment 01-strides"


def _mixture(folder: Path, files: Collection[str], kept: list[str]) -> list[str]:
    """A warning, if the folder may now hold a mixture of two releases."""
    chapters = {name[2:]: name for name in files if fnmatch(name, _CHAPTER)}
    former = [
        path.name
        for path in sorted(folder.glob(_CHAPTER))
        if path.name not in files and path.name[2:] in chapters
    ]
    lines = []
    if former:
        lines.append(
            f"Warning: {folder} also holds {_count(len(former), 'notebook')} of an "
            "earlier release, whose chapters had other numbers: "
            f"{former[0]} is now {chapters[former[0][2:]]}. Nothing of it was changed."
        )
    if any(name.endswith(".py") for name in kept):
        lines.append(
            "Warning: the notebooks import the .py files that were kept. If those come "
            "from an earlier release, new notebooks may fail with them."
        )
    way_out = "For a clean set, name a new folder: tilebook notebooks NEW_DIR"
    return ["", *lines, way_out] if lines else []


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
