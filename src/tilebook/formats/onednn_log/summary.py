"""A log as plain data, which `tilebook log` prints as a report or as JSON."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from tilebook.formats.onednn_log.advice import advise, rests_on_enough
from tilebook.formats.onednn_log.blind_spots import blind_spots
from tilebook.formats.onednn_log.calls import Call, distinct_calls
from tilebook.formats.onednn_log.commands import Repeat, repeat
from tilebook.formats.onednn_log.kernels import GENERAL, REFERENCE, TUNED
from tilebook.formats.onednn_log.reader import Log
from tilebook.formats.onednn_log.reorders import ACTIVATIONS, UNKNOWN, WEIGHTS
from tilebook.formats.onednn_log.tally import Cost, added
from tilebook.formats.onednn_log.words import attribute_words, mask_words, tag_words

FORMAT_VERSION = 1  # new keys may come; a key that goes or changes raises this
MAX_COMMANDS = 256  # each is tried on benchdnn's parser, which takes a while

Row = dict[str, Any]


def summarize(log: Log) -> dict[str, Any]:
    calls = distinct_calls(log)
    total = added(call.cost for call in calls)
    reorders = [call for call in calls if call.case.primitive == "reorder"]
    others = [call for call in calls if call.case.primitive != "reorder"]
    slow_starts = [call.cost.startup_ms for call in calls if call.cost.startup_ms]
    return {
        "format_version": FORMAT_VERSION,
        "library": _library(log),
        "lines": {
            "total": log.lines,
            "other_output": log.foreign,
            "unreadable": log.unreadable.total(),
        },
        "unread_calls": {
            "calls": log.unread_calls.total(),
            "reasons": dict(log.unread_calls.most_common()),
            "advice_withheld": not rests_on_enough(log, calls),
        },
        "total": _cost(total, total),
        "first_calls": {"calls": len(slow_starts), "extra_ms": sum(slow_starts)},
        "elapsed_ms": log.ended - log.began if log.ended >= log.began else None,
        "primitives": _rows(
            (({"primitive": c.case.primitive}, c.cost) for c in calls), total
        ),
        "shapes": _rows(((_shape(c), c.cost) for c in calls if c.case.problem), total),
        "without_shape": _cost(log.cases.grouped, total),
        "distinct_calls": _distinct(calls, total),
        "reorders": {
            **_sum(reorders, total),
            **{
                role: _sum((call for call in reorders if call.moves == role), total)
                for role in (ACTIVATIONS, WEIGHTS, UNKNOWN)
            },
            "pairs": _rows(((_pair(call), call.cost) for call in reorders), total),
        },
        "with_weights": _sum((call for call in calls if call.uses_weights), total),
        "fallbacks": _slow(log, [c for c in calls if c.grade == REFERENCE], total),
        "general_kernels": _slow(log, [c for c in calls if c.grade == GENERAL], total),
        "tuned_kernels": _sum((c for c in others if c.grade == TUNED), total),
        "padding": _rows(
            ((row, call.cost) for call in calls if (row := _padding(call))), total
        ),
        "creation": {
            "created": {"calls": log.created.calls, "ms": log.created.ms},
            "cache_hits": {"calls": log.cache_hits.calls, "ms": log.cache_hits.ms},
        },
        "partitions": _rows(
            (({"kind": kind}, cost) for kind, cost in log.partitions.items()),
            added(log.partitions.values()),
        ),
        **_words(calls),
        "messages": [{"text": t, "count": n} for t, n in log.messages.most_common()],
        "unreadable": {
            "reasons": dict(log.unreadable.most_common()),
            "examples": [
                {"line": example.line, "reason": example.reason, "text": example.text}
                for example in log.examples
            ],
        },
        "advice": [piece._asdict() for piece in advise(log, calls)],
        "blind_spots": list(blind_spots(log, calls)),
    }


def _library(log: Log) -> Row:
    threads = log.facts.get("threads")
    return {
        **{fact: log.facts.get(fact) for fact in ("version", "isa", "runtime")},
        "threads": int(threads) if threads else None,
        "tilebook": log.facts.get("tilebook"),
    }


def _cost(cost: Cost, total: Cost) -> Row:
    return {
        "calls": cost.calls,
        "ms": cost.ms,
        "share": total.ms and cost.ms / total.ms,
        "warm_ms": cost.warm_ms,
        "warm_share": total.warm_ms and cost.warm_ms / total.warm_ms,
    }


def _sum(calls: Iterable[Call], total: Cost) -> Row:
    return _cost(added(call.cost for call in calls), total)


def _rows(costs: Iterable[tuple[Row, Cost]], total: Cost) -> list[Row]:
    """Equal rows joined into one, with their costs added, dearest first."""
    parts: defaultdict[tuple[tuple[str, Any], ...], list[Cost]] = defaultdict(list)
    for row, cost in costs:
        parts[tuple(row.items())].append(cost)
    rows = [dict(row) | _cost(added(part), total) for row, part in parts.items()]
    return sorted(rows, key=lambda row: -row["ms"])


def _shape(call: Call) -> Row:
    case = call.case
    return {
        "primitive": case.primitive,
        "direction": None if case.direction == "undef" else case.direction,
        "implementation": case.implementation,
        "problem": case.problem,
    }


def _distinct(calls: list[Call], total: Cost) -> list[Row]:
    too_cheap = Repeat(None, f"not among the {MAX_COMMANDS} dearest calls")
    rows = []
    for rank, call in enumerate(call for call in calls if call.case.problem):
        tensors = [
            {"name": o.name, "dtype": o.dtype, "tag": o.tag, "shape": o.shape}
            | {"strides": o.strides or None, "chosen": o.chosen}
            for o in call.operands
        ]
        rows.append(
            _shape(call)
            | {"engine": call.case.engine, "tensors": tensors}
            | {"attributes": call.case.attributes, "auxiliary": call.case.auxiliary}
            | (repeat(call) if rank < MAX_COMMANDS else too_cheap)._asdict()
            | _cost(call.cost, total)
        )
    return rows


def _pair(call: Call) -> Row:
    if not call.change:
        return dict.fromkeys(("src", "dst", "change")) | {"moves": UNKNOWN}
    src, dst = (operand.storage for operand in call.operands)
    return {"src": src, "dst": dst, "change": call.change, "moves": call.moves}


def _slow(log: Log, calls: list[Call], total: Cost) -> Row:
    def describe(call: Call) -> Row:
        tensors = (f"{o.name} {o.dtype} {o.tag}" for o in call.operands)
        return _shape(call) | {"tensors": ", ".join(dict.fromkeys(tensors))}

    rows = _rows(((describe(call), call.cost) for call in calls), total)
    for row in rows:
        reasons = log.declines.reasons(row["primitive"], row["problem"])
        row["declined"] = [
            {"implementation": name, "reason": why} for why, name in reasons.items()
        ]
    return _sum(calls, total) | {"cases": rows}


def _padding(call: Call) -> Row | None:
    if not (operand := call.most_padded):
        return None
    return {
        "primitive": call.case.primitive,
        "tensor": operand.name,
        "tag": operand.tag,
        "shape": operand.shape,
        "padded_shape": operand.padded_shape,
        "waste": operand.waste,
    }


def _words(calls: list[Call]) -> Row:
    """What each tag and attribute means, those of the dearest calls first."""
    tags: dict[str, dict[str, None]] = {}
    attributes: dict[str, str] = {}
    for call in calls:
        for operand in call.operands:
            tags.setdefault(operand.tag, {})[operand.axes] = None
        _, found, mask = call.case.descriptors.partition("_mask")
        if found and (mask := mask.partition(" ")[0]):
            attributes[f"bias mask{mask}"] = f"one bias {mask_words(mask)}"
        attributes |= attribute_words(call.case.attributes)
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
