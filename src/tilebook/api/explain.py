"""Lay out a kernel's account of itself, for `Plan.explain`."""

import textwrap
from math import prod

from tilebook.backends import Account, Facts
from tilebook.core.text import Text
from tilebook.dispatch import Choice
from tilebook.problems import Problem

_WIDTH = 76


def account_of(choice: Choice, problem: Problem) -> Account:
    if not prod(problem.dst.layout.shape):
        return _without_kernel("The result has no elements, so nothing runs.")
    if explainer := getattr(choice.kernel, "explainer", None):
        found: Account = explainer(problem)
        return found
    if choice.impl.startswith("reference:"):
        return _without_kernel(
            "The reference compiles no kernel. It unpacks each operand into a plain "
            "array, applies the NumPy of tilebook_reference, and packs the result."
        )
    return _without_kernel("This kernel gives no account of itself.")


def _without_kernel(reason: str) -> Account:
    return Account({"method": reason}, lambda: textwrap.fill(reason, _WIDTH))


def laid_out(title: str, facts: Facts) -> Text:
    """
    >>> laid_out("A title", {"tile": "Small.", "threads": "Two:\\n  one\\n  another"})
    A title
    tile     Small.
    threads  Two:
               one
               another
    """
    margin, lines = 2 + max(map(len, facts)), [title]
    for topic, text in facts.items():
        label = topic
        for part in text.splitlines():
            is_table = part.startswith(" ")
            for line in [part] if is_table else textwrap.wrap(part, _WIDTH - margin):
                lines.append(label.ljust(margin) + line)
                label = ""
    return Text("\n".join(lines))
