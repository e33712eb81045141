"""The text of ``tilebook log``, made from the data that ``--json`` prints."""

import re
import textwrap
from collections.abc import Callable, Iterator
from typing import Any

from tilebook.formats.onednn_log.advice import WORTH_SAYING
from tilebook.formats.onednn_log.reorders import ACTIVATIONS, UNKNOWN, WEIGHTS

_WIDTH = 78
_BAR = 32
_MAX_CELL = 160

Row = dict[str, Any]


def report(summary: Row, top: int) -> str:
    """The headline and the advice, then the tables, each cut to `top` rows."""

    def table(rows: list[Row], *columns: tuple[str, Callable[[Row], str]]) -> list[str]:
        return _table(rows[:top], dict(columns)) + _more(rows, top)

    def glossary(rows: list[Row], key: str) -> list[str]:
        return _glossary(rows[:top], key) + _more(rows, top)

    primitive = "primitive", _primitive
    kernel = "kernel", lambda row: row["implementation"]
    problem = "problem", lambda row: row["problem"]
    fallbacks = summary["fallbacks"]["cases"]
    sections = {
        "What to try": list(_advice(summary)),
        "Time by primitive": table(summary["primitives"], primitive),
        "Reorders": table(
            summary["reorders"]["pairs"],
            ("from", lambda row: row["src"] or "?"),
            ("to", lambda row: row["dst"] or "?"),
            ("moves", lambda row: row["moves"]),
        ),
        "Time by shape": table(summary["shapes"], primitive, kernel, problem)
        + _without_shape(summary["without_shape"]),
        "Fallbacks to reference code": _fallbacks(fallbacks[:top])
        + _more(fallbacks, top),
        "Padding, in the tensor of each call that has the most": table(
            summary["padding"],
            ("zeros", lambda row: f"{row['waste']:.0%}"),
            ("tensor", lambda row: f"{row['primitive']} {row['tensor']} {row['tag']}"),
            ("shape", lambda r: f"{_by(r['shape'])} as {_by(r['padded_shape'])}"),
        ),
        "Graph partitions, whose time includes their primitives'": table(
            summary["partitions"], ("kind", lambda row: row["kind"])
        ),
        "Layouts, from the slowest axis to the fastest": glossary(
            summary["layouts"], "tag"
        ),
        "Attributes": glossary(summary["attributes"], "attribute"),
        "Messages from oneDNN": [
            f"{row['count']:,} x {row['text']}" for row in summary["messages"][:top]
        ]
        + _more(summary["messages"], top),
        "Lines that could not be read": list(_unreadable(summary["unreadable"])),
    }
    text = "\n".join(_headline(summary))
    for heading, lines in sections.items():
        if lines:
            text += f"\n\n{heading}\n" + textwrap.indent("\n".join(lines), "  ")
    # A log may hold anything, and a terminal obeys escape codes.
    return re.sub(r"[^ -~\n]", "?", text)


def _headline(summary: Row) -> Iterator[str]:
    library, lines, total = summary["library"], summary["lines"], summary["total"]
    threads = library["threads"] and _count(library["threads"], "thread")
    version = f"oneDNN {library['version'] or 'of unknown version'}"
    yield ", ".join(filter(None, (version, library["isa"], threads)))
    yield (
        f"{_count(total['calls'], 'call')} in {total['ms']:,.3f} ms. "
        f"{_count(lines['total'], 'line')}: {lines['other_output']:,} of other output, "
        f"{lines['unreadable']:,} unreadable."
    )
    if creation := [cost for cost in summary["creation"].values() if cost["calls"]]:
        ms = sum(cost["ms"] for cost in creation)
        yield f"Creating primitives took another {ms:,.3f} ms."
    if not total["ms"]:
        return
    reorders = summary["reorders"]
    yield f"\nREORDERS TAKE {reorders['share']:.0%} OF THE LOGGED TIME"
    bars = {
        "reorders of activations": reorders[ACTIVATIONS],
        "reorders of weights": reorders[WEIGHTS],
        "other reorders": reorders[UNKNOWN],
        "all other primitives": {
            key: max(0, total[key] - reorders[key]) for key in ("calls", "share")
        },
    }
    for label, cost in bars.items():
        if cost["calls"]:
            bar = "#" * round(_BAR * cost["share"])
            yield f"  {label:23} {cost['share']:6.1%}  {bar}".rstrip()


def _advice(summary: Row) -> Iterator[str]:
    for piece in summary["advice"]:
        yield from _wrap(piece["text"], "- ")
    if not summary["advice"]:
        yield f"No single cause of waste reaches {WORTH_SAYING:.0%} of the logged time."


def _table(rows: list[Row], columns: dict[str, Callable[[Row], str]]) -> list[str]:
    if not rows:
        return []
    cells = [["share", "ms", "calls", *columns]]
    for row in rows:
        numbers = f"{row['share']:.1%}", f"{row['ms']:,.3f}", f"{row['calls']:,}"
        cells.append([*numbers, *(_cut(cell(row)) for cell in columns.values())])
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            cell.rjust(widths[i]) if i < 3 else cell.ljust(widths[i])
            for i, cell in enumerate(line)
        ).rstrip()
        for line in cells
    ]


def _fallbacks(rows: list[Row]) -> list[str]:
    table = _table(rows, {"primitive": _primitive, "problem": lambda r: r["problem"]})
    lines = table[:1]
    for row, line in zip(rows, table[1:], strict=True):
        notes = [f"{row['implementation']} on {row['tensors'] or 'unknown tensors'}"]
        notes += [
            f"{d['implementation']} declined: {d['reason']}" for d in row["declined"]
        ]
        lines += [line, *(" " * 8 + _cut(note) for note in notes)]
    return lines


def _glossary(rows: list[Row], key: str) -> list[str]:
    width = min(22, max((len(row[key]) for row in rows), default=0))
    lines = []
    for row in rows:
        term = row[key]
        if len(term) > width:
            lines.append(_cut(term))
            term = ""
        lines += _wrap(row["meaning"], f"{term:{width}}  ")
    return lines


def _without_shape(cost: Row) -> list[str]:
    text = (
        f"The log has too many shapes to keep. {cost['calls']:,} calls of the cheaper "
        f"ones ({cost['share']:.1%} of the time) are missing from this table and from "
        "that of padding. The totals include them."
    )
    return _wrap(text, "") if cost["calls"] else []


def _unreadable(unreadable: Row) -> Iterator[str]:
    for reason, count in unreadable["reasons"].items():
        yield f"{count:,} x {reason}"
        for example in unreadable["examples"]:
            if example["reason"] == reason:
                yield f"  line {example['line']}: {example['text']}"


def _primitive(row: Row) -> str:
    direction = row.get("direction") or ""
    return f"{row['primitive']} {direction * direction.startswith('backward')}".strip()


def _more(rows: list[Row], top: int) -> list[str]:
    return [f"and {len(rows) - top:,} more"] if len(rows) > top else []


def _wrap(text: str, first: str) -> list[str]:
    return textwrap.wrap(
        text,
        _WIDTH - 2,
        initial_indent=first,
        subsequent_indent=" " * len(first),
        break_on_hyphens=False,
        max_lines=12,
    )


def _cut(text: str) -> str:
    return text if len(text) <= _MAX_CELL else text[: _MAX_CELL - 3] + "..."


def _count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"


def _by(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))
