"""Read a log in one pass.

Every version from 2.0 on prints the same fields. Only what stands before them varies::

    dnnl_verbose,[timestamp,]exec,...                        to 2.4
    onednn_verbose,[timestamp,]exec,...                      to 3.2
    onednn_verbose,[v1,][timestamp,]primitive,exec,...       since then
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TextIO

from tilebook.formats.onednn_log.tally import MAX_GROUPS, Case, Cases, Cost

MAX_LINE = 1 << 17
_MAX_EXAMPLES = 5
_MAX_QUOTE = 300
_MAX_MS = 1e12

# It starts with a literal, which makes the search several times as fast.
_START = re.compile(
    r"_verbose,(?:(?<=dnn_verbose,)|(?<=dnnl_verbose,)|(?<=(graph)_verbose,))"
    r"(?:v\d+,)?(?:\d[\d.]*,)?(?:(primitive|graph|ukernel|common),)?([a-z_:]*),?"
)
_NEXT_START = re.compile(r"(?:onednn(?:_graph)?|dnnl)_verbose,")
_NAMES = re.compile(r"\w{1,16},\w{1,64},[^,]{0,256},\w{0,32},", re.ASCII)
_TEMPLATE = (
    "operation,engine,primitive,implementation,prop_kind,memory_descriptors,"
    "attributes,auxiliary,problem_desc,exec_time"
)
_FACTS = {
    "version": re.compile(r"(?:oneDNN|DNNL|Intel(?:\(R\))? MKL-DNN) v(\d[\w.]*)"),
    "isa": re.compile(r"(?:cpu,isa:|Detected ISA is )(.+)"),
    "runtime": re.compile(r"cpu,runtime:(\w+)"),
    "threads": re.compile(r"cpu,runtime:\w+,nthr:(\d+)"),
}
_CREATIONS = ("create", "compile")
_MESSAGES = ("error", "warn", "warning", "create:check", "exec:check")
# Their time is part of another line's, or they have none.
_ASIDES = ("create_nested", "create:start", "exec:start", "exec:external", "debuginfo")


class _UnreadableError(Exception):
    """Its text is one of a few fixed reasons, so that they can be counted."""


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
    # By primitive and problem: each reason, and the first implementation to give it.
    declined: dict[tuple[str, str], dict[str, str]] = field(default_factory=dict)
    messages: Counter[str] = field(default_factory=Counter)
    unreadable: Counter[str] = field(default_factory=Counter)
    examples: list[tuple[int, str, str]] = field(default_factory=list)


def read(stream: TextIO) -> Log:
    """Add up a log. A line that cannot be read is counted, and is never an error."""
    log = Log()
    for log.lines, line in enumerate(_lines(stream), 1):
        start = _START.search(line)
        if not start:
            log.foreign += 1
            log.has_nul = log.has_nul or "\0" in line
        while start:
            # Processes that share a file can leave two records on one line.
            rest = start.end()
            end, following = len(line), None
            if line.find("_verbose,", rest) >= 0:  # much quicker than a second search
                following = _START.search(line, rest)
            if following:
                name = _NEXT_START.search(line, rest, following.end())
                end = name.start() if name else following.start()
            try:
                component = start[1] or start[2]
                _record(log, component, start[3], line[rest:end])
                log.understood += 1
            except _UnreadableError as error:
                _set_aside(log, str(error), line)
            start = following
    return log


def _lines(stream: TextIO) -> Iterator[str]:
    """The lines. Of a huge one, only enough to read a record or to refuse it."""
    while line := stream.readline(MAX_LINE):
        piece = line
        while len(piece) == MAX_LINE and piece[-1] != "\n":
            piece = stream.readline(MAX_LINE)
            start = _START.search(line)
            keep = max(0, (start.start() if start else len(line)) - 32)
            line = (line[keep:] + piece)[: 2 * MAX_LINE]
        if len(line) == 2 * MAX_LINE and (start := _START.search(line)):
            line = line[: start.end()].ljust(2 * MAX_LINE)  # refused, for its length
        yield line


def _set_aside(log: Log, reason: str, line: str) -> None:
    log.unreadable[reason] += 1
    if len(log.examples) < _MAX_EXAMPLES or log.unreadable[reason] == 1:
        log.examples.append((log.lines, reason, line.strip()[:_MAX_QUOTE]))


def _record(log: Log, component: str | None, operation: str, rest: str) -> None:
    if len(rest) > MAX_LINE:
        raise _UnreadableError(f"longer than {MAX_LINE} characters")
    if operation == "exec" and component != "graph":
        text, ms = _timed(rest)
        if cost := log.cases.by_text.get(text):
            cost.calls += 1
            cost.ms += ms
        else:
            _check_fields(text)
            log.cases.insert(text, ms)
    elif operation == "exec":
        _partition(log, rest)
    elif operation == "info":
        _header(log, component, rest.strip())
    elif operation == "create:dispatch":
        _declined(log, rest)
    elif operation in _MESSAGES:
        message = f"{operation}: {rest.strip()[:_MAX_QUOTE]}"
        log.messages[_bounded(log.messages, message)] += 1
    elif operation.startswith(_ASIDES) or operation.endswith(":debug"):
        pass
    elif operation.partition(":")[0] in _CREATIONS:
        text, ms = _timed(rest)
        if component != "graph":  # a partition's time includes its primitives'
            _check_fields(text)
            hit = operation == "create:cache_hit"
            (log.cache_hits if hit else log.created).add(1, ms)
    else:
        raise _UnreadableError("an unknown operation")


def _timed(rest: str) -> tuple[str, float]:
    text, _, time = rest.rpartition(",")
    try:
        ms = float(time)
    except ValueError:
        ms = -1
    if not 0 <= ms < _MAX_MS:
        raise _UnreadableError(
            "no time at its end: cut short, or mixed with other text"
        )
    return text, ms


def _is_case(text: str) -> bool:
    return text.count(",") == 7 and _NAMES.match(text) is not None


def _check_fields(text: str) -> None:
    if _is_case(text):
        return
    head, _, last = text.rpartition(",")
    if last.isdigit() and _is_case(head):
        raise _UnreadableError("a decimal comma: log again with LC_ALL=C")
    raise _UnreadableError("not the fields that oneDNN 2 and 3 print")


def _bounded(table: Counter[str] | dict[str, Cost], key: str) -> str:
    return key if key in table or len(table) < MAX_GROUPS else "other"


def _partition(log: Log, rest: str) -> None:
    text, ms = _timed(rest)
    fields = text.split(",", 3)
    # A debug build puts counts of bytes after the time.
    if len(fields) < 4 or text.rpartition(",")[2].isdigit():
        raise _UnreadableError("not the fields of a graph partition")
    # A kernel that the graph runs for itself has a name, and no partition's number.
    kind = fields[2] if fields[1].isdigit() else fields[1]
    key = _bounded(log.partitions, kind[:_MAX_QUOTE])
    log.partitions.setdefault(key, Cost()).add(1, ms)


def _header(log: Log, component: str | None, text: str) -> None:
    name, _, fields = text.partition(":")
    is_template = name in ("template", "prim_template") and component != "graph"
    if is_template and fields.removeprefix("timestamp,") != _TEMPLATE:
        raise _UnreadableError("a template that oneDNN 2 and 3 do not print")
    for fact, pattern in _FACTS.items():
        if component != "graph" and (match := pattern.match(text)):
            log.facts.setdefault(fact, match[1][:_MAX_QUOTE])


def _declined(log: Log, rest: str) -> None:
    """Keep why an implementation declined. Many such lines name no problem."""
    _, *fields = rest.split(",", 9)
    if len(fields) < 9 or not _is_case(",".join(fields[:8])):
        return
    case = Case(*fields[:8])
    key = case.primitive, case.problem[:_MAX_QUOTE]
    if key in log.declined or len(log.declined) < MAX_GROUPS:
        reasons = log.declined.setdefault(key, {})
        reason = fields[8].rsplit(",", 1)[0].strip()  # without the file and line
        if len(reasons) < _MAX_EXAMPLES:
            reasons.setdefault(reason[:_MAX_QUOTE], case.implementation)
