"""Which names of the library some code uses, and which of them the manual documents."""

import ast
import json
import re
from functools import cache
from importlib import import_module

from tests.notebooks.pages import BOOK

PACKAGES = "tilebook", "tilebook_reference"
# The manual documents all that these modules export.
EXPORTING = (*PACKAGES, "tilebook.simd")
_DIRECTIVE = re.compile(r"^\.\. (?:auto\w+|py:\w+):: ([\w.]+(?:\n +[\w.]+$)*)", re.M)


@cache
def _public():
    pages = "\n".join(path.read_text("utf-8") for path in BOOK.glob("api/*.md"))
    pages += (BOOK / "explorers.md").read_text("utf-8")
    names = {name for found in _DIRECTIVE.findall(pages) for name in found.split()}
    for module in EXPORTING:
        exported = getattr(import_module(module), "__all__", ())
        names |= {f"{module}.{name}" for name in exported}
    return names | {*EXPORTING, "tilebook.svg", "tilebook.testing", "tilebook.viz"}


def is_public(name):
    return name in _public()


def sources(files):
    """The name and the code of each notebook and module among the files."""
    for name, data in files.items():
        if name.endswith(".py"):
            yield name, data.decode()
        elif name.endswith(".ipynb"):
            cells = (x for x in json.loads(data)["cells"] if x["cell_type"] == "code")
            yield name, "\n".join(cell["source"] for cell in cells)


def imports(code, packages=PACKAGES):
    """Dotted names: those imported, and those taken from an imported package."""
    nodes, names, modules = list(ast.walk(ast.parse(code))), set(), {}
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            above = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                names.add(name := above + alias.name)
                if name in EXPORTING:
                    modules[alias.asname or alias.name] = name
    for node in nodes:
        match node:
            case ast.Attribute(ast.Name(module), attribute) if module in modules:
                names.add(f"{modules[module]}.{attribute}")
    return {name for name in names if name.partition(".")[0] in packages}
