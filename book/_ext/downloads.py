"""Offers each page with code as a notebook, and encrypts the kernels that run them."""

from functools import partial
from pathlib import Path

import zmq
from myst_nb.core.execute import cache
from traitlets.config import Config

from tilebook._notebooks.book import Book
from tilebook._notebooks.ipynb import without_solutions


def read_book(app):
    app.notebooks_book = Book(Path(app.srcdir))


def offer_notebook(app, page, template, context, doctree):
    """The theme's download menu lists `ipynb_source`."""
    if app.notebooks_book.has_code(page):
        target = Path(app.outdir, "_sources", f"{page}.ipynb")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(without_solutions(app.notebooks_book.notebook(page)))
        context["ipynb_source"] = f"{page}.ipynb"


def encrypt_kernels():
    """ipykernel warns of plain TCP, and MyST-NB has no setting that reaches it."""
    if zmq.has("curve"):
        config = Config({"KernelManager": {"transport_encryption": "auto"}})
        cache.single_nb_execution = partial(cache.single_nb_execution, config=config)


def setup(app):
    encrypt_kernels()
    app.connect("builder-inited", read_book)
    app.connect("html-page-context", offer_notebook, priority=400)  # before the theme
    return {"parallel_read_safe": True}
