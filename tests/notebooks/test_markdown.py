"""Each piece of MyST, and the plain Markdown that stands for it."""

import pytest
from sphinx.directives.code import LiteralIncludeReader

from tests.notebooks.pages import myst_in
from tilebook._notebooks.excerpt import excerpt
from tilebook._notebooks.links import Links, Place, headings
from tilebook._notebooks.markdown import Flattener
from tilebook._notebooks.myst import blocks

PAGES = {"one": "# First\n\n(mark)=\n## Is it `nchw`?\n", "api/two": "# Second\n"}
PLACES = headings({page: blocks(text) for page, text in PAGES.items()})
PLACES["tb.plan"] = Place("api/two", "tb.plan")
SOURCE = """\
import os

class Outer:
    @staticmethod
    def inner():
        return {1: "}"}

def inner():
    pass
"""


@pytest.mark.parametrize(
    ("myst", "plain"),
    [
        ("{doc}`one`", "[First](one.ipynb)"),
        ("{doc}`two\nlines <one>`", "[two lines](one.ipynb)"),
        (
            "{doc}`api/two`, {doc}`plan <api/two>`",
            "[Second](api/two.ipynb), [plan](api/two.ipynb)",
        ),
        ("{ref}`mark`", "[Is it nchw?](one.ipynb#Is-it-nchw%3F)"),
        ("[it](one.md#is-it-nchw)", "[it](one.ipynb#Is-it-nchw%3F)"),
        ("{download}`this <a/b.txt>`", "[this](a/b.txt)"),
        ("{term}`tags <tag>` {py:func}`tb.other`", "tags `tb.other`"),
        ("{func}`~tb.plan`", "[`plan`](api/two.ipynb#tb.plan)"),
        ("2{sup}`<31`", "2<sup>&lt;31</sup>"),
        ("1. a\n   - {doc}`absent`\n2. b", "1. a\n   - *absent*\n2. b"),
        (
            "```{glossary}\nb\nc\n  One\n  two\n\nA\n  x\n```",
            "- **A**  \n  x\n- **b, c**  \n  One\n  two",
        ),
        ("(mark)=\n# Title", "# Title"),
        ("Term\n: means\n  this", "- **Term**  \n  means\n  this"),
        ("::::{div} cases\n| a |\n|---|\n::::", "| a |\n| :-- |"),
        (":::{note}\nOne.\n\nTwo.\n:::", "> **Note.** One.\n> \n> Two."),
        ("```{figure} a.png\n:alt: Cat\n\nWords\n```", "![Cat](a.png)\n\nWords"),
        (
            "::::{dropdown} a < b\n:class-body: x\n```{code} c\nf();\n```\n::::",
            "<details><summary>a &lt; b</summary>\n\n```c\nf();\n```\n\n</details>",
        ),
        (
            ":::{dropdown} From `a>b`\nText\n:::",
            "<details><summary>From <code>a&gt;b</code></summary>"
            "\n\nText\n\n</details>",
        ),
    ],
)
def test_myst_becomes_plain(myst, plain):
    assert Flattener(links=Links(PLACES))(myst).strip() == plain
    assert myst_in(myst)
    assert not myst_in(plain)


@pytest.mark.parametrize(
    "text",
    [
        "`{a}` and `b`",
        "```text\n{doc}`one`\nx\n: y\n```",
        "[a](https://b/c.md)",
        r"\*a\* &lt; **b _c_** $x_1 * y_2$ `` ` ``",
        "| a \\| b | `c` |\n| --: | :-: |\n| 1 | 2 |",
        "- a\n\n  b\n\n- c\n\n> d\n> e",
    ],
)
def test_code_and_plain_markdown_stay(text):
    assert Flattener()(text) == text


def test_a_link_starts_from_its_own_page():
    text = "{doc}`../one` [it](#second) {doc}`/api/two`"
    assert Flattener(links=Links(PLACES), page="api/two")(text) == (
        "[First](../one.ipynb) [it](two.ipynb#Second) [Second](two.ipynb)"
    )
    alone = Flattener(links=Links(PLACES, are_followed=False), page="api/two")
    assert alone(text) == "*First* it *Second*"


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source.py").write_text(SOURCE)
    return tmp_path / "source.py"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"pyobject": "inner"},
        {"pyobject": "Outer.inner", "dedent": 4},
        {"start-at": "def inner", "end-at": "}", "dedent": None},
        {"start-after": "import", "end-before": "def inner"},
        {"pyobject": "Outer", "start-at": "@", "end-at": "@"},
    ],
)
def test_an_excerpt_is_what_sphinx_shows(source, options):
    config = type("Config", (), {"source_encoding": "utf-8"})
    wanted, _ = LiteralIncludeReader(str(source), options, config).read()
    as_text = {key: str(value or "") for key, value in options.items()}
    assert excerpt(source, as_text) + "\n" == wanted


@pytest.mark.parametrize("option", ["pyobject", "start-at", "end-at", "diff"])
def test_an_excerpt_that_cannot_be_made_is_refused(source, option):
    with pytest.raises(ValueError, match=f"source.py.*:{option}:"):
        excerpt(source, {option: "absent"})
