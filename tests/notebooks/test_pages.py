"""Every notebook, read but not run, against its page as Jupyter Book reads that."""

import ast
import re
from functools import cache
from importlib.util import find_spec
from pkgutil import resolve_name
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit

import nbformat
import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin
from myst_nb.core.read import read_myst_markdown_notebook
from myst_parser.parsers.directives import parse_directive_text
from sphinx.directives.code import LiteralInclude, LiteralIncludeReader

from tests.notebooks.pages import BOOK, PAGES, TEXTS, myst_in
from tests.notebooks.rebinding import overwritten
from tilebook._notebooks.exercises import names

every_page = pytest.mark.parametrize("page", TEXTS)
with_code = pytest.mark.parametrize("page", PAGES)


def cells(folder, page, kind):
    notebook = nbformat.read(folder / f"{page}.ipynb", nbformat.NO_CONVERT)
    return [cell for cell in notebook.cells if cell.cell_type == kind]


@cache
def code_of(page):
    notebook = read_myst_markdown_notebook(TEXTS[page])
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def is_solution(cell):
    return cell.metadata.get("mystnb", {}).get("code_prompt_show") == "Show a solution"


@every_page
def test_it_is_valid_and_holds_no_myst(homework, page):
    nbformat.validate(nbformat.read(homework / f"{page}.ipynb", nbformat.NO_CONVERT))
    for cell in cells(homework, page, "markdown"):
        assert not myst_in(cell.source), cell.source


@with_code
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


@with_code
def test_a_reader_can_go_back_and_run_any_cell(homework, page):
    """If this fails, give the later value a name of its own."""
    first = cells(homework, page, "code")[0].source
    sources = [first, *(cell.source for cell in code_of(page))]
    found = [(name, sources[a], sources[b]) for name, a, b in overwritten(sources)]
    assert found == []
    assert not names(first)[0] & names("\n".join(sources[1:]))[0]


@pytest.mark.parametrize(
    ("sources", "found"),
    [
        (["x = 1", "print(x)", "x = 2"], [("x", 1, 2)]),
        (["x = 1", "x = x + 1"], [("x", 1, 1)]),
        (["x = 1", "def f(): return x", "f()", "for x in 'ab': 0"], [("x", 2, 3)]),
        (["from a import f", "f()", "from b import f"], [("f", 1, 2)]),
        (["import a", "a.f()", "import a.b"], []),
        (["x = 1; print(x)", "x = 2; print(x)", "[x for x in 'ab']"], []),
    ],
)
def test_an_overwritten_name_is_noticed(sources, found):
    assert overwritten(sources) == found


@with_code
def test_no_cell_leans_on_a_solution(page):
    from_solutions = set()
    for cell in code_of(page):
        bound, used = names(cell.source)
        if is_solution(cell):
            from_solutions |= bound
        else:
            assert not used & from_solutions, cell.source
            from_solutions -= bound


@every_page
def test_included_source_is_what_the_book_shows(homework, page):
    prose = "\n".join(cell.source for cell in cells(homework, page, "markdown"))
    config = SimpleNamespace(source_encoding="utf-8")
    for path, rest in re.findall(
        r"(?s)\{literalinclude\} (\S+)\n(.*?)```", TEXTS[page]
    ):
        options = parse_directive_text(LiteralInclude, path, rest).options
        wanted, _ = LiteralIncludeReader(
            str((BOOK / page).parent / path), options, config
        ).read()
        assert re.search(rf"```\w+\n{re.escape(wanted)}```", prose), path


@with_code
def test_what_it_imports_and_opens_is_there(homework, page):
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

    paths = re.findall(r'"((?:perf|logs|see|speak|figures)/[\w./-]+)"', code + helpers)
    assert [path for path in paths if not (homework / path).exists()] == []


@cache
def shown(path):
    """The prose of a notebook, as a plain Markdown parser shows it."""
    parser = MarkdownIt().enable("table").use(dollarmath_plugin)
    prose = (x for x in nbformat.read(path, 4).cells if x.cell_type == "markdown")
    return BeautifulSoup("".join(parser.render(x.source) for x in prose), "html.parser")


@every_page
def test_every_link_leads_to_a_file_and_a_heading(homework, page):
    here = homework / f"{page}.ipynb"
    for element in shown(here).select("a, img"):
        url = urlsplit(element.get("href") or element["src"])
        if not url.scheme:
            target = (here.parent / url.path).resolve()
            assert target.is_file(), element
            if url.fragment:
                titles = (x.text for x in shown(target).select("h1, h2, h3, h4"))
                assert unquote(url.fragment) in [x.replace(" ", "-") for x in titles]


@every_page
def test_no_reference_becomes_plain_text(homework, page):
    prose = re.sub(r"(?ms)^```\{code-cell\}.*?^```$", "", TEXTS[page])
    references = re.findall(r"\{(?:doc|ref|term)\}`|\]\([\w./-]*(?:\.md|#)", prose)
    links = shown(homework / f"{page}.ipynb").select("a[href*='.ipynb']")
    assert len(links) >= len(references)


def test_the_index_leads_to_every_page(homework):
    links = {x["href"] for x in shown(homework / "index.ipynb").select("a")}
    assert links >= {f"{page}.ipynb" for page in TEXTS if page != "index"}


@every_page
def test_the_manual_has_the_docstrings_that_python_has(homework, page):
    text = " ".join(shown(homework / f"{page}.ipynb").text.split())
    for name in re.findall(r"auto(?:function|class):: ([\w.]+)", TEXTS[page]):
        opening = re.match(r"[\w ,]*", resolve_name(name).__doc__)[0]
        assert name in text
        assert opening.strip() in text


@with_code
def test_what_needs_a_model_is_recorded(homework, page):
    code = "\n".join(cell.source for cell in code_of(page))
    models = re.findall(r'(\w+) = models.Model\([^)]*chapter="(\w+)"', code)
    assert len(models) == code.count("models.Model(")
    for model, chapter in models:
        for name in re.findall(rf"\b{model}\.run\((\w+)\)", code):
            assert list(homework.glob(f"recorded/{chapter}-{name}.*")), name
