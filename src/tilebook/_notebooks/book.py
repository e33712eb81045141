"""Converts the book's pages, and gathers the files that must lie beside them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from . import assignments, cells
from .autodoc import Library, entries
from .exercises import tasks
from .links import Links, Place, headings
from .markdown import Flattener
from .myst import Node, blocks, code_cells, directive
from .needs import Needs, relocated


class Book:
    """The `book` folder of a checkout. Every page becomes a notebook, so that every
    link has somewhere to lead. The three parts of `archive` map paths to contents."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._library = folder, Library(folder.parent)
        self._toc = yaml.safe_load((folder / "_toc.yml").read_bytes())
        self._pages = {
            page: blocks((folder / f"{page}.md").read_text(encoding="utf-8"))
            for page in [self._toc["root"], *_files_in(self._toc)]
        }
        own = _listing(folder, folder)
        self._helpers = {name: x for name, x in own.items() if x.suffix != ".md"}
        self._available = self._helpers | _listing(folder / "../perf", folder / "..")

    def has_code(self, page: str) -> bool:
        return any(code_cells(self._pages.get(page, [])))

    def notebook(self, page: str) -> bytes:
        """With its solutions."""
        return self._convert(page, Needs(self._available))

    def notebooks(self) -> dict[str, bytes]:
        """Every notebook, with its solutions, and everything that they use."""
        files, beside = {}, set(self._helpers)
        for page in self._pages:
            needs = Needs(self._available)
            files[f"{page}.ipynb"] = self._convert(page, needs)
            beside.update(filter(needs.covers, self._available))
        return files | {name: self._helper(name) for name in sorted(beside)}

    def assignments(self) -> dict[str, bytes]:
        """A course's folder for nbgrader, with an assignment for each chapter."""
        files = {"nbgrader_config.py": assignments.CONFIG.encode()}
        alone = replace(self._links, are_followed=False)
        for page, nodes in self._pages.items():
            if any(tasks(nodes)):
                needs, flatten = (
                    Needs(self._available),
                    Flattener(self._folder, alone, page),
                )
                found = assignments.assignment(nodes, flatten, needs)
                files[f"source/{page}/{page}.ipynb"] = cells.notebook(found)
                for name in filter(needs.covers, self._available):
                    files[f"source/{page}/{name}"] = self._helper(name)
        return files

    def solutions(self) -> dict[str, bytes]:
        found = (task for nodes in self._pages.values() for task in tasks(nodes))
        return {f"{task.name}.py": task.solution.encode() for task in found}

    @cached_property
    def _links(self) -> Links:
        places = headings(self._pages)
        for page, nodes in self._pages.items():
            places |= {name: Place(page, name) for name in _documented(nodes)}
        return Links(places)

    def _convert(self, page: str, needs: Needs) -> bytes:
        flatten = Flattener(self._folder, self._links, page, self._library.describe)
        found = list(cells.page_cells(self._pages[page], flatten))
        if page == self._toc["root"]:  # JupyterLab has no side bar that lists the pages
            found.append(cells.markdown(flatten(_contents(self._toc))))
        cells.find_needs(found, needs)
        return cells.notebook(cells.with_needs(found, needs))

    def _helper(self, name: str) -> bytes:
        data = self._available[name].read_bytes()
        return relocated(data.decode()).encode() if name.endswith(".py") else data


def _files_in(toc: dict[str, Any]) -> Iterator[str]:
    for key in "parts", "chapters", "sections":
        for entry in toc.get(key, ()):
            if "file" in entry:
                yield entry["file"]
            yield from _files_in(entry)


def _contents(toc: dict[str, Any]) -> str:
    lines = ["## Contents"]
    for part in toc["parts"]:
        lines += [f"\n**{part['caption']}**\n"]
        lines += [f"- {{doc}}`{page}`" for page in _files_in(part)]
    return "\n".join(lines)


def _documented(page: list[Node]) -> Iterator[str]:
    for found in filter(None, map(directive, page)):
        if found.name == "eval-rst":
            yield from (name for entry in entries(found.body) for name in entry.names)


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
