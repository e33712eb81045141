"""Exercises of the appendix on logs."""

import math
import re
from collections.abc import Iterator
from itertools import product

from tilebook.testing.exercises import Case, Exercise


def logged_primitive(line: str) -> str:
    fields = line.split(",")
    return fields[fields.index("exec") + 2]


def _lines() -> Iterator[Case]:
    starts = "onednn_verbose,v1,primitive", "dnnl_verbose", "onednn_verbose,17.5"
    for start, name in product(starts, ("reorder", "matmul")):
        yield (f"{start},exec,cpu,{name},jit:uni,undef,...,0.25",)


def logged_weights(problem: str) -> tuple[int, ...]:
    size = {name: int(n) for name, n in re.findall(r"([a-z]+)(\d+)", problem)}
    return size["oc"], size["ic"], size["kh"], size["kw"]


def _problems() -> Iterator[Case]:
    for ic, oc, kh, kw in product((3, 64), (8, 128), (1, 3), (1, 5)):
        height, width = (
            f"ih9oh{10 - kh}kh{kh}sh1dh0ph0",
            f"iw9ow{10 - kw}kw{kw}sw1dw0pw0",
        )
        yield (f"mb2_ic{ic}oc{oc}_{height}_{width}",)


def logged_scales(attribute: str, shape: tuple[int, ...]) -> int:
    mask = int(attribute.split(":")[2])
    return math.prod(size for axis, size in enumerate(shape) if mask >> axis & 1)


def _attributes() -> Iterator[Case]:
    for shape in ((5, 3), (2, 5, 3), (2, 8, 4, 3, 3)):
        for mask in range(4):
            yield f"attr-scales:wei:{mask}:f32", shape


EXERCISES = (
    Exercise(logged_primitive, _lines),
    Exercise(logged_weights, _problems),
    Exercise(logged_scales, _attributes),
)
