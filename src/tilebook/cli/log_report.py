"""The text of ``tilebook log``, made from the data that ``--json`` prints."""

import re
import textwrap
from collections.abc import Callable, Iterator
from typing import Any

from tilebook.formats.onednn_log.advice import WORTH_SAYING
from tilebook.formats.onednn_log.reorders import ACTIVATIONS, UNKNOWN, WEIGHTS
from tilebook.verbose.tensors import by

_WIDTH = 78
_BAR = 32
_MAX_CELL = 160
_VISIBLE = 0.0005  # a smaller share rounds to 0.0%

Row = dict[str, Any]


def report(summary: Row, top: int) -> str:
    """The headline and the advice, then the tables, each cut to `top` rows."""

    def table(rows: list[Row], *columns: tuple[str, Callable[[Row], str]]) -> list[str]:
        return _table(_dearest(rows, top), dict(columns)) + _more(rows, top)

    def slow(key: str) -> list[str]:
        rows = summary[key]["cases"]
        return _slow_kernels(_dearest(rows, top)) + _more(rows, top)

    def glossary(rows: list[Row], key: str) -> list[str]:
        return _glossary(rows[:top], key) + _more(rows, top)

    primitive = "primitive", _primitive
    calls = summary["distinct_calls"]
    sections = {
        "What to try": _advice(summary),
        "What this log cannot show": _bullets(summary["blind_spots"]),
        "Time by primitive": table(summary["primitives"], primitive),
        "Reorders": table(
            summary["reorders"]["pairs"],
            ("from", lambda row: row["src"] or "?"),
            ("to", lambda row: row["dst"] or "?"),
            ("moves", lambda row: row["moves"]),
        ),
        "Time by call, each with the command that times it in tilebook": [
            *_calls(_dearest(calls, top)),
            *_more(calls, top),
            *_without_shape(summary["without_shape"]),
        ],
        "Fallbacks to reference code": slow("fallbacks"),
        "Slow general kernels": slow("general_kernels"),
        "Padding, in the tensor of each call that has the most": table(
            summary["padding"],
            ("zeros", lambda row: f"{row['waste']:.0%}"),
            ("tensor", lambda row: f"{row['primitive']} {row['tensor']} {row['tag']}"),
            ("shape", lambda r: f"{by(r['shape'])} as {by(r['padded_shape'])}"),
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
    parts = _unread_calls(summary), _facts(summary), _headline(summary)
    text = "\n\n".join(filter(None, map("\n".join, parts)))
    for heading, lines in sections.items():
        if lines:
            text += f"\n\n{heading}\n" + textwrap.indent("\n".join(lines), "  ")
    # A log may hold anything, and a terminal obeys escape codes.
    return re.sub(r"[^ -~\n]", "?", text)


def _unread_calls(summary: Row) -> list[str]:
    unread = summary["unread_calls"]
    if not unread["calls"]:
        return []
    logged = unread["calls"] + summary["total"]["calls"]
    verdict = (
        "Every figure below leaves them out, so no advice is given."
        if unread["advice_withheld"]
        else "They are too few to change the advice, unless one was unusually slow."
    )
    return [
        f"{unread['calls']:,} OF {logged:,} LOGGED CALLS COULD NOT BE READ",
        *(f"  {count:,} x {reason}" for reason, count in unread["reasons"].items()),
        verdict,
    ]


def _facts(summary: Row) -> Iterator[str]:
    library, lines, total = summary["library"], summary["lines"], summary["total"]
    names = {"oneDNN": library["version"], "tilebook": library["tilebook"]}
    versions = " and ".join(f"{name} {v}" for name, v in names.items() if v)
    threads = library["threads"] and _count(library["threads"], "thread")
    facts = versions or "oneDNN of unknown version", library["isa"], threads
    yield ", ".join(filter(None, facts))
    yield (
        f"{_count(total['calls'], 'call')} in {total['ms']:,.3f} ms. "
        f"{_count(lines['total'], 'line')}: {lines['other_output']:,} of other output, "
        f"{lines['unreadable']:,} unreadable."
    )
    if (first := summary["first_calls"])["extra_ms"] > _VISIBLE * total["ms"]:
        yield from _wrap(
            f"{_count(first['calls'], 'first call')} took {first['extra_ms']:,.3f} ms "
            "more than later calls of the same kind. That is set apart: the figures "
            f"below are of the other {total['warm_ms']:,.3f} ms.",
            "",
        )
    if creation := [cost for cost in summary["creation"].values() if cost["calls"]]:
        ms = sum(cost["ms"] for cost in creation)
        yield f"Creating primitives took another {ms:,.3f} ms."


def _headline(summary: Row) -> Iterator[str]:
    """The dearest primitive, and how the time divides."""
    if not summary["total"]["warm_ms"] or summary["unread_calls"]["advice_withheld"]:
        return
    (dearest,) = _dearest(summary["primitives"], 1)
    yield (
        f"{dearest['primitive'].upper()} TAKES {dearest['warm_share']:.0%} "
        "OF THE LOGGED TIME"
    )
    reorders = summary["reorders"]
    slow = {
        key: [row for row in summary[key]["cases"] if row["primitive"] != "reorder"]
        for key in ("fallbacks", "general_kernels")
    }
    bars = {
        "tuned kernels": [summary["tuned_kernels"]],
        "slow general kernels": slow["general_kernels"],
        "reference code": slow["fallbacks"],
        "reorders of activations": [reorders[ACTIVATIONS]],
        "reorders of weights": [reorders[WEIGHTS]],
        "other reorders": [reorders[UNKNOWN]],
    }
    for label, rows in bars.items():
        if any(row["calls"] for row in rows):
            share = sum(row["warm_share"] for row in rows)
            yield f"  {label:23} {share:6.1%}  {'#' * round(_BAR * share)}".rstrip()


def _advice(summary: Row) -> list[str]:
    if summary["unread_calls"]["advice_withheld"]:
        return []
    lines = _bullets([piece["text"] for piece in summary["advice"]])
    if not lines:
        return [f"No waste that a log can show reaches {WORTH_SAYING:.0%} of the time."]
    if summary["total"]["calls"]:
        lines.append(
            "A change can also lose. Time the whole program, with the log off."
        )
    return lines


def _bullets(texts: list[str]) -> list[str]:
    return [line for text in texts for line in _wrap(text, "- ")]


def _dearest(rows: list[Row], top: int) -> list[Row]:
    return sorted(rows, key=lambda row: -row["warm_ms"])[:top]


def _table(rows: list[Row], columns: dict[str, Callable[[Row], str]]) -> list[str]:
    if not rows:
        return []
    cells = [["share", "ms", "calls", *columns]]
    for row in rows:
        numbers = (
            f"{row['warm_share']:.1%}",
            f"{row['warm_ms']:,.3f}",
            f"{row['calls']:,}",
        )
        cells.append([*numbers, *(_cut(cell(row)) for cell in columns.values())])
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            cell.rjust(widths[i]) if i < 3 else cell.ljust(widths[i])
            for i, cell in enumerate(line)
        ).rstrip()
        for line in cells
    ]


def _with_notes(rows: list[Row], notes: Callable[[Row], list[str]]) -> list[str]:
    """A table of calls, with some lines under each."""
    columns: dict[str, Callable[[Row], str]] = {
        "primitive": _primitive,
        "kernel": lambda row: row["implementation"],
        "problem": lambda row: row["problem"],
    }
    table = _table(rows, columns)
    lines = table[:1]
    for row, line in zip(rows, table[1:], strict=True):
        lines += [line, *(" " * 8 + note for note in notes(row))]
    return lines


def _calls(rows: list[Row]) -> list[str]:
    # A command is neither cut nor wrapped, so that it can be pasted.
    return _with_notes(
        rows, lambda row: [row["command"] or _cut(f"no command ({row['why_not']})")]
    )


def _slow_kernels(rows: list[Row]) -> list[str]:
    def notes(row: Row) -> list[str]:
        reasons = [
            f"{d['implementation']} declined: {d['reason']}" for d in row["declined"]
        ]
        return [_cut(note) for note in (row["tensors"], *reasons) if note]

    return _with_notes(rows, notes)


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
        f"ones ({cost['warm_share']:.1%} of the time) are missing from this table and "
        "from that of padding. The totals include them."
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
