"""The pages that must become notebooks, and the marks that MyST would leave."""

import re
from pathlib import Path

BOOK = Path(__file__).parents[2] / "book"
TEXTS = {x.stem: x.read_text(encoding="utf-8") for x in sorted(BOOK.glob("*.md"))}
PAGES = [page for page, text in TEXTS.items() if "```{code-cell}" in text]


def myst_in(markdown):
    prose = re.sub(r"(?ms)^(`{3,})\w*\n.*?^\1$", "", markdown)
    marks = r"(?<!`)\{[\w:-]+\}`|```\{|^ *:::|^:[\w-]+:|^: |^\(.+\)=$|\{\{|\.md[)#]"
    return re.findall(marks, re.sub(r"https?://\S+|\$[^$]+\$", "", prose), re.MULTILINE)
