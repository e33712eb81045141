"""``TILEBOOK_VERBOSE``: print each call as oneDNN would, for ``tilebook log`` to read.

A kernel is wrapped when it is chosen. So plans and repeated calls are logged too, and
with the variable unset no call passes through this package.
"""

import os

OFF, CALLS, CHOICES = range(3)


def level() -> int:
    text = os.environ.get("TILEBOOK_VERBOSE", "").strip() or "0"
    if text not in ("0", "1", "2"):
        raise ValueError(
            f"TILEBOOK_VERBOSE is {text!r}. Set it to 1 to log each call, to 2 to log "
            "the choice of its kernel too, or to 0."
        )
    return int(text)
