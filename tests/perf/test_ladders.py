"""The suite races the very cells that the chapters show."""

from dataclasses import replace

import numpy as np
import pytest

from perf import ladders, report
from perf.contest import Mismatch
from perf.ladders._ladder import BOOK, Steps, kernel_cells
from tilebook.viz.results import Result, Results

PAGES = sorted({ladder.page for ladder in ladders.CASES})
LONGEST = 45  # lines of a cell


@pytest.mark.parametrize("ladder", ladders.CASES, ids=lambda ladder: ladder.name)
def test_a_chapters_kernel_gives_the_librarys_bits(ladder):
    assert list(ladders.contest(ladder, 1, False).rivals) == ["tilebook", "chapter"]


def test_each_kernel_is_short_and_is_raced():
    tagged = [
        x.stem for x in BOOK.glob("*.md") if "tags: [kernel]" in x.read_text("utf-8")
    ]
    assert sorted(tagged) == PAGES
    for page in PAGES:
        for source in kernel_cells(page):
            assert len(source.splitlines()) <= LONGEST, page


def test_a_wrong_kernel_is_not_timed():
    steps = Steps(lambda: np.zeros(3), lambda: np.ones(3), bytes=48)
    with pytest.raises(Mismatch):
        ladders.contest(replace(ladders.CASES[0], steps=lambda _: steps), 1, False)


def test_a_kernel_under_four_fifths_of_the_librarys_speed_misses():
    cases = tuple(
        Result("ladders", name, 1, 8, {"tilebook": 1, "chapter": seconds}, {})
        for name, seconds in {"near": 1.2, "far": 1.3}.items()
    )
    scores = report.scores(Results("", "", "", {}, "oneDNN", cases, {}), "ladders")
    assert [(x.case, x.missed) for x in scores] == [("near", False), ("far", True)]
