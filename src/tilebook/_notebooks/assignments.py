"""A chapter's exercises as the source of an nbgrader assignment.

The chapter itself is left out: marking would run all its timings and downloads.
"""

import ast
from collections.abc import Iterator
from typing import Any

from .cells import Cell, code, find_needs, markdown, preparation
from .exercises import Task, groundwork, names, tasks
from .links import words
from .markdown import Flattener
from .myst import Node, code_cells
from .needs import Needs

CONFIG = """\
c = get_config()  # noqa: F821

c.CourseDirectory.course_id = "tilebook"
# An answer's cell keeps the code that the exercise starts from.
c.ClearSolutions.code_stub = {"python": "# Write your answer in this cell."}
# check stops an endless answer itself. This leaves a busy machine time to compile.
c.Execute.timeout = 900
"""

_OPENING = """\
# Exercises: {title}

These go with the chapter *{title}*. Run the next two cells first. Then, for each
exercise, edit the cell with the function and run it. The cell after it is the test,
which gives one point if it raises no error. Keep all that an answer needs in its cell.

Speed earns no points, and the tests time nothing. Where the text says that an answer is
timed, you can see your speed by running `check` on it in a cell of your own."""

# nbgrader gives no points to a cell that writes to stderr, as a mere warning does.
_TEST = """\
with redirect_stderr(sys.stdout):
    print(check({name}, strict=True, timed=False, time_limit=30))"""
_FOR_TESTS = """\
import sys
from contextlib import redirect_stderr

from tilebook.testing import check"""
_ALWAYS = {"np", "numba", "simd", "tb"}  # an answer may use what our solution does not


def assignment(page: list[Node], flatten: Flattener, needs: Needs) -> list[Cell]:
    found = list(tasks(page))
    title = next(words(node) for node in page if node.type == "heading")
    set_up = code(f"{_FOR_TESTS}\n\n{_set_up(page, found)}")
    cells = [_marked(set_up, "set-up")]
    cells += [cell for task in found for cell in _cells(task, flatten)]
    find_needs(cells, needs)
    opening = markdown(_OPENING.format(title=title))
    return [opening, _marked(code(preparation(needs)), "needs"), *cells]


def _set_up(page: list[Node], found: list[Task]) -> str:
    """What the exercises use of the chapter, and the functions that they name."""
    used = (names(source)[1] for x in found for source in (x.start, x.solution))
    inline = (part for task in found for node in task.text for part in node.walk())
    named = {part.content for part in inline if part.type == "code_inline"}
    starts = (node for task in found for node in ast.walk(ast.parse(task.start)))
    named -= {node.arg for node in starts if isinstance(node, ast.arg)}
    chapter = code_cells(page[: page.index(found[0].text[0])])
    return groundwork((cell.body for cell in chapter), _ALWAYS.union(*used), named)


def _cells(task: Task, flatten: Flattener) -> Iterator[Cell]:
    name = task.name
    yield markdown(flatten.blocks(task.text))
    answer = f"{task.start}\n\n### BEGIN SOLUTION\n{task.solution}\n### END SOLUTION"
    yield _marked(code(answer), name, solution=True, locked=False)
    yield _marked(code(_TEST.format(name=name)), f"test_{name}", grade=True, points=1)


def _marked(cell: Cell, name: str, **role: Any) -> Cell:
    """Unless `role` says more, a cell that nbgrader restores before it marks."""
    plain = {"grade": False, "solution": False, "task": False, "locked": True}
    marks = {"schema_version": 3, "grade_id": name} | plain | role
    return cell | {"metadata": {"nbgrader": marks}}
