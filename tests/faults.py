"""Tell an error that tilebook raised on purpose from one that slipped through it."""

import dis
import re


def is_ours(error):
    """Whether it started at a `raise` in the library. One from `int()` or from NumPy's
    C code has no frame of its own, so the last instruction is what tells."""
    last = error.__traceback__
    while last.tb_next:
        last = last.tb_next
    frame = last.tb_frame
    instruction = dis.opname[frame.f_code.co_code[last.tb_lasti]]
    package = frame.f_globals["__name__"].partition(".")[0]
    return package == "tilebook" and instruction == "RAISE_VARARGS"


def assert_ours(error):
    """Nor may it pass on the words of another error, as if they were an explanation.
    Only those of a regular expression or a file are worth quoting."""
    assert is_ours(error), f"{error!r} is not raised by tilebook"
    cause = error
    while cause := cause.__context__:
        if not (is_ours(cause) or isinstance(cause, re.error | OSError)):
            assert str(cause) not in str(error), f"{error!r} only repeats {cause!r}"
