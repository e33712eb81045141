"""What to try, given a summary. Each piece says what in the log it follows from."""

from collections.abc import Iterator
from typing import Any

from tilebook.formats.onednn_log.reorders import ACTIVATIONS, WEIGHTS

WORTH_SAYING = 0.03  # of the logged time

_CHANNELS_FIRST = {"abcd": "channels_last", "abcde": "channels_last_3d"}

Summary = dict[str, Any]
Piece = tuple[str, float, str]  # the topic, the milliseconds at stake, and the text


def advise(summary: Summary) -> list[dict[str, Any]]:
    """The advice, with the most time at stake first."""
    total = summary["total"]
    if not total["calls"]:
        text = (
            "No primitive's execution is logged. Run with ONEDNN_VERBOSE=1, and "
            "without a filter. If you did, the program ran no oneDNN primitive."
        )
        return [{"topic": "no_calls", "ms": 0.0, "text": text}]
    rules = _reorders, _weights, _fallbacks, _padding, _creation
    pieces = [piece for rule in rules for piece in rule(summary)]
    return [
        {"topic": topic, "ms": ms, "text": text}
        for topic, ms, text in sorted(pieces, key=lambda piece: -piece[1])
        if ms > 0 and ms >= WORTH_SAYING * total["ms"]
    ]


def _share(summary: Summary, ms: float) -> str:
    return f"{ms / (summary['total']['ms'] or 1):.0%}"


def _reorders(summary: Summary) -> Iterator[Piece]:
    by_topic: dict[str, list[dict[str, Any]]] = {}
    for pair in summary["reorders"]["pairs"]:
        if pair["change"] and pair["moves"] != WEIGHTS:
            by_topic.setdefault(_topic(pair), []).append(pair)
    for topic, pairs in by_topic.items():
        ms = sum(pair["ms"] for pair in pairs)
        src, dst = pairs[0]["src"], pairs[0]["dst"]
        cost = f"{_share(summary, ms)} of the time, most of all from {src} to {dst}"
        form = _channels_last(pairs[0])
        texts = {
            "channels_last": f"Moving activations into and out of a channels-first "
            f"layout takes {cost}. Keep them channels-last, which oneDNN can use as it "
            "is. In PyTorch, convert both the model and its input with "
            f".to(memory_format=torch.{form}).",
            "layout": f"Changes of layout take {cost}. Let neighbouring layers share "
            "one layout. With oneDNN's own API, create convolutions with "
            "format_tag::any, and give each later primitive the layout that the one "
            "before it wrote.",
            "type": f"Changes of type take {cost}. Look for layers that run in another "
            "type than their neighbours, and let a primitive write the type that the "
            "next one reads.",
            "copy": f"Reorders that change neither tag nor type take {cost}. Unless "
            "they scale or add, they only copy: reorder only if descriptors differ.",
            "device": f"Copies between devices take {cost}. Keep tensors on one device "
            "from layer to layer.",
        }
        yield topic, ms, texts[topic]


def _topic(pair: dict[str, Any]) -> str:
    moved = pair["change"] == "layout" and pair["moves"] == ACTIVATIONS
    return "channels_last" if moved and _channels_last(pair) else pair["change"]


def _channels_last(pair: dict[str, Any]) -> str | None:
    """PyTorch's name for the format that would replace a channels-first end."""
    src, dst = (pair[end].partition(" ")[2] for end in ("src", "dst"))
    return _CHANNELS_FIRST.get(src) or _CHANNELS_FIRST.get(dst)


def _weights(summary: Summary) -> Iterator[Piece]:
    reorders, uses = summary["reorders"][WEIGHTS], summary["with_weights"]["calls"]
    text = (
        f"Reordering weights takes {_share(summary, reorders['ms'])} of the time: "
        f"{reorders['calls']:,} reorders for {uses:,} calls that use weights. "
    )
    if any("backward" in (row["direction"] or "") for row in summary["shapes"]):
        text += "Training changes them at every step; a larger batch spreads the cost."
    elif 4 * reorders["calls"] <= uses:
        text += "Most calls reuse packed weights, so this may be a cost of starting up."
    else:
        text += (
            "If the log covers more than one run of the model, they are packed again "
            "for each. Pack them once and keep them (in PyTorch: torch.compile with "
            "TORCHINDUCTOR_FREEZING=1), or spread the cost over a larger batch."
        )
    yield "weights", reorders["ms"], text


def _fallbacks(summary: Summary) -> Iterator[Piece]:
    fallbacks = summary["fallbacks"]
    if not fallbacks["cases"]:
        return
    worst = fallbacks["cases"][0]
    text = (
        f"Reference code takes {_share(summary, fallbacks['ms'])} of the time, most of "
        f"all in {worst['primitive']}. It runs when every fast kernel declines. "
    )
    if worst["declined"]:
        first = worst["declined"][0]
        text += f'{first["implementation"]} said: "{first["reason"]}". '
    else:
        text += "From oneDNN 3.2 on, ONEDNN_VERBOSE=all logs their reasons. "
    if "f16 " in worst["tensors"]:
        text += "Many CPUs have no fast kernels for bf16 or f16: try f32."
    else:
        text += "Try one layout for its inputs and its result, or fewer post-ops."
    yield "fallback", fallbacks["ms"], text


def _padding(summary: Summary) -> Iterator[Piece]:
    # oneDNN accepts a little padding to get a faster kernel.
    if not (rows := [row for row in summary["padding"] if row["waste"] >= 0.25]):
        return
    ms = sum(row["ms"] * row["waste"] for row in rows)
    worst = max(rows, key=lambda row: row["ms"] * row["waste"])
    shape, padded = ("x".join(map(str, worst[k])) for k in ("shape", "padded_shape"))
    text = (
        f"If a zero of padding costs as much as a value, padding takes "
        f"{_share(summary, ms)} of the time. Most of all, {worst['tag']} stores "
        f"{shape} as {padded}. Choose sizes that fill the blocks, or a layout without "
        "blocks."
    )
    yield "padding", ms, text


def _creation(summary: Summary) -> Iterator[Piece]:
    created, hits = summary["creation"]["created"], summary["creation"]["cache_hits"]
    text = (
        f"Creating primitives adds {_share(summary, created['ms'])} to the time: "
        f"{created['calls']:,} were made, and {hits['calls']:,} came from the cache. "
        "Each new shape pays this once, so warm up before you time. If it goes on, use "
        "fewer shapes, or raise ONEDNN_PRIMITIVE_CACHE_CAPACITY."
    )
    yield "creation", created["ms"], text
