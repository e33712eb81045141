"""Find oneDNN's records among the other things that a program prints.

Every version from 2.0 on prints the same fields. Only what stands before them varies::

    dnnl_verbose,[timestamp,]exec,...                        to 2.4
    onednn_verbose,[timestamp,]exec,...                      to 3.2
    onednn_verbose,[v1,][timestamp,]primitive,exec,...       since then
"""

import re
from collections.abc import Iterator
from typing import NamedTuple, TextIO

MAX_LINE = 1 << 17

# It starts with a literal, which makes the search several times as fast.
_START = re.compile(
    r"_verbose,(?:(?<=dnn_verbose,)|(?<=dnnl_verbose,)|(?<=(graph)_verbose,))"
    r"(?:v\d+,)?(?:(\d{1,18}(?:\.\d+)?),)?"
    r"(?:(primitive|graph|ukernel|common),)?([a-z_:]*),?"
)
_NEXT_START = re.compile(r"(?:onednn(?:_graph)?|dnnl)_verbose,")
_COLOUR = re.compile(r"(?:\x1b|\\u001[bB])\[[0-9;]*[mK]")
_END_OF_STRING = re.compile(r'\\[rn]|"')


class Record(NamedTuple):
    timestamp: str | None
    component: str | None
    operation: str
    rest: str


def lines(stream: TextIO) -> Iterator[str]:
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
        yield _COLOUR.sub("", line) if "[" in line else line


def records(line: str) -> Iterator[Record]:
    r"""Processes that share a file can leave two records on one line.

    Docker and Jupyter keep output as JSON strings, and a record ends with its string.

    >>> next(records(r'{"log":"dnnl_verbose,exec,cpu,...,0.5\n","stream":"stdout"}'))
    Record(timestamp=None, component=None, operation='exec', rest='cpu,...,0.5')
    """
    start = _START.search(line)
    in_string = start is not None and '"' in line[: start.start()]
    while start:
        begin, end, following = start.end(), len(line), None
        if line.find("_verbose,", begin) >= 0:  # much quicker than a second search
            following = _START.search(line, begin)
        if following:
            name = _NEXT_START.search(line, begin, following.end())
            end = name.start() if name else following.start()
        if in_string and (close := _END_OF_STRING.search(line, begin, end)):
            end = close.start()
        old_graph, timestamp, component, operation = start.groups()
        yield Record(timestamp, old_graph or component, operation, line[begin:end])
        start = following
