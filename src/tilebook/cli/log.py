"""Show where the time goes in an ONEDNN_VERBOSE log, and what to try."""

import argparse
import json
from typing import TextIO

from tilebook.cli.log_report import report
from tilebook.formats.onednn_log.reader import Log, read
from tilebook.formats.onednn_log.summary import summarize

_HOW = "To make a log: ONEDNN_VERBOSE=1 python your_program.py > onednn.log"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"{_HOW}. For tilebook's own calls, set TILEBOOK_VERBOSE=1."
    parser.add_argument("file", metavar="FILE", help="the log, or - for standard input")
    parser.add_argument(
        "--json", action="store_true", help="print every row as JSON, for scripts"
    )
    parser.add_argument(
        "--top",
        metavar="N",
        type=int,
        default=10,
        help="rows in each table of the report (default: 10)",
    )


def run(args: argparse.Namespace) -> str:
    if args.top < 1:
        raise ValueError(f"--top is {args.top}. Give a number of rows, 1 or more.")
    name = "standard input" if args.file == "-" else args.file
    name = name if name.isprintable() else ascii(name)  # a terminal obeys escape codes
    try:
        with _open(args.file) as stream:
            log = read(stream)
    except OSError as error:
        raise OSError(f"cannot read {name}: {error.strerror}.") from error
    if log.unread_calls and not log.cases.by_text:
        raise ValueError(_why_no_call(name, log))
    if not log.understood:
        raise ValueError(_why_nothing(name, log))
    summary = summarize(log)
    return json.dumps(summary, indent=2) if args.json else report(summary, args.top)


def _open(file: str) -> TextIO:
    source = 0 if file == "-" else file
    return open(source, encoding="utf-8", errors="replace", closefd=file != "-")


def _why_no_call(name: str, log: Log) -> str:
    reason, _ = log.unread_calls.most_common(1)[0]
    example = next(x for x in log.examples if x.is_call and x.reason == reason)
    return (
        f"none of the calls in {name} can be read "
        f"({log.unread_calls.total():,} found). Line {example.line}: {reason}.\n"
        f"  {example.text!a}"
    )


def _why_nothing(name: str, log: Log) -> str:
    if log.examples:
        line, reason, text, _ = log.examples[0]
        return (
            f"none of the oneDNN lines in {name} can be read "
            f"({log.unreadable.total():,} found). Line {line}: {reason}.\n"
            f"  {text!a}\n{_HOW}"
        )
    if log.has_nul:
        return (
            f"{name} is not UTF-8 text. If it is compressed, unpack it. If it is "
            "UTF-16, as Windows PowerShell's > writes, save it as UTF-8."
        )
    return (
        f"{name} has no line from oneDNN.\n{_HOW}\n"
        "Set the variable before the program starts; before oneDNN 2.5 it is "
        "DNNL_VERBOSE. The lines go to standard output. TensorFlow may also need "
        "TF_ENABLE_ONEDNN_OPTS=1, and PyTorch runs some operations without oneDNN."
    )
