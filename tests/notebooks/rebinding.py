"""Finds the cells that would do something else if a reader went back and ran them."""

import ast
from collections import defaultdict

from tilebook._notebooks.exercises import names


def _steps(statements):
    """What the statements bind and read, in the order in which they run."""
    for node in statements:
        match node:
            case ast.For():
                yield from _steps([ast.Assign([node.target], node.iter, lineno=0)])
                yield from _steps(node.body + node.orelse)
            case ast.If() | ast.While():
                yield from _steps([ast.Expr(node.test), *node.body, *node.orelse])
            case ast.With():
                for item in node.items:
                    target = item.optional_vars or ast.Name("_")
                    yield from _steps(
                        [ast.Assign([target], item.context_expr, lineno=0)]
                    )
                yield from _steps(node.body)
            case ast.Try():
                inside = [step for handler in node.handlers for step in handler.body]
                yield from _steps(node.body + inside + node.orelse + node.finalbody)
            case _:
                bound, used = names(ast.unparse(node))
                if isinstance(node, ast.Assign | ast.AugAssign):
                    used |= names(ast.unparse(node.value))[1]
                    used |= bound if isinstance(node, ast.AugAssign) else set()
                yield node, bound, used


def _origin(node, name):
    aliases = (x for x in node.names if (x.asname or x.name).partition(".")[0] == name)
    return f"{getattr(node, 'module', '')}:{next(aliases).name.partition('.')[0]}"


def overwritten(cells):
    """Each name that a cell takes from an earlier one, and that it or a later cell
    binds anew: the name, the index of the cell that reads it, and of that other."""
    latest, inside, readers, found = {}, {}, defaultdict(list), []
    for index, source in enumerate(cells):
        for node, bound, used in _steps(ast.parse(source).body):
            is_definition = isinstance(node, ast.FunctionDef | ast.ClassDef)
            if not is_definition:  # a function reads its globals when it is called
                for name in (reached := list(used)):
                    reached += inside.get(name, set()) - set(reached)
                    if name in latest and latest[name][0] < index:
                        readers[name].append(index)
            is_import = isinstance(node, ast.Import | ast.ImportFrom)
            for name in bound:
                text = _origin(node, name) if is_import else ast.unparse(node)
                is_same = name in latest and latest[name][1] == text
                if not is_same and (earlier := readers.pop(name, None)):
                    found.append((name, earlier[0], index))
                latest[name] = index, text
                inside[name] = used if is_definition or "lambda" in text else set()
    return found
