"""The ``tilebook`` command. Each subcommand is a module with `configure` and `run`."""

import argparse
import os
import sys
from collections.abc import Sequence

from tilebook.cli import benchdnn, explain, info, log, notebooks

__all__ = ["main"]

_COMMANDS = {
    "explain": explain,
    "log": log,
    "benchdnn": benchdnn,
    "info": info,
    "notebooks": notebooks,
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status: 2 for bad input."""
    parser = argparse.ArgumentParser(
        prog="tilebook",
        description="Look inside tensor layouts and the kernels that move them.",
        epilog="Try: tilebook explain nChw16c 2x17x5x4",
    )
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, module in _COMMANDS.items():
        summary = module.__doc__
        module.configure(commands.add_parser(name, help=summary, description=summary))
    args = parser.parse_args(argv)
    if args.command is None:
        parser.print_help()
        return 0
    try:
        result = _COMMANDS[args.command].run(args)
        if isinstance(result, int):  # the status of a command that prints as it goes
            return result
        print(result, flush=True)
    except BrokenPipeError:
        # A pager has left. Python flushes once more at exit, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (ValueError, OSError) as error:
        print(f"tilebook {args.command}: {error}", file=sys.stderr)
        return 2
    return 0
