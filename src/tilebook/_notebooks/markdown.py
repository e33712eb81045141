"""Rewrites MyST as the Markdown that JupyterLab knows."""

import html
import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from .excerpt import excerpt
from .fences import Fence, split

LABEL = r"^\(([\w:.-]+)\)= *\n"
_INLINE = re.compile(
    r"\{(?P<role>[\w:-]+)\}`(?P<content>[^`]+)`"
    r"|\[(?P<text>[^\[\]]*)\]\((?P<target>[\w./-]+\.md(?:#[\w-]+)?|#[\w-]+)\)"
    r"|(?P<ticks>`+)[^`].*?(?P=ticks)",  # code, in which nothing is markup
    re.DOTALL,
)
_LANGUAGES = {".py": "python", ".cl": "c"}
_NOTES = {"note", "tip", "hint", "important", "warning", "caution", "seealso"}


class Link(NamedTuple):
    title: str
    url: str | None  # None for a page that is no notebook


@dataclass(frozen=True)
class Flattener:
    """`folder` is where includes start; `links` go by page, `page#slug` or label."""

    folder: Path = Path()
    links: Mapping[str, Link] = field(default_factory=dict)
    page: str = ""

    def __call__(self, text: str) -> str:
        return "".join(map(self._part, split(text)))

    def _part(self, part: str | Fence) -> str:
        if isinstance(part, str):
            return self._prose(part)
        if part.name is None:
            return part.source
        # A fence may touch its neighbours. A table or a quotation may not.
        return textwrap.indent(f"\n{self._directive(part)}\n", part.indent)

    def _directive(self, fence: Fence) -> str:
        name, argument, options = fence.name or "", fence.argument, fence.options
        if name == "literalinclude":
            path = self.folder / argument
            language = options.get("language", _LANGUAGES.get(path.suffix, "text"))
            return _code(excerpt(path, options), language)
        if name in ("code", "code-block"):
            return _code(fence.body, argument)
        if name == "math":
            return f"$$\n{argument}{fence.body}\n$$"
        body = self(fence.body).strip("\n")
        if name in ("figure", "image"):
            return f"![{options.get('alt', '')}]({argument})\n\n{body}"
        if name == "dropdown":
            title = re.sub("`(.+?)`", r"<code>\1</code>", html.escape(argument))
            return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"
        if name in _NOTES:
            return _quote(f"**{name.title()}.** {self(argument)}".rstrip() + f" {body}")
        if name in ("admonition", "margin", "sidebar") and argument:
            return _quote(f"**{self._prose(argument)}**\n\n{body}")
        return body  # the others, such as div, only arrange what they hold

    def _prose(self, text: str) -> str:
        text = re.sub(LABEL, "", text, flags=re.MULTILINE)
        text = re.sub(r"^(.+)\n: ", r"- **\1**  \n  ", text, flags=re.MULTILINE)
        return _INLINE.sub(self._inline, text)

    def _inline(self, found: re.Match[str]) -> str:
        if target := found["target"]:
            if target.startswith("#"):
                label = target[1:]
                target = label if label in self.links else self.page + target
            return self._link(found["text"], target.replace(".md", ""))
        if not (role := found["role"]):
            return found[0]
        if role == "math":
            return f"${found['content']}$"
        named = re.fullmatch(r"(.*?)\s*<([^<>]+)>", found["content"], re.DOTALL)
        text, target = named.groups() if named else ("", found["content"])
        if role in ("doc", "ref"):
            return self._link(text, target)
        if role == "download":
            return f"[{text or target}]({target})"
        if role == "term":
            return text or target
        return f"`{text or target.lstrip('~')}`"

    def _link(self, text: str, target: str) -> str:
        title, url = self.links.get(target.lstrip("./"), Link(target, None))
        return f"[{text or title}]({url})" if url else text or f"*{title}*"


def _code(text: str, language: str) -> str:
    marks = "`" + max(re.findall("`{2,}", text), key=len, default="``")
    return f"{marks}{language}\n{text}\n{marks}"


def _quote(text: str) -> str:
    return textwrap.indent(text, "> ", lambda line: True)
