"""Converts the book's pages, and gathers the files that must lie beside them."""

import json
from pathlib import Path
from typing import Any

from .cells import SOLUTION, is_cell, page_cells, with_needs
from .fences import header, split
from .links import links
from .markdown import Flattener
from .needs import Needs, relocated

ARCHIVE = "notebooks.zip"  # in a wheel, `Book.files` lie in this file of this package
_METADATA = {
    "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
    "language_info": {"name": "python"},
}


class Book:
    """The `book` folder of a checkout. Its pages with code are the `notebooks`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        own = _listing(folder, folder)
        self._pages = {
            name.removesuffix(".md"): path.read_text(encoding="utf-8")
            for name, path in own.items()
            if path.suffix == ".md"
        }
        self.notebooks = [
            page
            for page, text in self._pages.items()
            if "/" not in page and any(map(is_cell, split(text)))
        ]
        self._links = links(self._pages, self.notebooks)
        self._helpers = {name: x for name, x in own.items() if x.suffix != ".md"}
        self._available = self._helpers | _listing(folder / "../perf", folder / "..")

    def notebook(self, page: str) -> bytes:
        """With its solutions."""
        return self._convert(page, Needs(self._available))

    def files(self) -> dict[str, bytes]:
        """Every notebook, with its solutions, and everything that they use."""
        files, beside = {}, set(self._helpers)
        for page in self.notebooks:
            needs = Needs(self._available)
            files[f"{page}.ipynb"] = self._convert(page, needs)
            beside.update(filter(needs.covers, self._available))
        for name in sorted(beside):
            data = self._available[name].read_bytes()
            is_code = name.endswith(".py")
            files[name] = relocated(data.decode()).encode() if is_code else data
        return files

    def _convert(self, page: str, needs: Needs) -> bytes:
        _, text = header(self._pages[page])
        cells = list(page_cells(text, Flattener(self._folder, self._links, page)))
        for cell in cells:
            cell["source"] = source = relocated(cell["source"])
            (needs.add_code if cell["cell_type"] == "code" else needs.add_paths)(source)
        cells = with_needs(cells, needs)
        cells = [{"id": f"cell-{n}", **cell} for n, cell in enumerate(cells)]
        versions = {"nbformat": 4, "nbformat_minor": 5}
        return _bytes({"cells": cells, "metadata": _METADATA, **versions})


def without_solutions(data: bytes) -> bytes:
    notebook = json.loads(data)
    notebook["cells"] = [
        cell
        for cell in notebook["cells"]
        if SOLUTION not in cell["metadata"].get("tags", ())
    ]
    return _bytes(notebook)


def _bytes(notebook: dict[str, Any]) -> bytes:
    return (json.dumps(notebook, indent=1) + "\n").encode()


def _listing(folder: Path, start: Path) -> dict[str, Path]:
    """Without hidden files, what is built, and what builds it."""
    found: dict[str, Path] = {}
    for path in sorted(folder.glob("[!.]*")):
        if path.name.startswith("_") and path.name != "__init__.py":
            continue
        if path.is_dir():
            found |= _listing(path, start)
        elif path.suffix != ".ipynb":
            found[path.relative_to(start).as_posix()] = path
    return found
