"""A log as plain data, which `tilebook log` prints as a report or as JSON."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from tilebook.formats.onednn_log.advice import advise
from tilebook.formats.onednn_log.operands import Operand, operands
from tilebook.formats.onednn_log.reader import Log
from tilebook.formats.onednn_log.reorders import (
    ACTIVATIONS,
    UNKNOWN,
    WEIGHTS,
    Uses,
    change,
)
from tilebook.formats.onednn_log.tally import Case, Cost, is_fallback
from tilebook.formats.onednn_log.words import attribute_words, mask_words, tag_words

FORMAT_VERSION = 1  # new keys may come; a key that goes or changes raises this

Row = dict[str, Any]


class _Entry(NamedTuple):
    case: Case
    cost: Cost
    operands: list[Operand]
    role: str = UNKNOWN


def summarize(log: Log) -> dict[str, Any]:
    entries = _entries(log)
    total = sum(entry.cost.ms for entry in entries)
    reorders = [entry for entry in entries if entry.case.primitive == "reorder"]
    threads = log.facts.get("threads")
    summary = {
        "format_version": FORMAT_VERSION,
        "library": {
            **{fact: log.facts.get(fact) for fact in ("version", "isa", "runtime")},
            "threads": int(threads) if threads else None,
        },
        "lines": {
            "total": log.lines,
            "other_output": log.foreign,
            "unreadable": log.unreadable.total(),
        },
        "total": _sum(entries, total),
        "primitives": _rows(
            (({"primitive": e.case.primitive}, e.cost) for e in entries), total
        ),
        "shapes": _rows(
            ((_shape(e), e.cost) for e in entries if e.case.problem), total
        ),
        "without_shape": _cost(log.cases.grouped, total),
        "reorders": {
            **_sum(reorders, total),
            **{
                role: _sum((e for e in reorders if e.role == role), total)
                for role in (ACTIVATIONS, WEIGHTS, UNKNOWN)
            },
            "pairs": _rows(((_pair(e), e.cost) for e in reorders), total),
        },
        "with_weights": _sum(
            (e for e in entries if any(o.is_weights for o in e.operands)), total
        ),
        "fallbacks": _fallbacks(log, entries, total),
        "padding": _rows(
            ((row, e.cost) for e in entries if (row := _padding(e))), total
        ),
        "creation": {
            "created": {"calls": log.created.calls, "ms": log.created.ms},
            "cache_hits": {"calls": log.cache_hits.calls, "ms": log.cache_hits.ms},
        },
        "partitions": _rows(
            (({"kind": kind}, cost) for kind, cost in log.partitions.items()),
            sum(cost.ms for cost in log.partitions.values()),
        ),
        **_words(entries),
        "messages": [{"text": t, "count": n} for t, n in log.messages.most_common()],
        "unreadable": {
            "reasons": dict(log.unreadable.most_common()),
            "examples": [
                {"line": line, "reason": reason, "text": text}
                for line, reason, text in log.examples
            ],
        },
    }
    return summary | {"advice": advise(summary)}


def _entries(log: Log) -> list[_Entry]:
    """The cases, dearest first, with what each reorder moves."""
    entries = [_Entry(case, cost, operands(case)) for case, cost in log.cases]
    entries.sort(key=lambda entry: -entry.cost.ms)
    uses = Uses(o for e in entries if e.case.primitive != "reorder" for o in e.operands)
    for i, entry in enumerate(entries):
        if entry.case.primitive == "reorder" and len(entry.operands) == 2:
            role, axes = uses.role(*entry.operands)
            named = [operand._replace(axes=axes) for operand in entry.operands]
            entries[i] = entry._replace(operands=named, role=role)
    return entries


def _cost(cost: Cost, total: float) -> Row:
    return {"calls": cost.calls, "ms": cost.ms, "share": total and cost.ms / total}


def _sum(entries: Iterable[_Entry], total: float) -> Row:
    cost = Cost()
    for entry in entries:
        cost.add(entry.cost.calls, entry.cost.ms)
    return _cost(cost, total)


def _rows(costs: Iterable[tuple[Row, Cost]], total: float) -> list[Row]:
    """Equal rows joined into one, with their costs added, dearest first."""
    sums: defaultdict[tuple[tuple[str, Any], ...], Cost] = defaultdict(Cost)
    for row, cost in costs:
        sums[tuple(row.items())].add(cost.calls, cost.ms)
    rows = [dict(row) | _cost(cost, total) for row, cost in sums.items()]
    return sorted(rows, key=lambda row: -row["ms"])


def _shape(entry: _Entry) -> Row:
    case = entry.case
    return {
        "primitive": case.primitive,
        "direction": None if case.direction == "undef" else case.direction,
        "implementation": case.implementation,
        "problem": case.problem,
    }


def _pair(entry: _Entry) -> Row:
    if len(entry.operands) != 2:
        return dict.fromkeys(("src", "dst", "change")) | {"moves": UNKNOWN}
    src, dst = (f"{o.dtype} {o.tag}" + " strided" * o.strided for o in entry.operands)
    purpose = change(entry.case.engine, *entry.operands)
    return {"src": src, "dst": dst, "change": purpose, "moves": entry.role}


def _fallbacks(log: Log, entries: list[_Entry], total: float) -> Row:
    def describe(entry: _Entry) -> Row:
        tensors = (f"{o.name} {o.dtype} {o.tag}" for o in entry.operands)
        return _shape(entry) | {"tensors": ", ".join(dict.fromkeys(tensors))}

    slow = [e for e in entries if is_fallback(e.case.primitive, e.case.implementation)]
    rows = _rows(((describe(entry), entry.cost) for entry in slow), total)
    for row in rows:
        reasons = log.declined.get((row["primitive"], row["problem"]), {})
        row["declined"] = [
            {"implementation": name, "reason": why} for why, name in reasons.items()
        ]
    return _sum(slow, total) | {"cases": rows}


def _padding(entry: _Entry) -> Row | None:
    """The operand with the most padding, so that a call's time is counted once."""
    worst, most = None, 0
    for operand in entry.operands:
        shape = operand.shape
        if not shape or operand.tag.islower() or not (padded := operand.padded_shape):
            continue
        if (zeros := math.prod(padded) - math.prod(shape)) > most:
            most = zeros
            worst = {
                "primitive": entry.case.primitive,
                "tensor": operand.name,
                "tag": operand.tag,
                "shape": shape,
                "padded_shape": padded,
                "waste": zeros / math.prod(padded),
            }
    return worst


def _words(entries: list[_Entry]) -> Row:
    """What each tag and attribute means, those of the dearest calls first."""
    tags: dict[str, dict[str, None]] = {}
    attributes: dict[str, str] = {}
    for entry in entries:
        for operand in entry.operands:
            tags.setdefault(operand.tag, {})[operand.axes] = None
        _, found, mask = entry.case.descriptors.partition("_mask")
        if found and (mask := mask.partition(" ")[0]):
            attributes[f"bias mask{mask}"] = f"one bias {mask_words(mask)}"
        attributes |= attribute_words(entry.case.attributes)
    layouts = [
        {"tag": tag, "meaning": meaning}
        for tag, named in tags.items()
        for axes in named
        # Activations' names say all that the axes' numbers would.
        if axes or not any(other.startswith("nc") for other in named)
        if (meaning := tag_words(tag, axes))
    ]
    listed = [{"attribute": a, "meaning": text} for a, text in attributes.items()]
    return {"layouts": layouts, "attributes": listed}
