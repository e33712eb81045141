"""Open a book's pages from their folder, on a phone with no network, and find fault."""

import base64
import mimetypes
import os
import re
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

HERE = Path(__file__).parent
BOOK = Path(os.environ.get("TILEBOOK_HTML") or HERE.parents[1] / "book/_build/html")
PHONE = {"width": 360, "height": 740}

ANYWHERE = {
    "traceback": r"Traceback \(most recent call last\)",
    "warning": r"\b[A-Z]\w*Warning: |\bWARNING: ",
    "machine path": r"(?<![\w./~])/(home|root|Users|tmp|work|opt|var|private)/[\w.-]+"
    r"|site-packages/|\b[A-Z]:\\Users",
    "bare object": r"<[^<>\n]* at 0x[0-9a-f]+>|<Figure size |<IPython\."
    r"|<(plot|picture): \w",
    "expanded type": r"\b_(SupportsArray|NestedSequence|SupportsDType|DTypeDict)\b",
}
# Code is left out of the prose, and `¤` stands in its place.
IN_PROSE = {
    "raw MyST": r"`|:::|\{[a-z:-]+\}¤|\{\{.*\}\}|\]\([\w#./]|(?<!\S)\*\*\w"
    r"|\|\s*:?---|^\(\S+\)=",
    "raw reST": r":[a-z]+:¤|^\.\. [a-z-]+::|^(Args|Returns|Raises|Attributes): \w",
    "raw LaTeX": r"\\[a-zA-Z]{2,}|\$\$|\$[^\s\d$]([^$\n]*[^\s$])?\$",
}


def is_redirect(file):
    return 'http-equiv="refresh"' in file.read_text(encoding="utf-8")


def _path(url):
    return Path(url2pathname(urlsplit(url).path))


@cache
def _anchors(file):
    return set(re.findall(r'\sid="([^"]*)"', file.read_text(encoding="utf-8")))


def _as_data(file):
    """A canvas may not read the pixels of a file, but may read those of a data URL."""
    kind = mimetypes.guess_type(file)[0]
    return f"data:{kind};base64,{base64.b64encode(file.read_bytes()).decode()}"


class Reader:
    """One tab. `noticed` holds what went wrong in it since the last `open`."""

    def __init__(self, browser, root):
        self.root = root.resolve()
        self.noticed = []
        context = browser.new_context(viewport=PHONE, reduced_motion="reduce")
        context.route(re.compile("^(?!file:)"), lambda route: route.abort())
        context.set_offline(True)  # for WebSockets, which no route sees
        context.add_init_script(path=HERE / "measure.js")
        self.tab = context.new_page()
        self.tab.on("request", self._on_request)
        self.tab.on("console", self._on_console)
        self.tab.on("pageerror", lambda error: self.noticed.append(f"console: {error}"))

    def _is_inside(self, url):
        return url.startswith("file:") and _path(url).is_relative_to(self.root)

    def _on_request(self, request):
        url = request.url
        if not (url.startswith(("data:", "blob:")) or self._is_inside(url)):
            self.noticed.append(f"request outside the book: {url}")

    def _on_console(self, message):
        if message.type in ("error", "warning"):
            self.noticed.append(f"console: {message.text} {message.location['url']}")

    def open(self, name):
        self.noticed.clear()
        self.tab.goto((self.root / name).as_uri())

    def faults(self, name):
        """Each starts with its kind and a colon."""
        self.open(name)
        self.tab.evaluate("measure.unfold()")
        found = [
            *self.broken_links(self.tab.evaluate("measure.links()")),
            *self._text(),
        ]
        for check in "sphinxErrors", "overflows", "pictures":
            found += self.tab.evaluate(f"measure.{check}()")
        found += self._contrast()
        return list(dict.fromkeys(self.noticed + found))

    def broken_links(self, urls):
        for url in urls:
            file, anchor = _path(url), unquote(urlsplit(url).fragment)
            if not (self._is_inside(url) and file.is_file()):
                yield f"broken link: {url}"
            elif anchor and file.suffix == ".html" and anchor not in _anchors(file):
                yield f"broken anchor: {url}"

    def _text(self):
        texts = self.tab.evaluate("measure.texts()")
        for patterns, text in zip((ANYWHERE, IN_PROSE), texts, strict=True):
            for kind, pattern in patterns.items():
                for hit in re.finditer(pattern, text, re.MULTILINE):
                    yield f"{kind}: {text[max(0, hit.start() - 40) : hit.end() + 40]!r}"

    def _contrast(self):
        urls = self.tab.evaluate("measure.pictureFiles()")
        sources = {url: _as_data(_path(url)) for url in urls}
        self.tab.evaluate("sources => measure.load(sources)", sources)
        for theme in "light", "dark":
            self.tab.evaluate("t => document.documentElement.dataset.theme = t", theme)
            for fault in self.tab.evaluate("measure.contrasts()"):
                yield f"faint in {theme}: {fault}"
