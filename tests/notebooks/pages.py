"""The pages that must become notebooks, and ways to read and run a notebook."""

import re
import symtable
from pathlib import Path

import nbformat
from nbclient import NotebookClient

BOOK = Path(__file__).parents[2] / "book"
TEXTS = {x.stem: x.read_text(encoding="utf-8") for x in sorted(BOOK.glob("*.md"))}
PAGES = [page for page, text in TEXTS.items() if "```{code-cell}" in text]


def myst_in(markdown):
    prose = re.sub(r"(?ms)^(`{3,})\w*\n.*?^\1$", "", markdown)
    marks = r"(?<!`)\{[\w:-]+\}`|```\{|^ *:::|^:[\w-]+:|^: |^\(.+\)=$|\{\{|\.md[)#]"
    return re.findall(marks, re.sub(r"https?://\S+|\$[^$]+\$", "", prose), re.MULTILINE)


def read(folder, page):
    return nbformat.read(folder / f"{page}.ipynb", nbformat.NO_CONVERT)


def execute(notebook, folder):
    NotebookClient(notebook, timeout=600).execute(cwd=str(folder))
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def globals_of(source):
    """The names that a cell binds, and those that it takes from earlier cells."""
    tables = [symtable.symtable(source, "cell", "exec")]
    bound = {
        x.get_name()
        for x in tables[0].get_symbols()
        if x.is_assigned() or x.is_imported()
    }
    used = set()
    for table in tables:
        tables += table.get_children()
        used |= {x.get_name() for x in table.get_symbols() if x.is_global()}
    return bound, used - bound
