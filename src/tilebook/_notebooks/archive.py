"""The converted book: from the wheel's archive, or from a checkout's pages."""

import json
import zipfile
from pathlib import Path
from typing import Any, Literal

ARCHIVE = "notebooks.zip"  # in a wheel's copy of this package, with a folder a part
SOLUTION = "solution"  # a cell's tag

# Each is a method of `Book`.
Part = Literal["notebooks", "assignments", "solutions"]


def files(part: Part) -> dict[str, bytes]:
    here = Path(__file__)
    if (path := here.with_name(ARCHIVE)).exists():
        with zipfile.ZipFile(path) as archive:
            return {
                name.removeprefix(f"{part}/"): archive.read(name)
                for name in archive.namelist()
                if name.startswith(f"{part}/")
            }
    # An editable install, which converts the checkout's pages as they are now.
    if not (pages := here.parents[3] / "book").is_dir():
        raise OSError(f"found neither {path} nor {pages}. Install tilebook again.")
    try:
        from .book import Book
    except ModuleNotFoundError as error:
        raise OSError(
            f"an editable install needs {error.name} to read the book's pages. "
            'Run: pip install -e ".[chapters]"'
        ) from error
    converted: dict[str, bytes] = getattr(Book(pages), part)()
    return converted


def solution(exercise: str) -> str:
    return files("solutions")[f"{exercise}.py"].decode()


def without_solutions(data: bytes) -> bytes:
    notebook = json.loads(data)
    notebook["cells"] = [cell for cell in notebook["cells"] if not _is_solution(cell)]
    return as_bytes(notebook)


def has_solutions(data: bytes) -> bool:
    """A reader's file may hold anything."""
    try:
        return any(map(_is_solution, json.loads(data)["cells"]))
    except (ValueError, LookupError, TypeError, AttributeError):
        return False


def as_bytes(notebook: dict[str, Any]) -> bytes:
    return (json.dumps(notebook, indent=1) + "\n").encode()


def _is_solution(cell: dict[str, Any]) -> bool:
    return SOLUTION in cell["metadata"].get("tags", ())
