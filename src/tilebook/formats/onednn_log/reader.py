"""Add up a log in one pass."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple, TextIO

from tilebook.formats.onednn_log.declines import Declines
from tilebook.formats.onednn_log.records import MAX_LINE, Record, lines, records
from tilebook.formats.onednn_log.tally import (
    MAX_GROUPS,
    MAX_QUOTE,
    Case,
    Cases,
    Cost,
    is_case,
)
from tilebook.verbose.lines import TEMPLATE

_MAX_EXAMPLES = 5
_MAX_MS = 1e12

_FACTS = {
    "version": re.compile(r"(?:oneDNN|DNNL|Intel(?:\(R\))? MKL-DNN) v(\d[\w.]*)"),
    "tilebook": re.compile(r"tilebook v(\d[\w.]*)"),
    "isa": re.compile(r"(?:cpu,isa:|Detected ISA is )(.+)"),
    "runtime": re.compile(r"cpu,runtime:(\w+)"),
    "threads": re.compile(r"cpu,runtime:\w+,nthr:(\d{1,9})"),
    "filter": re.compile(r"filter format is enabled, hit components: (.+)"),
}
_CREATIONS = ("create", "compile")
_MESSAGES = ("error", "warn", "warning", "create:check", "exec:check")
_SPEAKERS = ("cpu", "gpu", "jit_perf")  # some messages start with these instead
# Their time is part of another line's, or they have none.
_ASIDES = ("create_nested", "create:start", "exec:start", "exec:external", "debuginfo")
# A developer's build describes the CPU, and each reorder's loops.
_DEBUG_DUMP = re.compile(r"cpu,debuginfo,|ndims_ker_max, =|[a-z]+:?,[ :]*@@@")
# A debug build of the graph library puts four fields about memory after the time.
_GRAPH_MEMORY = re.compile(r",\d+,\w+,\d+,\d+\s*$")
_OTHER_SEPARATOR = re.compile(r"dnnl?_verbose\"?[;\t|\"]")


class _UnreadableError(Exception):
    """Its text is one of a few fixed reasons, so that they can be counted."""


class Example(NamedTuple):
    line: int
    reason: str
    text: str
    is_call: bool


@dataclass
class Log:
    """All that is kept of a log. Each part has a limit to its size."""

    lines: int = 0
    foreign: int = 0  # the program's own lines
    understood: int = 0
    has_nul: bool = False
    facts: dict[str, str] = field(default_factory=dict)
    cases: Cases = field(default_factory=Cases)
    created: Cost = field(default_factory=Cost)
    cache_hits: Cost = field(default_factory=Cost)
    partitions: dict[str, Cost] = field(default_factory=dict)
    declines: Declines = field(default_factory=Declines)
    messages: Counter[str] = field(default_factory=Counter)
    unreadable: Counter[str] = field(default_factory=Counter)
    unread_calls: Counter[str] = field(default_factory=Counter)  # a part of those
    examples: list[Example] = field(default_factory=list)
    # With timestamps: when the first call began, and when the last one ended.
    began: float = math.inf
    ended: float = -math.inf


def read(stream: TextIO) -> Log:
    """Add up a log. A line that cannot be read is counted, and is never an error."""
    log = Log()
    for log.lines, line in enumerate(lines(stream), 1):
        record = None
        for record in records(line):
            try:
                _take(log, record)
                log.understood += 1
            except _UnreadableError as error:
                _set_aside(log, str(error), line, _may_be_call(record))
        if record:
            continue
        if _OTHER_SEPARATOR.search(line):
            reason = "fields that were quoted or lost their commas, as in a spreadsheet"
            _set_aside(log, reason, line, bool(re.search(r"\bexec\b", line)))
        else:
            log.foreign += 1
            log.has_nul = log.has_nul or "\0" in line
    return log


def _may_be_call(record: Record) -> bool:
    if record.component == "graph":
        return False
    # It may have been cut before it could say what it is.
    is_cut = "," not in record.rest and record.operation != "info"
    return record.operation == "exec" or "exec," in record.rest or is_cut


def _set_aside(log: Log, reason: str, line: str, is_call: bool) -> None:
    log.unreadable[reason] += 1
    if is_call:
        log.unread_calls[reason] += 1
    seen = (log.unread_calls if is_call else log.unreadable)[reason]
    if len(log.examples) < _MAX_EXAMPLES or seen == 1:
        text = line.strip()[:MAX_QUOTE]
        log.examples.append(Example(log.lines, reason, text, is_call))


def _take(log: Log, record: Record) -> None:
    _, component, operation, rest = record
    if len(rest) > MAX_LINE:
        raise _UnreadableError(f"longer than {MAX_LINE} characters")
    if operation == "exec" and component != "graph":
        _call(log, record)
    elif operation == "exec":
        _partition(log, rest)
    elif operation == "info":
        _header(log, component, rest.strip())
    elif operation == "create:dispatch":
        log.declines.note(rest)
    elif operation.startswith(_ASIDES) or operation.endswith(":debug"):
        pass
    elif operation.partition(":")[0] in _CREATIONS and operation not in _MESSAGES:
        _creation(log, record)
    elif _DEBUG_DUMP.match(f"{operation},{rest}"):
        pass
    elif operation in _MESSAGES + _SPEAKERS or rest.startswith("[WARNING]"):
        message = f"{operation or 'warning'}: {rest.strip()[:MAX_QUOTE]}"
        log.messages[_bounded(log.messages, message)] += 1
    else:
        raise _UnreadableError("an unknown operation")


def _call(log: Log, record: Record) -> None:
    text, ms = _timed(record.rest)
    if text not in log.cases.by_text:
        text = _checked_fields(text)
    log.cases.add(text, ms)
    if record.timestamp:
        start = float(record.timestamp)
        log.began, log.ended = min(log.began, start), max(log.ended, start + ms)


def _creation(log: Log, record: Record) -> None:
    text, ms = _timed(record.rest)
    if record.component == "graph":  # a partition's time includes its primitives'
        return
    log.declines.settle(Case(*_checked_fields(text).split(",")))
    # There are caches of primitives, of their kernels and of their parts, and on disk.
    hit = record.operation.endswith(("cache_hit", "from_cache_blob"))
    (log.cache_hits if hit else log.created).add(1, ms)


def _timed(rest: str) -> tuple[str, float]:
    text, _, time = rest.rpartition(",")
    try:
        ms = float(time)
    except ValueError:
        ms = -1
    if not 0 <= ms < _MAX_MS:
        raise _UnreadableError(
            "no time at its end: cut short, wrapped, or mixed with other text"
        )
    return text, ms


def _checked_fields(text: str) -> str:
    if is_case(text):
        return text
    head, _, last = text.rpartition(",")
    if last.isdigit() and is_case(head):
        raise _UnreadableError("a decimal comma: log again with LC_ALL=C")
    if text.startswith("cpu,gemm_api,") and is_case(whole := f"{head},,{last}"):
        return whole  # oneDNN 2.7 leaves out this line's auxiliary field
    if text.count(",") == 5 and not text.startswith(("cpu", "gpu")):
        raise _UnreadableError(
            "the fields of MKL-DNN 0.x, which is too old: log with a later framework"
        )
    raise _UnreadableError("not the fields that oneDNN 2 and 3 print")


def _bounded(table: Counter[str] | dict[str, Cost], key: str) -> str:
    return key if key in table or len(table) < MAX_GROUPS else "other"


def _partition(log: Log, rest: str) -> None:
    text, ms = _timed(_GRAPH_MEMORY.sub("", rest))
    fields = text.split(",", 3)
    if len(fields) < 4 or text.rpartition(",")[2].isdigit():
        raise _UnreadableError("not the fields of a graph partition")
    # A kernel that the graph runs for itself has a name, and no partition's number.
    kind = fields[2] if fields[1].isdigit() else fields[1]
    key = _bounded(log.partitions, kind[:MAX_QUOTE])
    log.partitions.setdefault(key, Cost()).add(1, ms)


def _header(log: Log, component: str | None, text: str) -> None:
    name, _, fields = text.partition(":")
    is_template = name in ("template", "prim_template") and component != "graph"
    if is_template and fields.removeprefix("timestamp,") != TEMPLATE:
        raise _UnreadableError("a template that oneDNN 2 and 3 do not print")
    for fact, pattern in _FACTS.items():
        if component != "graph" and (match := pattern.match(text)):
            log.facts.setdefault(fact, match[1][:MAX_QUOTE])
