"""From a problem to loops and epilogue stages, for both fast back ends."""


class Declined(Exception):
    """An implementation does not take this problem. The message says why."""


class Unrelated(Declined):
    """It serves another kind of problem altogether, so a plan does not mention it."""
