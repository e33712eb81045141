"""An explorer as HTML that needs nothing else: settings, style and scripts."""

import html
import json
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from tilebook.svg.canvas import _HUES


@dataclass(frozen=True, repr=False)
class Explorer:
    """Shows itself in a notebook. Where scripts do not run, it shows `summary`."""

    name: str
    scripts: tuple[str, ...]  # the last one defines draw(settings)
    settings: dict[str, Any]
    summary: str

    def __repr__(self) -> str:
        return f"{self.summary}\n(The {self.name} explorer's controls need a browser.)"

    def _repr_html_(self) -> str:
        settings = self.settings | {"hues": _HUES, "style": _read("style.css")}
        code = "\n".join(map(_read, ("page.js", *self.scripts)))
        return (
            f'<div class="tilebook-explorer" data-explorer="{self.name}" '
            f'data-settings="{html.escape(json.dumps(settings))}">'
            f"<pre>{html.escape(self.summary)}</pre>"
            "<p>The controls need JavaScript. In a notebook, run this cell again.</p>"
            f'</div><script>(() => {{\n"use strict";\n{code}\n'
            f'mount("{self.name}", draw);\n}})();</script>'
        )


def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")
