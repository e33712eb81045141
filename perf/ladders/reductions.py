"""The ladder of softmax."""

from functools import partial
from typing import Any

import numpy as np

import tilebook as tb
from perf.ladders._ladder import Ladder, Steps, into
from tilebook.testing import bounds


def _softmax(chapter: Any) -> Steps:
    x = 4 * np.random.default_rng(0).standard_normal((512, 1000), np.float32)
    y = np.full_like(x, np.nan)
    return Steps(
        partial(chapter.three_passes, x, y),
        partial(tb.softmax, x, out=y),
        bytes=2 * x.nbytes,
        logical=into(y),
        allowed=bounds.softmax(x),
    )


LADDERS = [Ladder("15-reductions", "softmax 512x1000 f32", _softmax)]
