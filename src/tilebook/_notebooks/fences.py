"""Splits MyST Markdown into prose and fenced blocks."""

import json
import re
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

# Only a fence of colons may have backticks in its argument.
_FENCE = re.compile(
    r"^(?P<indent> *)(?P<marks>`{3,}+(?![^\n]*`)|:{3,}+)"
    r"(?:\{(?P<name>[\w:-]+)\})? *(?P<argument>[^\n]*)\n"
    r"(?P<inside>.*?)^(?P=indent)(?P=marks)[`:]* *$",
    re.MULTILINE | re.DOTALL,
)
_HEADER = re.compile(r"---\n(?s:.*?)\n---\n|(?::[\w-]+:.*\n)*")
_OPTION = re.compile(r"^:?([\w-]+):(.*(?:\n(?: |- ).*)*)", re.MULTILINE)


class Fence(NamedTuple):
    """A directive; or, with no `name`, plain code. Options are left as text."""

    name: str | None
    argument: str
    options: dict[str, str]
    body: str
    indent: str
    source: str


def split(text: str) -> Iterator[str | Fence]:
    """The outermost fences, and the text around them."""
    end = 0
    for found in _FENCE.finditer(text):
        yield text[end : found.start()]
        indent, inside = found["indent"], found["inside"]
        options, body = header(textwrap.dedent(inside) if indent else inside)
        argument = found["argument"].strip()
        yield Fence(found["name"], argument, options, body, indent, found[0])
        end = found.end()
    yield text[end:]


def header(text: str) -> tuple[dict[str, str], str]:
    """The options at the top of a page or a directive, and what follows them."""
    top = found[0] if (found := _HEADER.match(text)) else ""
    options = {key: _unquoted(value.strip()) for key, value in _OPTION.findall(top)}
    return options, text[len(top) :].strip("\n")


def _unquoted(value: str) -> str:
    if re.fullmatch(r"'.*'", value):
        return value[1:-1].replace("''", "'")
    return str(json.loads(value)) if re.fullmatch(r'".*"', value) else value
