"""Rewrites MyST as the Markdown that JupyterLab knows."""

import html
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from urllib.parse import unquote, urlsplit

from .excerpt import excerpt
from .links import Links
from .myst import Directive, Node, blocks, directive

_LANGUAGES = {".py": "python", ".cl": "c"}
_NOTES = {"note", "tip", "hint", "important", "warning", "caution", "seealso"}
_RULES = {"text-align:right": "--:", "text-align:center": ":-:"}
_UNSEEN = {"front_matter", "myst_target", "myst_line_comment", "myst_block_break"}


@dataclass(frozen=True)
class Flattener:
    """For one `page` of the book in `folder`. `autodoc` gives MyST for an eval-rst."""

    folder: Path = Path()
    links: Links = field(default_factory=Links)
    page: str = ""
    autodoc: Callable[[str], str] = str

    def __call__(self, text: str) -> str:
        return self.blocks(blocks(text))

    def blocks(self, nodes: Iterable[Node], gap: str = "\n\n") -> str:
        return gap.join(filter(None, map(self._block, nodes)))

    def _block(self, node: Node) -> str:
        if found := directive(node):
            return self._directive(found)
        match node.type:
            case "paragraph":
                return self._inside(node)
            case "heading":
                return f"{'#' * int(node.tag[1])} {self._inside(node)}"
            case "bullet_list" | "ordered_list":
                return self._list(node)
            case "dl":
                return "\n".join(map(self._definition, node.children))
            case "table":
                return self._table(node)
            case "blockquote":
                return _quote(self.blocks(node.children))
            case "fence" | "colon_fence" | "code_block":
                return fenced(node.content.removesuffix("\n"), node.info)
            case "math_block" | "math_block_label":
                return f"$$\n{node.content.strip()}\n$$"
            case "html_block" | "amsmath":
                return node.content.rstrip()
            case "hr":
                return "***"
            case kind if kind in _UNSEEN:
                return ""
        raise ValueError(f"{self.page}: a notebook cannot show a {node.type}.")

    def _list(self, node: Node) -> str:
        items = node.children
        is_tight = any(part.hidden for item in items for part in item.children)
        gap = "\n" if is_tight else "\n\n"
        return gap.join(
            _item(f"{x.info}{x.markup} ", self.blocks(x.children, gap)) for x in items
        )

    def _definition(self, node: Node) -> str:
        if node.type == "dt":
            return f"- **{self._inside(node)}**  "
        return textwrap.indent(self.blocks(node.children), "  ")

    def _table(self, node: Node) -> str:
        rows = [row.children for part in node.children for row in part.children]
        texts = [[self._inside(x).replace("|", r"\|") for x in row] for row in rows]
        texts.insert(1, [_RULES.get(str(x.attrs.get("style")), ":--") for x in rows[0]])
        return "\n".join(f"| {' | '.join(row)} |" for row in texts)

    def _directive(self, found: Directive) -> str:
        name, argument, options, body = found
        match name:
            case "literalinclude":
                path = (self.folder / self.page).parent / argument
                language = options.get("language", _LANGUAGES.get(path.suffix, "text"))
                return fenced(excerpt(path, options), language)
            case "code" | "code-block":
                return fenced(body, argument)
            case "math":
                return f"$$\n{argument}{body}\n$$"
            case "eval-rst":
                return self(self.autodoc(body))
            case "glossary":
                return self(_definitions(body))
        body = self(body)
        if name in ("figure", "image"):
            return f"![{options.get('alt', '')}]({argument})\n\n{body}".rstrip()
        if name == "dropdown":
            parts = enumerate(html.escape(argument).split("`"))
            title = "".join(f"<code>{x}</code>" if n % 2 else x for n, x in parts)
            return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"
        if name in _NOTES:
            return _quote(f"**{name.title()}.** {self(argument)}".rstrip() + f" {body}")
        if name in ("admonition", "margin", "sidebar") and argument:
            return _quote(f"**{self(argument)}**\n\n{body}")
        return body  # the others, such as div, only arrange what they hold

    def _inside(self, node: Node) -> str:
        return "".join(map(self._inline, node.children))

    def _inline(self, node: Node) -> str:
        match node.type:
            case "text" | "html_inline":
                return node.content
            case "text_special":
                return node.markup
            case "softbreak":
                return "\n"
            case "hardbreak":
                return "  \n"
            case "inline" | "em" | "strong":
                return node.markup + self._inside(node) + node.markup
            case "code_inline":
                space = " " * ("`" in node.content)
                return node.markup + space + node.content + space + node.markup
            case "math_inline":
                return f"${node.content}$"
            case "image":
                return f"![{node.content}]({node.attrs['src']})"
            case "link":
                return self._link(self._inside(node), str(node.attrs["href"]))
            case "myst_role":
                return self._role(node.meta["name"], node.content)
        raise ValueError(f"{self.page}: a notebook cannot show a {node.type}.")

    def _role(self, role: str, content: str) -> str:
        text, target = "", content
        if content.endswith(">") and "<" in content:
            text, _, target = (x.strip() for x in content[:-1].rpartition("<"))
        match role.removeprefix("py:"):
            case "math":
                return f"${content}$"
            case "sup" | "sub" | "kbd":
                return f"<{role}>{html.escape(content)}</{role}>"
            case "doc" | "ref":
                return self._reference(text, target)
            case "download":
                return self._link(text or target, target)
            case "term":
                return self._reference(text or target, "/glossary")
            case "func" | "class" | "meth" | "attr" | "data" | "mod":
                name = target.rpartition(".")[2] if target[0] == "~" else target
                return self._reference(f"`{text or name}`", target.lstrip("~"))
        return f"`{content}`"

    def _link(self, text: str, url: str) -> str:
        parts = urlsplit(url)
        if not parts.scheme and (parts.path.endswith(".md") or not parts.path):
            return self._reference(text, unquote(url))
        if not parts.scheme and self.links.find(url, self.page):
            return self._reference(text, url)
        return f"[{text}]({url})"

    def _reference(self, text: str, target: str) -> str:
        place = self.links.find(target, self.page)
        if place and self.links.are_followed:
            return f"[{text or place.title}]({self.links.url(place, self.page)})"
        return text or f"*{place.title if place else target}*"


def fenced(text: str, language: str) -> str:
    marks = "```"
    while marks in text:
        marks += "`"
    return f"{marks}{language}\n{text}\n{marks}"


def _item(marker: str, text: str) -> str:
    return marker + textwrap.indent(text, " " * len(marker))[len(marker) :]


def _quote(text: str) -> str:
    return textwrap.indent(text, "> ", lambda line: True)


def _definitions(glossary: str) -> str:
    """A glossary has one or more terms at the margin, and then indented lines."""
    lines = filter(str.strip, glossary.splitlines())
    runs = [list(run) for _, run in groupby(lines, lambda line: line[0] == " ")]
    entries = (
        ", ".join(terms) + "\n" + _item(": ", textwrap.dedent("\n".join(meaning)))
        for terms, meaning in zip(runs[::2], runs[1::2], strict=True)
    )
    return "\n\n".join(sorted(entries, key=str.lower))
