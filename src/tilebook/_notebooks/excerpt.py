"""The lines of a source file that a `literalinclude` shows."""

import ast
import textwrap
from collections.abc import Mapping
from pathlib import Path

_STARTS = {"start-at": 0, "start-after": 1}
_ENDS = {"end-at": 1, "end-before": 0}
_LOOKS = {"language", "caption", "linenos", "emphasize-lines", "class", "name"}
_KNOWN = {"pyobject", "dedent", *_STARTS, *_ENDS, *_LOOKS}


def excerpt(path: Path, options: Mapping[str, str]) -> str:
    if unknown := options.keys() - _KNOWN:
        raise ValueError(
            f"cannot include {path} in a notebook with :{min(unknown)}:. "
            f"The options are {', '.join(sorted(_KNOWN))}."
        )
    lines = path.read_text(encoding="utf-8").splitlines()

    def find(option: str, start: int = 0) -> int:
        for number in range(start, len(lines)):
            if options[option] in lines[number]:
                return number
        raise ValueError(f"{path} has no line for :{option}: {options[option]!r}.")

    if name := options.get("pyobject"):
        lines = lines[_definition(path, name)]
    for option in _STARTS.keys() & options.keys():
        lines = lines[find(option) + _STARTS[option] :]
    for option in _ENDS.keys() & options.keys():
        lines = lines[: find(option, 1 - _ENDS[option]) + _ENDS[option]]
    text = "\n".join(line[int(options.get("dedent") or 0) :] for line in lines)
    return textwrap.dedent(text) if options.get("dedent") == "" else text


def _definition(path: Path, name: str) -> slice:
    scope, lines = ast.parse(path.read_bytes()).body, slice(None)
    for part in name.split("."):
        for node in reversed(scope):  # the last of several overloads has the body
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == part:
                first = min([node.lineno, *(d.lineno for d in node.decorator_list)])
                scope, lines = node.body, slice(first - 1, node.end_lineno)
                break
        else:
            raise ValueError(f"{path} does not define :pyobject: {name}.")
    return lines
