"""Write the book's chapters into a folder, as Jupyter notebooks."""

import argparse
import os
import shlex
import zipfile
from collections.abc import Collection
from fnmatch import fnmatch
from importlib.util import find_spec
from pathlib import Path

from tilebook._notebooks import book

_CHAPTER = "[0-9][0-9]-*.ipynb"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", metavar="DIR", help="made if need be; no file in it is overwritten"
    )
    parser.add_argument(
        "--solutions", action="store_true", help="include the exercises' solutions"
    )


def run(args: argparse.Namespace) -> str:
    if not args.folder:
        raise ValueError("DIR is empty. Name a folder, or . for this one.")
    folder, files = Path(args.folder), _files()
    if os.path.lexists(folder) and not folder.is_dir():
        raise ValueError(f"{folder} exists, and is not a folder. Name another DIR.")
    written, kept = [], []
    for name, data in files.items():
        if name.endswith(".ipynb") and not args.solutions:
            data = book.without_solutions(data)
        path = folder / name
        try:
            if obstacle := _obstacle(folder, name):
                kept.append(obstacle)
            elif not os.path.lexists(path):
                _create(path, data)
                written.append(name)
            elif not (path.is_file() and _holds(path, data)):
                kept.append(name)
        except OSError as error:
            raise OSError(
                f"cannot write {path}: {error.strerror}. Name another DIR."
            ) from error
    report = _report(folder, written, sorted(set(kept)), args.solutions)
    return "\n".join([report, *_mixture(folder, files, kept)])


def _files() -> dict[str, bytes]:
    here = Path(book.__file__)
    if (archive := here.with_name(book.ARCHIVE)).exists():
        with zipfile.ZipFile(archive) as files:
            return {name: files.read(name) for name in files.namelist()}
    # An editable install, which converts the checkout's pages as they are now.
    if not (pages := here.parents[3] / "book").is_dir():
        raise OSError(f"found neither {archive} nor {pages}. Install tilebook again.")
    return book.Book(pages).files()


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


def _report(folder: Path, written: list[str], kept: list[str], solutions: bool) -> str:
    lines = [f"Nothing new to write in {folder}."]
    if written:
        count = sum(name.endswith(".ipynb") for name in written)
        lines = [
            f"Wrote {_count(count, 'notebook')} ({'with' if solutions else 'without'} "
            f"solutions) and {_count(len(written) - count, 'other file')} in {folder}."
        ]
    if kept:
        lines += ["Kept as they were, though they differ from what would be written:"]
        lines += [f"  {name}" for name in kept]
        lines += ["For fresh copies, move these away or name another folder."]
    if find_spec("jupyterlab") is None:
        lines += ['To run them: pip install ".[notebooks]", or "FILE.whl[notebooks]"']
    start = shlex.quote(str(folder / "index.ipynb"))
    return "\n".join([*lines, f"Open them with: jupyter lab {start}"])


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
