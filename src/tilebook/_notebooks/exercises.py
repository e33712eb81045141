"""Finds a chapter's exercises, and the part of its code that they lean on."""

import ast
import symtable
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .cells import is_solution
from .myst import Node, code_cell


class Task(NamedTuple):
    """An exercise as its chapter sets it. The code is without its call of `check`."""

    name: str
    text: list[Node]  # from its heading on
    start: str
    solution: str


def tasks(page: list[Node]) -> Iterator[Task]:
    """Each is a heading, some text, a cell that ends in `check`, and a solution."""
    text: list[Node] = []
    before = ""
    for node in page:
        if not (cell := code_cell(node)):
            text = [node] if node.type == "heading" else [*text, node]
        elif is_solution(cell):
            name, solution = _checked(cell.body)
            yield Task(name, text, _checked(before)[1], solution)
        else:
            before = cell.body


def _checked(source: str) -> tuple[str, str]:
    match ast.parse(source).body:
        case [*_, ast.Expr(ast.Call(ast.Name("check"), [ast.Name(name)])) as last]:
            return name, "\n".join(source.splitlines()[: last.lineno - 1]).rstrip()
    raise ValueError(f"an exercise's cell must end in check(name), unlike:\n{source}")


def names(source: str) -> tuple[set[str], set[str]]:
    """The globals that some code binds, and those that it takes from earlier code."""
    tables = [symtable.symtable(source, "cell", "exec")]
    top = tables[0].get_symbols()
    bound = {x.get_name() for x in top if x.is_assigned() or x.is_imported()}
    used: set[str] = set()
    for table in tables:
        tables += table.get_children()
        used |= {x.get_name() for x in table.get_symbols() if x.is_global()}
    return bound, used - bound


def groundwork(cells: Iterable[str], wanted: set[str], functions: set[str]) -> str:
    """The statements that define the `wanted` names, any of the `functions` that are
    defined at all, and what those need in turn."""
    statements = [(node, cell) for cell in cells for node in ast.parse(cell).body]
    kept: list[str] = []
    for node, cell in reversed(statements):
        first = min(x.lineno for x in [node, *getattr(node, "decorator_list", ())])
        source = "\n".join(cell.splitlines()[first - 1 : node.end_lineno])
        bound, used = names(source)
        is_function = isinstance(node, ast.FunctionDef)
        if bound & wanted or (is_function and bound & functions):
            kept.insert(0, f"\n{source}\n" if is_function else source)
            wanted, functions = (wanted - bound) | used, functions - bound
    return "\n".join(kept).replace("\n\n\n", "\n\n").strip()
