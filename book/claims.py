"""Sentences about timings that are taken as a page is built, and so may surprise it.

A chapter's prose says what an idle machine shows: "step 2 is faster". A cell beside it,
tagged `remove-input`, backs that up::

    claim("Step 2 is {:.1f} times as fast as step 1.", before / after, low=1.2)

The page then has that sentence, with the figure and the CPU's name. If the figure is
not between `low` and `high`, or other programs kept the machine busy, it says so and
adds the figure from `recorded/claims.json`. `make claims` records that file on an idle
machine, and a test holds each recorded figure to its bounds. So a sentence is a plain
string that stands once in the book, and a bound is a plain number.

Import this module before the first timing. A plot of live timings goes through
`show_timed`. A claim about `perf/results` needs neither: compute it, or `assert` it.
"""

import json
import os
import sys
from collections import deque
from contextlib import suppress
from math import inf
from pathlib import Path
from time import monotonic
from typing import NamedTuple

import psutil
from IPython import get_ipython
from IPython.display import Markdown, display

from tilebook import simd

sys.path.insert(0, "..")
from perf import machine

RECORD = Path(__file__).parent / "recorded/claims.json"
THIS_CPU = f"{machine.cpu()} with {32 * simd.LANES}-bit vectors"
BUSY = 0.15  # the share of all cores that other programs may use
RECENT_CELLS = 12


def claim(
    sentence: str, figure: float, *, low: float = -inf, high: float = inf
) -> None:
    """Show `sentence` with `figure` in its braces, and any doubts about it."""
    records = json.loads(RECORD.read_text("utf-8")) if RECORD.exists() else {}
    if os.environ.get("TILEBOOK_RECORD_CLAIMS"):
        if was_busy():
            raise RuntimeError("other programs are busy: stop them, and record again")
        records[sentence] = {"figure": float(f"{figure:.4g}"), "cpu": THIS_CPU}
        RECORD.write_text(json.dumps(records, indent=1) + "\n", "utf-8")

    text = f"{sentence.format(figure)} *(Timed for this page on {THIS_CPU}.)*"
    doubts = [] if low <= figure <= high else ["disagrees with the text here"]
    doubts += ["was busy with other programs"] * was_busy()
    if doubts:
        text += f"\n\n> **This machine {', and '.join(doubts)}.**"
        if idle := records.get(sentence):
            text += f" Recorded on an idle {idle['cpu']}: "
            text += sentence.format(idle["figure"])
    display(Markdown(text))


def show_timed(*outputs: object) -> None:
    """Show plots or tables of live timings, and say whose CPU they are from."""
    busy = ", while it was busy with other programs" * was_busy()
    display(*outputs, Markdown(f"*Timed for this page on {THIS_CPU}{busy}.*"))


class Usage(NamedTuple):
    """Seconds on the clock, and the CPU seconds of other programs."""

    wall: float
    others: float

    @staticmethod
    def so_far() -> "Usage":
        everyone, this, own = psutil.cpu_times(), psutil.Process(), 0.0
        waiting = everyone.idle + getattr(everyone, "iowait", 0)
        for process in this, *this.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                used = process.cpu_times()
                own += used.user + used.system
                own += used.children_user + used.children_system  # those that ended
        return Usage(monotonic(), sum(everyone) - waiting - own)

    def since(self, start: "Usage") -> "Usage":
        return Usage(self.wall - start.wall, self.others - start.others)


class Watch:
    """Counts only while cells run, so that a reader's pauses hide nothing."""

    def __init__(self) -> None:
        self.cells: deque[Usage] = deque(maxlen=RECENT_CELLS)
        self.start = Usage.so_far()

    def before_cell(self) -> None:
        self.start = Usage.so_far()

    def after_cell(self) -> None:
        self.cells.append(Usage.so_far().since(self.start))

    def was_busy(self) -> bool:
        cells = [*self.cells, Usage.so_far().since(self.start)]
        wall, others = map(sum, zip(*cells, strict=True))
        return others > BUSY * psutil.cpu_count() * max(wall, 1)  # clocks tick coarsely


_watch = Watch()
was_busy = _watch.was_busy
if shell := get_ipython():
    shell.events.register("pre_execute", _watch.before_cell)
    shell.events.register("post_execute", _watch.after_cell)
