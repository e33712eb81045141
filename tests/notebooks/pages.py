"""The pages that must become notebooks, and ways to read and run a notebook."""

import re
from functools import cache
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from tilebook._notebooks import archive

BOOK = Path(__file__).parents[2] / "book"
TEXTS = {
    path.relative_to(BOOK).as_posix().removesuffix(".md"): path.read_text("utf-8")
    for path in sorted([*BOOK.glob("*.md"), *BOOK.glob("api/*.md")])
}
PAGES = [page for page, text in TEXTS.items() if "```{code-cell}" in text]
files = cache(archive.files)


def myst_in(markdown):
    prose = re.sub(r"(?ms)^(`{3,})\w*\n.*?^\1$", "", markdown)
    marks = r"(?<!`)\{[\w:-]+\}`|```\{|^ *:::|^:[\w-]+:|^: |^\(.+\)=$|\{\{|\.md[)#]"
    marks += r"|^\.\. |:\w+:`|^>>>"
    return re.findall(marks, re.sub(r"https?://\S+|\$[^$]+\$", "", prose), re.MULTILINE)


def read(folder, page):
    return nbformat.read(folder / f"{page}.ipynb", nbformat.NO_CONVERT)


def execute(notebook, folder):
    NotebookClient(notebook, timeout=600).execute(cwd=str(folder))
    return [cell for cell in notebook.cells if cell.cell_type == "code"]
