"""A page's blocks as a notebook's cells."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from nbformat import v4, validate

from .ipynb import SOLUTION, as_bytes
from .markdown import Flattener
from .myst import Directive, Node, code_cell, code_cells
from .needs import Needs, relocated

Cell = dict[str, Any]

_METADATA = {
    "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
    "language_info": {"name": "python"},
}


def is_solution(cell: Directive) -> bool:
    return _prompt(cell) == "Show a solution"


def page_cells(page: list[Node], flatten: Flattener) -> Iterator[Cell]:
    for is_code, nodes in groupby(page, lambda node: bool(code_cell(node))):
        if is_code:
            yield from map(_code_cell, code_cells(list(nodes)))
        elif prose := flatten.blocks(nodes):
            yield markdown(prose)


def find_needs(cells: list[Cell], needs: Needs) -> None:
    for cell in cells:
        is_code = cell["cell_type"] == "code"
        (needs.add_code if is_code else needs.add_paths)(cell["source"])


def with_needs(cells: list[Cell], needs: Needs) -> list[Cell]:
    """Under the title, say what a notebook with code needs, and check for it."""
    if all(cell["cell_type"] != "code" for cell in cells):
        return cells
    title, _, opening = cells[0]["source"].partition("\n")
    return [
        markdown(f"{title}\n\n{_notice(needs)}"),
        _preparation(needs),
        *([markdown(opening.strip())] if opening else []),
        *cells[1:],
    ]


def notebook(cells: list[Cell]) -> bytes:
    # Ids that are not random give the same bytes each time.
    cells = [cell | {"id": f"cell-{n}"} for n, cell in enumerate(cells)]
    whole = v4.new_notebook(metadata=_METADATA) | {"cells": cells}
    validate(whole)
    return as_bytes(whole)


def markdown(source: str) -> Cell:
    return dict(v4.new_markdown_cell(relocated(source)))


def code(source: str) -> Cell:
    return dict(v4.new_code_cell(relocated(source)))


def _prompt(cell: Directive) -> str | None:
    prompt: str | None = cell.options.get("mystnb", {}).get("code_prompt_show")
    return prompt


def _code_cell(found: Directive) -> Cell:
    tags = set(found.options.get("tags", ()))
    if prompt := _prompt(found):
        caption = prompt
    elif "remove-cell" in tags:
        caption = "Set-up and checks"
    elif tags & {"hide-cell", "hide-input", "remove-input"}:
        caption = "Run this; click to read its code"
    else:
        return code(found.body)
    cell = _collapsed(caption, found.body)
    if is_solution(found):
        cell["metadata"]["tags"] = [SOLUTION]
    return cell


def _collapsed(caption: str, source: str) -> Cell:
    """JupyterLab shows the first line of a collapsed cell."""
    hidden = {"metadata": {"jupyter": {"source_hidden": True}}}
    return code(f"# {caption}\n{source}") | hidden


def _notice(needs: Needs) -> str:
    text = "> Run the cells in order, the collapsed ones too. This notebook needs"
    text += " tilebook, installed with its extra `[notebooks]`."
    if names := sorted({"".join(file.partition("/")[:2]) for file in needs.files}):
        text += f" Beside it must lie {', '.join(f'`{name}`' for name in names)}."
        text += " If you downloaded it alone, run `tilebook notebooks .` in its folder."
    if needs.opencl:
        text += " Some cells need an OpenCL device; `tilebook info` lists yours."
    if "huggingface_hub" in needs.packages:
        text += " It downloads trained weights from the Hugging Face Hub, and shows"
        text += " recorded results if there is no network."
    return text


def preparation(needs: Needs) -> str:
    """A notebook's first code. It imports `prepare` under another name, since a chapter
    may define one of its own."""
    return (
        "from tilebook._notebooks.kernel import prepare as _prepare\n\n"
        f"_prepare(\n    files={sorted(needs.files)},\n"
        f"    packages={sorted(needs.packages)},\n    opencl={needs.opencl},\n)"
    )


def _preparation(needs: Needs) -> Cell:
    caption = "Run this first: it checks that nothing is missing"
    return _collapsed(caption, preparation(needs))
