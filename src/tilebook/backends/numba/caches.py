"""The sizes of this CPU's data caches."""

from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

_DESCRIPTIONS = Path("/sys/devices/system/cpu/cpu0/cache")


class Caches(NamedTuple):
    """In bytes: as much of each as one core can count on."""

    first: int
    second: int
    last: int


@cache
def cache_sizes(descriptions: Path = _DESCRIPTIONS) -> Caches:
    """As Linux describes them, or else common ones."""
    sizes = {"1": 32 << 10, "2": 512 << 10, "3": 24 << 20}
    for folder in descriptions.glob("index*"):
        with suppress(OSError, ValueError):
            tier, kind, size = (
                (folder / name).read_text().strip()
                for name in ("level", "type", "size")
            )
            if kind != "Instruction":
                sizes[tier] = int(size.removesuffix("K")) << 10
    # A cache above these limits is one that several cores share, or very many.
    return Caches(
        first=max(sizes["1"], 16 << 10),
        second=min(max(sizes["2"], 256 << 10), 2 << 20),
        last=min(max(sizes["3"], 8 << 20), 32 << 20),
    )
