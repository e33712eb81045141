"""Give the search page the text of each section, for `search.js` to rank.

Sphinx's own search finds whole pages that hold every word, in little order. That fails
a reader who types a question, or a part of a tag.
"""

import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from docutils import nodes
from sphinx import addnodes
from sphinx.util import docname_join

UNSEEN = nodes.comment, nodes.raw, nodes.system_message, nodes.substitution_definition
# By the start of a page's name: an explanation comes before a listing.
WORTH = {"questions": 1.4, "api/": 0.8, "performance": 0.6}


@dataclass
class Passage:
    anchor: str
    title: str
    prose: list[str] = field(default_factory=list)
    code: list[str] = field(default_factory=list)
    defines: list[str] = field(default_factory=list)  # a new term is set in italics


def heading(node):
    """The anchor and title of a section, an API entry or a term of the glossary."""
    if isinstance(node, nodes.section):
        return node["ids"][0], node[0].astext()
    if isinstance(node, addnodes.desc) and node[0]["ids"]:
        return node[0]["ids"][0], node[0]["ids"][0]
    if isinstance(node, nodes.definition_list_item) and node[0]["ids"]:
        return node[0]["ids"][0], node[0].astext()
    return None


def is_unseen(node):
    """Outputs differ by machine. Folded code draws a picture or gives a solution."""
    return (
        isinstance(node, UNSEEN)
        or node.get("nb_element") == "cell_code_output"
        or (
            node.get("nb_element") == "cell_code_source"
            and node.parent.get("hide_mode") in ("input", "input+output", "all")
        )
    )


def passages(node, passage):
    """Add the node's text to `passage`, and yield the passages that start in it."""
    if isinstance(node, nodes.Text) or is_unseen(node):
        return
    children = node.children
    if found := heading(node):
        passage = Passage(*found)
        children = children[1:]
        yield passage
    if isinstance(node, nodes.literal_block | nodes.doctest_block):
        passage.code.append(node.astext())
    elif isinstance(node, nodes.TextElement):
        passage.prose.append(node.astext())
        passage.defines += [term.astext() for term in node.findall(nodes.emphasis)]
    else:
        for child in children:
            yield from passages(child, passage)


def with_page_titles(env, page):
    """A page's tree, in which a bare link to another page reads as it will be shown."""
    tree = env.get_doctree(page)
    for link in list(tree.findall(addnodes.pending_xref)):
        title = env.titles.get(docname_join(page, link["reftarget"]))
        if title and link["reftype"] == "doc" and not link["refexplicit"]:
            link[:] = [nodes.Text(title.astext())]
    return tree


def write_index(app, error):
    if error or app.builder.format != "html":
        return
    index = [
        {
            "url": f"{app.builder.get_target_uri(page)}#{passage.anchor}",
            "page": app.env.titles[page].astext(),
            "worth": next((x for k, x in WORTH.items() if page.startswith(k)), 1),
            "title": passage.title,
            "prose": " ".join(" ".join(passage.prose).split()),
            "code": " ".join(" ".join(passage.code).split()),
            "defines": passage.defines if page[0].isdigit() else [],  # chapters teach
        }
        for page in sorted(app.env.all_docs)
        for passage in list(passages(with_page_titles(app.env, page), Passage("", "")))
        if passage.prose
    ]
    # A script, since a page that is opened from a folder may not fetch a file.
    static = Path(app.outdir, "_static")
    script = f"const PASSAGES = {json.dumps(index)};\n"
    (static / "passages.js").write_text(script, encoding="utf-8")
    shutil.copy(Path(__file__).with_suffix(".js"), static)


def add_scripts(app, page, template, context, doctree):
    if page == "search":
        for name in "passages.js", "search.js":
            app.add_js_file(name, loading_method="defer")


def setup(app):
    app.connect("html-page-context", add_scripts)
    app.connect("build-finished", write_index)
    return {"parallel_read_safe": True}
