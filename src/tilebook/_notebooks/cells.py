"""A notebook's cells, as nbformat 4 spells them."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from .fences import Fence, split
from .markdown import Flattener
from .needs import Needs

Cell = dict[str, Any]

SOLUTION = "solution"  # a cell's tag
_PROMPT = re.compile(r"code_prompt_show: *(.+?)(?:, *\w+:|}|$)", re.MULTILINE)


def is_cell(part: str | Fence) -> bool:
    return isinstance(part, Fence) and part.name == "code-cell"


def page_cells(text: str, flatten: Flattener) -> Iterator[Cell]:
    for is_code, parts in groupby(split(text), is_cell):
        if is_code:
            yield from (_code_cell(x) for x in parts if isinstance(x, Fence))
            continue
        myst = "".join(x if isinstance(x, str) else x.source for x in parts)
        if prose := flatten(myst).strip():
            yield _markdown(prose)


def with_needs(cells: list[Cell], needs: Needs) -> list[Cell]:
    """Under the title, say what the notebook needs, and check for it."""
    title, _, opening = cells[0]["source"].partition("\n")
    return [
        _markdown(f"{title}\n\n{_notice(needs)}"),
        _preparation(needs),
        *([_markdown(opening.strip())] if opening else []),
        *cells[1:],
    ]


def _code_cell(fence: Fence) -> Cell:
    tags = set(re.findall(r"[\w-]+", fence.options.get("tags", "")))
    if prompt := _PROMPT.search(fence.options.get("mystnb", "")):
        caption = prompt[1].strip("\"' ")
    elif "remove-cell" in tags:
        caption = "Set-up and checks"
    elif tags & {"hide-cell", "hide-input", "remove-input"}:
        caption = "Run this; click to read its code"
    else:
        return _code(fence.body)
    cell = _collapsed(caption, fence.body)
    if caption == "Show a solution":
        cell["metadata"]["tags"] = [SOLUTION]
    return cell


def _markdown(source: str) -> Cell:
    return {"cell_type": "markdown", "metadata": {}, "source": source}


def _code(source: str) -> Cell:
    unrun: Cell = {"execution_count": None, "outputs": []}
    return {"cell_type": "code", "metadata": {}, "source": source, **unrun}


def _collapsed(caption: str, source: str) -> Cell:
    """JupyterLab shows the first line of a collapsed cell."""
    hidden = {"metadata": {"jupyter": {"source_hidden": True}}}
    return _code(f"# {caption}\n{source}") | hidden


def _notice(needs: Needs) -> str:
    text = "> Run the cells in order, the collapsed ones too. This notebook needs"
    text += " tilebook, installed with its extra `[notebooks]`."
    if names := sorted({re.sub("/.*", "/", file) for file in needs.files}):
        text += f" Beside it must lie {', '.join(f'`{name}`' for name in names)}."
        text += " If you downloaded it alone, run `tilebook notebooks .` in its folder."
    if needs.opencl:
        text += " Some cells need an OpenCL device; `tilebook info` lists yours."
    if "huggingface_hub" in needs.packages:
        text += " It downloads trained weights from the Hugging Face Hub, and shows"
        text += " recorded results if there is no network."
    return text


def _preparation(needs: Needs) -> Cell:
    arguments = f"    files={sorted(needs.files)},\n"
    arguments += f"    packages={sorted(needs.packages)},\n    opencl={needs.opencl},\n"
    source = f"from tilebook._notebooks.kernel import prepare\n\nprepare(\n{arguments})"
    return _collapsed("Run this first: it checks that nothing is missing", source)
