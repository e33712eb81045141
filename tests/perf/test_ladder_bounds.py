"""Where the last bits depend on the kernel, both sides of a ladder keep a bound."""

import numpy as np
import pytest

from perf.contest import Mismatch
from perf.ladders._ladder import Ladder, Steps, contest
from tilebook.testing import bounds

RIGHT = np.full(4, 0.25, np.float32)
NEAR, FAR = np.nextafter(RIGHT, 1), RIGHT * np.float32(1.001)


def race(chapter, library):
    allowed = bounds.softmax(np.zeros(4, np.float32))
    steps = Steps(lambda: chapter, lambda: library, bytes=32, allowed=allowed)
    return contest(Ladder("15-reductions", "softmax", lambda _: steps), 1, False)


def test_the_last_bit_may_differ():
    assert list(race(NEAR, RIGHT).rivals) == ["tilebook", "chapter"]


@pytest.mark.parametrize(
    ("chapter", "library", "culprit"),
    [(FAR, RIGHT, "chapter"), (RIGHT, FAR, "library")],
)
def test_a_kernel_outside_the_bound_is_not_timed(chapter, library, culprit):
    with pytest.raises(Mismatch, match=f"the {culprit}'s kernel"):
        race(chapter, library)
