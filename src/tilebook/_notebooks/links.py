"""Where each cross-reference of the book leads, among the notebooks."""

import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import quote

from .myst import Node


class Place(NamedTuple):
    page: str
    title: str
    is_section: bool = True


@dataclass
class Links:
    """`places` go by page, `page#slug`, label, or a name in the library.

    Without `are_followed` a reference is plain text, for a notebook that lies alone.
    """

    places: dict[str, Place] = field(default_factory=dict)
    are_followed: bool = True

    def find(self, target: str, page: str) -> Place | None:
        """`target` as `page` spells it."""
        path, mark, slug = target.partition("#")
        if not path:
            return self.places.get(slug) or self.places.get(page + target)
        path = posixpath.join("/", posixpath.dirname(page), path.removesuffix(".md"))
        path = posixpath.normpath(path).lstrip("/")
        return self.places.get(path + mark + slug) or self.places.get(target)

    def url(self, place: Place, page: str) -> str:
        folder = posixpath.dirname(f"/{page}")
        file = posixpath.relpath(f"/{place.page}.ipynb", folder)
        # JupyterLab's name for a heading is its words, joined by dashes.
        anchor = quote(place.title.replace(" ", "-"))
        return f"{file}#{anchor}" if place.is_section else file


def headings(pages: Mapping[str, list[Node]]) -> dict[str, Place]:
    found: dict[str, Place] = {}
    for page, blocks in pages.items():
        for labels, title in _titles(blocks):
            found.setdefault(page, Place(page, title, is_section=False))
            dashed = title.lower().replace(" ", "-")
            slug = "".join(x for x in dashed if x.isalnum() or x in "-_")
            for key in (f"{page}#{slug}", *labels):
                found.setdefault(key, Place(page, title))
    return found


def _titles(blocks: list[Node]) -> Iterator[tuple[list[str], str]]:
    labels = []
    for node in blocks:
        if node.type == "myst_target":
            labels.append(node.content)
        elif node.type == "heading":
            yield labels, words(node)
            labels = []


def words(node: Node) -> str:
    """Its text, without markup."""
    return "".join(x.content for x in node.walk() if x.token and not x.children)
