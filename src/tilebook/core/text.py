"""Text for a reader."""


class Text(str):
    """A string that a notebook shows as it would print it."""

    def __repr__(self) -> str:
        return str(self)


def counted(number: int, noun: str) -> str:
    """
    >>> counted(1, "row"), counted(2048, "row"), counted(2, "pass")
    ('1 row', '2,048 rows', '2 passes')
    """
    ending = "" if number == 1 else "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{ending}"
