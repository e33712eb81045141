"""Property tests that Oclgrind can afford: it takes a millisecond for an element."""

import os

from hypothesis import HealthCheck, assume, settings

from tests.support import THOROUGH

REPORTS = os.environ.get("OCLGRIND_LOG")  # set by `oclgrind --log`

_EXAMPLES = (100 if THOROUGH else 5) if REPORTS else (300 if THOROUGH else 20)
_ROOM = 4000 if THOROUGH else 300

affordable = settings(max_examples=_EXAMPLES, suppress_health_check=list(HealthCheck))


def assume_affordable(elements):
    assume(not REPORTS or 8 <= elements <= _ROOM)
