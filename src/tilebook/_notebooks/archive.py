"""The converted book: from the wheel's archive, or from a checkout's pages."""

import zipfile
from pathlib import Path
from typing import Literal

ARCHIVE = "notebooks.zip"  # only in a wheel; it has a folder for each Part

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
