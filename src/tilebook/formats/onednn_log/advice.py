"""Find the causes of waste in a log's calls. `cures` says what to do about each.

All times here are warm: they leave out what first calls cost beyond later ones.
"""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from tilebook.formats.onednn_log.calls import Call, warm_ms
from tilebook.formats.onednn_log.cures import cure
from tilebook.formats.onednn_log.kernels import CPU, GENERAL, REFERENCE, TILEBOOK
from tilebook.formats.onednn_log.reader import Log
from tilebook.formats.onednn_log.reorders import ACTIVATIONS, WEIGHTS
from tilebook.verbose.tensors import by

WORTH_SAYING = 0.03  # of the logged time
_ACCEPTED_PADDING = 0.25  # oneDNN takes a little padding to get a faster kernel
# Packing a matrix costs about as much as multiplying this many rows by it: measured in
# bf16, on one CPU with AMX and one with AVX-512.
_PACKING_ROWS_AMX, _PACKING_ROWS = 64, 8
_CHANNELS_FIRST = {"abcd": "channels_last", "abcde": "channels_last_3d"}
_REORDERS = {
    "channels_last": "Moving activations into and out of a channels-first layout",
    "layout": "Changing layouts",
    "type": "Changing types",
    "copy": "Copying, in reorders that change neither tag nor type,",
    "device": "Copying between devices",
}


class Piece(NamedTuple):
    topic: str
    ms: float  # at stake
    text: str


class _Evidence(NamedTuple):
    """The calls of one runner, dearest first, and the time of the whole log."""

    log: Log
    runner: str
    calls: list[Call]
    total_ms: float

    def share(self, ms: float) -> str:
        return f"{ms / (self.total_ms or 1):.0%} of the time"

    def cure(self, key: str, **blanks: str) -> str:
        return cure(key, self.runner).format(**blanks)


def rests_on_enough(log: Log, calls: list[Call]) -> bool:
    """Whether the calls that could not be read are too few to matter.

    Each is taken to be as slow as the slowest kind of call that was read.
    """
    if not (unread := log.unread_calls.total()):
        return True
    slowest = max((call.cost.ms / call.cost.calls for call in calls), default=0)
    return unread * slowest < WORTH_SAYING * warm_ms(calls)


def advise(log: Log, calls: list[Call]) -> list[Piece]:
    """The advice, with the most time at stake first."""
    if not rests_on_enough(log, calls):
        return []
    if not calls:
        text = (
            "No primitive's execution is logged. Run with ONEDNN_VERBOSE=1, and "
            "without a filter. If you did, the program ran no oneDNN primitive."
        )
        return [Piece("no_calls", 0.0, text)]
    total = warm_ms(calls)
    by_runner: dict[str, list[Call]] = {}
    for call in sorted(calls, key=lambda call: -call.cost.warm_ms):
        by_runner.setdefault(call.runner, []).append(call)
    groups = [_Evidence(log, *group, total) for group in by_runner.items()]
    rules = _reorders, _weights, _plain_weights, _slow_kernels, _padding
    pieces = [piece for group in groups for rule in rules for piece in rule(group)]
    pieces.append(_creation(groups[0]))
    worthy = [p for p in pieces if p.ms > 0 and p.ms >= WORTH_SAYING * total]
    return sorted(worthy, key=lambda piece: -piece.ms)


def _reorders(found: _Evidence) -> Iterator[Piece]:
    by_topic: dict[str, list[Call]] = {}
    for call in found.calls:
        computes = re.search("scale|post.ops", call.case.attributes)
        if call.change == "copy" and computes:
            continue
        if call.change and call.moves != WEIGHTS:
            moved = call.change == "layout" and call.moves == ACTIVATIONS
            topic = "channels_last" if moved and _memory_format(call) else call.change
            by_topic.setdefault(topic, []).append(call)
    for topic, calls in by_topic.items():
        ms, (src, dst) = warm_ms(calls), calls[0].operands
        text = (
            f"{_REORDERS[topic]} takes {found.share(ms)}, most of all from "
            f"{src.storage} to {dst.storage}. "
        )
        yield Piece(topic, ms, text + _layout_cure(found, topic, calls[0]))


def _memory_format(call: Call) -> str:
    """PyTorch's name for what would replace the call's channels-first tensor."""
    tags = [operand.tag for operand in call.operands if not operand.is_weights]
    return next((_CHANNELS_FIRST[tag] for tag in tags if tag in _CHANNELS_FIRST), "")


def _layout_cure(found: _Evidence, key: str, call: Call) -> str:
    text = found.cure(key, format=_memory_format(call))
    shape = call.operands[0].shape if call.operands else None
    is_one_row = shape is not None and len(shape) == 4 and shape[2] == 1
    if is_one_row and "memory_format" in text:
        text += " A Conv1d has no such format: write it as a Conv2d of height 1."
    return text


