"""Alt text for every plot that a cell shows.

A plot of `tilebook.viz` describes itself by its titles, axes and legend. A cell can do
better with `mystnb: {image: {alt: ...}}`: one text, or a line for each figure.
"""

import re

from docutils import nodes

DESCRIPTION = re.compile(r"<plot: (.+)>", re.DOTALL)


def own_description(image):
    """An output holds each form of its value side by side, plain text among them."""
    for form in image.parent.parent.children:
        if form.get("mime_type") == "text/plain":
            found = DESCRIPTION.fullmatch(form.astext())
            return found[1] if found else ""
    return ""


def describe(app, doctree):
    for cell in doctree.findall(nodes.container):
        if cell.get("nb_element") != "cell_code_output":
            continue
        images = [i for i in cell.findall(nodes.image) if "mime_type" in i.parent]
        for place, image in enumerate(images):
            given, own = image.get("alt", "").strip(), own_description(image)
            if len(lines := given.splitlines()) == len(images):
                image["alt"] = lines[place]
            elif len(images) == 1:
                image["alt"] = given or own
            else:  # one text for them all must not make them sound alike
                image["alt"] = f"{given} {own}".strip()


def setup(app):
    app.connect("doctree-read", describe)
    return {"parallel_read_safe": True}
