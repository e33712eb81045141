"""A book that needs no network: MathML instead of MathJax, and no script from a CDN."""

import shutil
from pathlib import Path

import matplotlib
from docutils import nodes
from fontTools.ttLib import TTFont
from math_core import LatexError, LatexToMathML
from sphinx.util import logging
from sphinx.util.math import get_node_equation_number

CONVERTER = LatexToMathML(annotation=True)
# In ems. DejaVu Serif leaves these at 0, which puts a subscript on the baseline.
MATH_DISTANCES = {
    "SubscriptShiftDown": 0.28,
    "SubscriptBaselineDropMin": 0.14,
    "SuperscriptShiftUp": 0.38,
    "SuperscriptShiftUpCramped": 0.31,
    "SuperscriptBaselineDropMax": 0.28,
    "UpperLimitGapMin": 0.1,
    "LowerLimitGapMin": 0.1,
    "LowerLimitBaselineDropMin": 0.6,
    "FractionNumeratorShiftUp": 0.4,
    "FractionNumeratorDisplayStyleShiftUp": 0.68,
    "FractionDenominatorShiftDown": 0.3,
    "FractionDenominatorDisplayStyleShiftDown": 0.68,
}


def mathml(node, display):
    try:
        return CONVERTER.convert_with_local_state(node.astext(), displaystyle=display)
    except LatexError as error:
        logging.getLogger(__name__).warning("bad formula: %s", error, location=node)
        return ""


def visit_inline(writer, node):
    writer.body.append(mathml(node, display=False))
    raise nodes.SkipNode


def visit_block(writer, node):
    writer.body.append(writer.starttag(node, "div", CLASS="math"))
    writer.body.append(mathml(node, display=True))
    if node.get("number"):
        number = get_node_equation_number(writer, node)
        writer.body.append(f'<span class="eqno">({number})</span>')
    writer.body.append("</div>")
    raise nodes.SkipNode


def drop_thebe(app, page, template, context, doctree):
    """Jupyter Book always loads sphinx-thebe, whose script names a CDN."""
    context["script_files"][:] = [
        script
        for script in context["script_files"]
        if "thebe" not in f"{script.filename}{script.attributes.get('body')}".lower()
    ]


def copy_math_font(app, error):
    """Browsers stretch brackets and sums only with a font that has a MATH table."""
    if error is None and app.builder.format == "html":
        fonts = Path(matplotlib.get_data_path(), "fonts", "ttf")
        static = Path(app.outdir, "_static")
        shutil.copy(fonts / "LICENSE_DEJAVU", static)
        with TTFont(fonts / "DejaVuSerif.ttf") as font:
            constants = font["MATH"].table.MathConstants
            for name, ems in MATH_DISTANCES.items():
                getattr(constants, name).Value = round(ems * font["head"].unitsPerEm)
            font.save(static / "BookMath.ttf")


def setup(app):
    app.add_html_math_renderer("mathml", (visit_inline, None), (visit_block, None))
    app.connect("html-page-context", drop_thebe, priority=900)
    app.connect("build-finished", copy_math_font)
    return {"parallel_read_safe": True}
