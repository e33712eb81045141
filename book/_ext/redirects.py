"""Leave a page at each former address of a chapter, which leads to the present one."""

import html
from pathlib import Path

MOVED = {
    "02-blocking": "03-blocking",
    "03-reorder": "04-reorder",
    "04-concat": "05-concat",
    "05-shuffle": "06-shuffle",
    "06-broadcast": "07-broadcast",
    "07-fusion": "08-fusion",
    "08-number-formats": "09-number-formats",
    "09-quantization": "10-quantization",
    "10-matmul": "11-matmul",
    "11-brgemm": "12-brgemm",
    "12-exact-tests": "13-exact-tests",
    "13-convolution": "14-convolution",
    "14-gpu": "17-gpu",
    "15-see": "18-see",
    "16-speak": "19-speak",
}

# Only a script can keep the anchor. A relative address works from a folder too.
PAGE = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<title>{title}</title>
<meta name="robots" content="noindex">
<script>location.replace("{address}" + location.search + location.hash)</script>
<noscript><meta http-equiv="refresh" content="0; url={address}"></noscript>
<p>This chapter has moved: <a href="{address}">{title}</a>.</p>
</html>
"""


def write_redirects(app, error):
    if error or app.builder.format != "html":
        return
    for old, new in MOVED.items():
        if title := app.env.titles.get(new):  # a build may be of a few pages only
            text = PAGE.format(title=html.escape(title.astext()), address=f"{new}.html")
            Path(app.outdir, f"{old}.html").write_text(text, encoding="utf-8")


def setup(app):
    app.connect("build-finished", write_redirects)
    return {"parallel_read_safe": True}