def _weights(found: _Evidence) -> Iterator[Piece]:
    reorders = [call for call in found.calls if call.moves == WEIGHTS]
    count = sum(call.cost.calls for call in reorders)
    made = {call.operands[-1].storage for call in reorders}
    uses = sum(
        call.cost.calls
        for call in found.calls
        if any(o.is_weights and o.storage in made for o in call.operands)
    )
    ms = warm_ms(reorders)
    text = (
        f"Reordering weights takes {found.share(ms)}: {count:,} reorders for {uses:,} "
        "calls that use such weights. "
    )
    if _is_training(found):
        text += "Training changes them at every step; a larger batch spreads the cost."
    elif 4 * count <= uses:
        text += "Most calls reuse packed weights, so this may be a cost of starting up."
    else:
        text += (
            "If the log covers more than one run of the model, they are packed again "
            f"for each. {found.cure('weights')}"
        )
    yield Piece("weights", ms, text)


def _is_training(found: _Evidence) -> bool:
    return any(call.case.direction.startswith("backward") for call in found.calls)


def _plain_weights(found: _Evidence) -> Iterator[Piece]:
    """Packing that no reorder shows, because the product does it inside each call."""
    calls = [call for call in found.calls if _packs_inside(call)]
    if not calls or _is_training(found):
        return
    ms = math.fsum(call.cost.warm_ms * _packing_share(call) for call in calls)
    count, worst = sum(call.cost.calls for call in calls), calls[0]
    text = (
        f"Packing weights inside matmul takes roughly {found.share(ms)}, by an "
        f"estimate from the number of rows. {count:,} calls, which take "
        f"{found.share(warm_ms(calls))}, get plain weights and copy them into blocks "
        f"each time, most of all {worst.case.problem}. {found.cure('plain_weights')}"
    )
    yield Piece("plain_weights", ms, text)


def _packs_inside(call: Call) -> bool:
    src, wei = call.operand("src"), call.operand("wei")
    if call.case.primitive != "matmul" or call.case.engine != "cpu":
        return False
    if call.grade == REFERENCE:
        return False
    if not (src and src.shape and wei and wei.shape) or wei.chosen:
        return False
    # A batch of matrices is seldom constant: think of attention's keys.
    if math.prod(wei.shape[:-2]) != 1 or not wei.is_plain:
        return False
    # f32 can be read where it lies: in rows, or in any order for a single row of src.
    in_rows = wei.tag[-1] == max(wei.tag)
    return wei.dtype != "f32" or not (in_rows or math.prod(src.shape[:-1]) == 1)


def _packing_share(call: Call) -> float:
    rows = math.prod((call.operands[0].shape or (1,))[:-1])
    packing = _PACKING_ROWS_AMX if "amx" in call.case.implementation else _PACKING_ROWS
    return packing / (packing + rows)


def _slow_kernels(found: _Evidence) -> Iterator[Piece]:
    for grade, topic in ((REFERENCE, "fallback"), (GENERAL, "general")):
        if not (calls := [call for call in found.calls if call.grade == grade]):
            continue
        ms, worst = warm_ms(calls), calls[0]
        subject = "Reference code" if grade == REFERENCE else "A slow general kernel"
        text = (
            f"{subject} takes {found.share(ms)}, most of all "
            f"{worst.case.implementation} in {worst.case.primitive}. "
            + _layout_cure(found, _kernel_cure(worst), worst)
        )
        if found.log.declines.reasons(worst.case.primitive, worst.case.problem):
            text += " The reasons why faster kernels declined are listed below."
        elif found.runner != TILEBOOK:
            text += " From oneDNN 3.2 on, ONEDNN_VERBOSE=all logs why others declined."
        yield Piece(topic, ms, text)


def _kernel_cure(call: Call) -> str:
    if call.grade == REFERENCE:
        narrow = any(o.dtype.startswith(("bf", "f16", "f8")) for o in call.operands)
        return "fallback_type" if narrow and call.runner == CPU else "fallback"
    # Channels-last does not bring a deconvolution to another kernel.
    is_cured = call.case.primitive != "deconvolution" and _memory_format(call)
    return "general_layout" if is_cured and call.runner == CPU else "general"


def _padding(found: _Evidence) -> Iterator[Piece]:
    wasted = [
        (call.cost.warm_ms * operand.waste, operand)
        for call in found.calls
        if (operand := call.most_padded) and operand.waste >= _ACCEPTED_PADDING
    ]
    if not wasted:
        return
    ms = math.fsum(ms for ms, _ in wasted)
    _, worst = max(wasted, key=lambda pair: pair[0])
    text = (
        f"Padding takes {found.share(ms)}, if a zero costs as much as a value. Most of "
        f"all, {worst.tag} stores {by(worst.shape or ())} as "
        f"{by(worst.padded_shape or ())}. {found.cure('padding')}"
    )
    yield Piece("padding", ms, text)


def _creation(found: _Evidence) -> Piece:
    created, hits = found.log.created, found.log.cache_hits
    text = (
        f"Creating primitives adds {created.ms:,.1f} ms to the {found.total_ms:,.1f} "
        f"of the calls: {created.calls:,} made, and {hits.calls:,} found in a cache. "
        "Each new shape pays this once, so warm up before you time. "
        + found.cure("creation")
    )
    return Piece("creation", created.ms, text)
