"""The suite that races each chapter's last step against the library, on one thread.

The kernels are those that a reader sees: the cells of the chapter that have the tag
`kernel`. A module of this folder lists the cases of some chapters as `LADDERS`.
"""

from importlib import import_module
from pkgutil import iter_modules

from perf.ladders._ladder import SUITE, Ladder, contest

__all__ = ["CASES", "SUITE", "Ladder", "contest"]

CASES: list[Ladder] = sorted(
    (
        ladder
        for module in iter_modules(__path__)
        if not module.name.startswith("_")
        for ladder in import_module(f"{__name__}.{module.name}").LADDERS
    ),
    key=lambda ladder: ladder.page,
)
