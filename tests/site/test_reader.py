"""Each check can fail: a small page with one fault gets that complaint and no other."""

import pytest
from PIL import Image, ImageDraw

from tests.site.reader import Reader

PAGE = """<!doctype html><meta charset="utf-8"><style>
body {{ background: white; color: black }}
[data-theme=dark] body {{ background: #121212; color: white }}
</style><main><h1 id="top">Title</h1>{}</main>"""
WIDE = "x" * 200


def drawing(marks, label="Two cells", width=200):
    return (
        f'<svg role="img" aria-label="{label}" viewBox="0 0 200 40" width="{width}" '
        f'fill="currentColor" font-size="11">{marks}</svg>'
    )


def word(attributes="", x=10):
    return f'<text x="{x}" y="20" {attributes}>word</text>'


def picture(name, attributes='alt="Speed by size"'):
    return f'<img src="{name}.png" {attributes}>'


SOUND = f"""<a href="#top">up</a> <a href="other.html#there">on</a>
<a href="https://example.org/">away</a> It costs $5 or $6.
<pre style="overflow:auto">{WIDE} `x` \\frac</pre>{drawing(word())}{picture("card")}"""
BROKEN = [
    ("console", "<script>console.error('no')</script>"),
    ("console", "<script>undefined.x</script>"),
    ("console", '<link rel="stylesheet" href="gone.css">'),
    (
        "console, request outside the book",
        '<script src="http://cdn.invalid/x.js"></script>',
    ),
    ("request outside the book", '<script src="../outside.js"></script>'),
    ("broken link", '<a href="gone.html">x</a>'),
    ("broken link", '<a href="../outside.js">x</a>'),
    ("broken anchor", '<a href="#gone">x</a>'),
    ("broken anchor", '<a href="other.html#top">x</a>'),
    ("console, missing picture", picture("gone")),
    ("stray output", '<div class="output stderr">careful</div>'),
    ("stray output", '<span class="problematic">*</span>'),
    ("traceback", "<pre>Traceback (most recent call last):</pre>"),
    ("warning", "<details><pre>RuntimeWarning: overflow</pre></details>"),
    ("machine path", "<pre>saved /home/me/x.py</pre>"),
    ("bare object", "<pre>&lt;Line2D at 0x7f00&gt;</pre>"),
    ("expanded type", "<p>_SupportsArray[Any]</p>"),
    ("raw MyST", "<p>see {doc}<code>x</code></p>"),
    ("raw MyST", "<p>:::{note}</p>"),
    ("raw MyST", "<p>a [link](x.md)</p>"),
    ("raw reST", "<p>see :func:<code>x</code></p>"),
    ("raw LaTeX", "<p>\\frac{1}{2}</p>"),
    ("raw LaTeX", "<p>let $x_i$ be</p>"),
    ("overflow", f"<p>{WIDE}</p>"),
    ("overflow", f"<details><table><tr><td>{WIDE}</table></details>"),
    ("overflow", f'<pre style="overflow:hidden">{WIDE}</pre>'),
    ("overflow", f'<div style="overflow:auto"><h1>Page</h1><p>{WIDE}</p></div>'),
    ("no alt text", picture("card", "")),
    ("no alt text", picture("card", 'alt="_images/card.png"')),
    ("no alt text", picture("card", 'alt="1d43ddfbb931e71be507"')),
    ("no alt text", picture("card", 'alt="Figure 2"')),
    ("no alt text", drawing(word(), label="")),
    ("too small", picture("card", 'alt="Speed by size" width="100"')),
    ("too small", drawing(word(), width=100)),
    ("cut off", drawing(word(x=190))),
    ("faint in dark", drawing(word('fill="black"'))),
    ("faint in light", drawing(word('fill="#ddd"'))),
    ("faint in dark", drawing('<rect width="99" height="40" fill="#fe9"/>' + word())),
    ("faint in dark, faint in light", drawing(word('opacity=".3"'))),
    ("faint in dark", picture("clear")),
    ("faint in dark, faint in light", picture("pale")),
    (
        "faint in dark, faint in light",
        picture("card", 'alt="Speed" style="filter:brightness(.2)"'),
    ),
]


@pytest.fixture(scope="module")
def faults_of(browser, tmp_path_factory):
    root = tmp_path_factory.mktemp("site") / "book"
    root.mkdir()
    (root.parent / "outside.js").touch()
    (root / "other.html").write_text('<p id="there">')
    looks = {
        "card": ("white", "black"),
        "pale": ("white", "#ccc"),
        "clear": (0, "black"),
    }
    for name, (ground, ink) in looks.items():
        image = Image.new("RGBA", (200, 100), ground)
        ImageDraw.Draw(image).line([(0, 70), (200, 20)], "orange", width=4)
        ImageDraw.Draw(image).text((10, 75), "bytes read", ink, font_size=20)
        image.save(root / f"{name}.png")
    reader = Reader(browser, root)

    def faults_of(body):
        (root / "page.html").write_text(PAGE.format(body), encoding="utf-8")
        return reader.faults("page.html")

    return faults_of


def test_a_sound_page_passes(faults_of):
    assert faults_of(SOUND) == []


@pytest.mark.parametrize(("kinds", "body"), BROKEN, ids=[kinds for kinds, _ in BROKEN])
def test_a_fault_is_found(faults_of, kinds, body):
    found = {fault.partition(":")[0] for fault in faults_of(body)}
    assert ", ".join(sorted(found)) == kinds
