"""What Sphinx's autodoc shows of the library, as MyST, read without importing it."""

import re
import textwrap
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import griffe

from .markdown import fenced

_ROLE = re.compile(r":(\w+):(?=`)")  # reStructuredText's spelling of MyST's {role}


class Entry(NamedTuple):
    """One directive. `members` is None without that option, and empty for all."""

    names: list[str]
    members: list[str] | None
    text: str
    shows_arguments: bool


def entries(rst: str) -> Iterator[Entry]:
    for part in f"\n{rst}".split("\n.. ")[1:]:
        head, _, text = part.partition("\n\n")
        kind, _, head = head.partition("::")
        if not kind.startswith(("auto", "py:")):
            raise ValueError(f"a notebook cannot show the directive {kind}.")
        head, has_members, members = head.partition(":members:")
        yield Entry(
            [name.removesuffix("()") for name in head.split() if name[0] != ":"],
            members.replace(",", " ").split() if has_members else None,
            textwrap.dedent(text),
            "()" not in head,
        )


class Library:
    """The source of the checkout at `root`."""

    def __init__(self, root: Path) -> None:
        self._root = root

    @cached_property
    def _modules(self) -> griffe.ModulesCollection:
        paths = [self._root / "src", self._root / "reference"]
        loader = griffe.GriffeLoader(search_paths=paths, allow_inspection=False)
        for package in "tilebook", "tilebook_reference":
            loader.load(package, try_relative_path=False)
        return loader.modules_collection

    def describe(self, rst: str) -> str:
        """Each name is a heading, so that a link can lead to it."""
        return "\n\n".join(part for x in entries(rst) for part in self._entry(x))

    def _entry(self, entry: Entry) -> Iterator[str]:
        for name in entry.names:
            yield f"### `{name}`"
            if entry.text.strip():
                continue
            found = self._modules[name]
            yield from _described(found, entry.shows_arguments)
            if entry.members is not None:
                for member in entry.members or _documented(found):
                    yield f"#### `{name}.{member}`"
                    yield from _described(found[member], True)
        yield _ROLE.sub(r"{\1}", entry.text)


def _documented(parent: Any) -> list[str]:
    members = {name: x for name, x in parent.members.items() if x.is_public}
    return [name for name, x in members.items() if name[0] != "_" and x.docstring]


def _described(found: Any, shows_arguments: bool) -> Iterator[str]:
    is_property = any(
        "property" in str(x.value) for x in getattr(found, "decorators", ())
    )
    if shows_arguments and (found.is_function or found.is_class) and not is_property:
        yield fenced(found.signature(), "python")
    if not found.docstring:
        return
    for section in found.docstring.parse("google", warnings=False):
        if isinstance(section.value, str):
            yield from map(_paragraph, section.value.split("\n\n"))
        elif isinstance(section, griffe.DocstringSectionAdmonition):
            yield f"**{section.title}.** {_paragraph(section.value.description)}"
        elif isinstance(section, griffe.DocstringSectionExamples):
            yield from (_paragraph(text) for _, text in section.value)
        elif isinstance(section, griffe.DocstringSectionReturns):
            parts = (
                ": ".join(filter(None, [x.name, x.description])) for x in section.value
            )
            yield f"**Returns.** {_paragraph(' '.join(parts))}"
        else:
            yield f"**{section.kind.value.title()}**"
            yield "\n".join(
                f"- `{getattr(x, 'name', x.annotation)}`: "
                + _paragraph(x.description.replace("\n", " "))
                for x in section.value
            )


def _paragraph(rst: str) -> str:
    if rst.lstrip().startswith(">>>"):
        return fenced(textwrap.dedent(rst), "python")
    return _ROLE.sub(r"{\1}", rst[:-1] if rst.endswith("::") else rst)
