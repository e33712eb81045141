"""What a log cannot show, as far as it bears on this one."""

from collections.abc import Iterator

from tilebook.formats.onednn_log.calls import Call, warm_ms
from tilebook.formats.onednn_log.kernels import CPU, TILEBOOK
from tilebook.formats.onednn_log.reader import Log

_MANY_SINGLE_CALLS = 0.1  # of the logged time


def blind_spots(log: Log, calls: list[Call]) -> Iterator[str]:
    if not calls:
        return
    runners = {call.runner for call in calls}
    yield _outside(log, calls, runners)
    if any(_has_bf16_weights(call) for call in calls):
        yield (
            "Under torch.autocast, PyTorch converts the weights to bf16 again each "
            "time it enters the block, and no line shows it. For inference, try "
            "model.to(torch.bfloat16) once instead."
        )
    total, once = warm_ms(calls), warm_ms(c for c in calls if c.cost.calls == 1)
    if once > _MANY_SINGLE_CALLS * total:
        yield (
            f"Calls that appear only once take {once / total:.0%} of the time. A first "
            "call is often slow, so log several runs, or warm up before the log starts."
        )
    if not log.created.calls + log.cache_hits.calls and runners != {TILEBOOK}:
        yield "Creating primitives is not logged. ONEDNN_VERBOSE=2 adds it."
    if any("gpu" in call.case.engine for call in calls):
        yield (
            "To time a call on a GPU, the log waits for it. Without the log, calls "
            "overlap with each other and with the host."
        )
    if only := log.facts.get("filter"):
        yield f"A filter hid every primitive but these: {only}."


def _outside(log: Log, calls: list[Call], runners: set[str]) -> str:
    text = "Work outside oneDNN leaves no line. "
    if runners == {TILEBOOK}:
        text = "Time outside the kernels, as in Python or NumPy, leaves no line. "
    elif CPU in runners:
        text += (
            "In PyTorch, that is most additions, activations and norms, and on x86 "
            "usually every f32 Linear; torch.profiler shows them. "
        )
    elapsed, ms = log.ended - log.began, sum(call.cost.ms for call in calls)
    if elapsed >= ms > 0:  # calls on several threads can add up to more
        return text + (
            f"The logged calls fill {ms / elapsed:.0%} of the {elapsed:,.1f} ms from "
            "the first to the last."
        )
    hint = "" if elapsed > 0 else ", or log with ONEDNN_VERBOSE_TIMESTAMP=1"
    return text + f"Compare the {ms:,.1f} ms here with the program's own time{hint}."


def _has_bf16_weights(call: Call) -> bool:
    weights = call.operand("wei")
    if call.runner != CPU or weights is None or weights.dtype != "bf16":
        return False
    return weights.chosen or weights.is_plain  # else they were packed beforehand
