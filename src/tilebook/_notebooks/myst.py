"""Reads MyST with the parser, and the plug-ins, that build the book."""

from collections.abc import Iterator
from functools import cache
from itertools import takewhile
from typing import Any, NamedTuple

import yaml
from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode as Node
from mdit_py_plugins.amsmath import amsmath_plugin
from mdit_py_plugins.colon_fence import colon_fence_plugin
from mdit_py_plugins.deflist import deflist_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.front_matter import front_matter_plugin
from mdit_py_plugins.myst_blocks import myst_block_plugin
from mdit_py_plugins.myst_role import myst_role_plugin

__all__ = ["Directive", "Node", "blocks", "code_cell", "code_cells", "directive"]

_PLUGINS = (
    amsmath_plugin,
    colon_fence_plugin,
    deflist_plugin,
    dollarmath_plugin,
    front_matter_plugin,
    myst_block_plugin,
    myst_role_plugin,
)


class Directive(NamedTuple):
    """Options are text, or lists and mappings of text."""

    name: str
    argument: str
    options: dict[str, Any]
    body: str


def blocks(text: str) -> list[Node]:
    return Node(_parser().parse(text)).children


def directive(node: Node) -> Directive | None:
    if node.type not in ("fence", "colon_fence"):
        return None
    first, _, argument = node.info.strip().partition(" ")
    if not (first.startswith("{") and first.endswith("}")):
        return None
    options, body = _options(node.content.splitlines())
    return Directive(first[1:-1], argument.strip(), options, body.strip("\n"))


def code_cell(node: Node) -> Directive | None:
    found = directive(node)
    return found if found and found.name == "code-cell" else None


def code_cells(page: list[Node]) -> Iterator[Directive]:
    return filter(None, map(code_cell, page))


@cache
def _parser() -> MarkdownIt:
    # Without text_join, an escaped character keeps its backslash.
    parser = MarkdownIt("commonmark").enable("table").disable("text_join")
    for plugin in _PLUGINS:
        parser.use(plugin)
    return parser


def _options(lines: list[str]) -> tuple[dict[str, Any], str]:
    """They are YAML between two lines of dashes, or lines like `:name: value`."""
    if lines[:1] == ["---"]:
        end = lines.index("---", 1)
        return _yaml("\n".join(lines[1:end])) or {}, "\n".join(lines[end + 1 :])
    top = list(takewhile(lambda x: x.startswith(":") and x[:3] != ":::", lines))
    options = {}
    for line in top:
        name, _, value = (part.strip() for part in line[1:].partition(":"))
        options[name] = _yaml(value) if value.startswith(tuple("\"'[{")) else value
    return options, "\n".join(lines[len(top) :])


def _yaml(text: str) -> Any:
    return yaml.load(text, yaml.BaseLoader)
