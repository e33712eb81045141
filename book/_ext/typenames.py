"""Show `ArrayLike` and `DTypeLike` by name, not as the unions that they stand for."""

import numpy.typing
from sphinx.util.typing import stringify_annotation

UNIONS = {
    stringify_annotation(getattr(numpy.typing, name), "smart"): name
    for name in ("ArrayLike", "DTypeLike")
}


def shorten(app, what, name, *rest):
    """Autodoc has just noted the annotations, to put them in the list of parameters."""
    noted = app.env.temp_data.get("annotations", {}).get(name, {})
    for parameter in noted:
        for union, alias in UNIONS.items():
            noted[parameter] = noted[parameter].replace(union, alias)


def setup(app):
    app.setup_extension("sphinx.ext.autodoc")
    app.connect("autodoc-process-signature", shorten, priority=600)
    return {"parallel_read_safe": True}
