"""Every notebook, read but not run, against its page as Jupyter Book reads that."""

import ast
import re
from importlib.util import find_spec
from types import SimpleNamespace

import nbformat
import pytest
from myst_nb.core.read import read_myst_markdown_notebook
from myst_parser.parsers.directives import parse_directive_text
from sphinx.directives.code import LiteralInclude, LiteralIncludeReader

from tests.notebooks.pages import BOOK, PAGES, TEXTS, globals_of, myst_in

pytestmark = pytest.mark.parametrize("page", PAGES)


def cells(folder, page, kind):
    notebook = nbformat.read(folder / f"{page}.ipynb", nbformat.NO_CONVERT)
    return [cell for cell in notebook.cells if cell.cell_type == kind]


def code_of(page):
    notebook = read_myst_markdown_notebook(TEXTS[page])
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def is_solution(cell):
    return cell.metadata.get("mystnb", {}).get("code_prompt_show") == "Show a solution"


def test_it_is_valid_and_holds_no_myst(homework, page):
    nbformat.validate(nbformat.read(homework / f"{page}.ipynb", nbformat.NO_CONVERT))
    for cell in cells(homework, page, "markdown"):
        assert not myst_in(cell.source), cell.source


def test_it_has_all_the_code_but_the_solutions(homework, page):
    wanted = [cell for cell in code_of(page) if not is_solution(cell)]
    _, *actual = cells(homework, page, "code")
    for theirs, ours in zip(wanted, actual, strict=True):
        tags = set(theirs.metadata.get("tags", ()))
        hidden = bool(tags & {"remove-cell", "remove-input", "hide-cell", "hide-input"})
        assert ours.metadata == ({"jupyter": {"source_hidden": True}} if hidden else {})
        source = theirs.source.replace('sys.path.insert(0, "..")\n', "")
        source = source.replace("../perf", "perf").strip()
        assert ours.source.split("\n", hidden)[-1].strip() == source
        assert "strict=True" not in "".join(re.findall(r"\bcheck\(.*", ours.source))


def test_no_cell_leans_on_a_solution(page):
    from_solutions = set()
    for cell in code_of(page):
        bound, used = globals_of(cell.source)
        if is_solution(cell):
            from_solutions |= bound
        else:
            assert not used & from_solutions, cell.source
            from_solutions -= bound


def test_included_source_is_what_the_book_shows(homework, page):
    shown = "\n".join(cell.source for cell in cells(homework, page, "markdown"))
    config = SimpleNamespace(source_encoding="utf-8")
    for path, rest in re.findall(
        r"(?s)\{literalinclude\} (\S+)\n(.*?)```", TEXTS[page]
    ):
        options = parse_directive_text(LiteralInclude, path, rest).options
        wanted, _ = LiteralIncludeReader(str(BOOK / path), options, config).read()
        assert re.search(rf"```\w+\n{re.escape(wanted)}```", shown), path


def test_what_it_imports_opens_and_links_to_is_there(homework, page):
    code = "\n".join(cell.source for cell in cells(homework, page, "code"))
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            module = getattr(node, "module", node.names[0].name)
            path = homework / module.replace(".", "/")
            if not (path.is_dir() or path.with_suffix(".py").is_file()):
                spec = find_spec(module.partition(".")[0])
                assert spec, module
                assert spec.name not in ("book", "perf", "scripts", "tests")
    helpers = "".join(x.read_text(encoding="utf-8") for x in homework.glob("*.py"))
    assert not re.findall(r"""["']\.\.[/"'].*""", code + helpers)

    prose = "\n".join(cell.source for cell in cells(homework, page, "markdown"))
    prose = re.sub(r"(?s)```.*?```|`[^`]*`|\$[^$]+\$", "", prose)
    paths = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    paths += re.findall(r'"((?:perf|logs|see|speak|figures)/[\w./-]+)"', code + helpers)
    assert [path for path in paths if not (homework / path).exists()] == []


def test_what_needs_a_model_is_recorded(homework, page):
    models = re.findall(r'(\w+) = models.Model\([^)]*chapter="(\w+)"', TEXTS[page])
    assert len(models) == TEXTS[page].count("models.Model(")
    for model, chapter in models:
        for name in re.findall(rf"\b{model}\.run\((\w+)\)", TEXTS[page]):
            assert list(homework.glob(f"recorded/{chapter}-{name}.*")), name
