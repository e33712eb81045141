"""Tables that a cell computes."""

from collections.abc import Iterable, Sequence

from IPython.display import Markdown


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> Markdown:
    """Each entry is Markdown. To join the table to other text, take its `.data`."""
    lines = [header, ["---"] * len(header), *rows]
    cells = ([str(entry).replace("|", r"\|") for entry in line] for line in lines)
    return Markdown("\n".join(f"| {' | '.join(line)} |" for line in cells))
