"""Where each cross-reference of the book leads, among the notebooks."""

import re
from collections.abc import Container, Mapping
from urllib.parse import quote

from .fences import split
from .markdown import LABEL, Link

_HEADING = re.compile(rf"(?:{LABEL}\n*)?^#+ (.+)", re.MULTILINE)


def links(pages: Mapping[str, str], notebooks: Container[str]) -> dict[str, Link]:
    found: dict[str, Link] = {}
    for page, text in pages.items():
        prose = "".join(part for part in split(text) if isinstance(part, str))
        file = f"{page}.ipynb" if page in notebooks else None
        for label, title in _HEADING.findall(prose):
            found.setdefault(page, Link(title, file))
            # Both make an anchor of a heading's words, each in its own way.
            dashed = re.sub("[`*]", "", title).replace(" ", "-")
            slug = re.sub(r"[^\w-]", "", dashed.lower())
            link = Link(title, file and f"{file}#{quote(dashed)}")
            found.setdefault(f"{page}#{slug}", link)
            if label:
                found[label] = link
    return found
