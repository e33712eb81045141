"""Convolution by the reference."""

from typing import Any

from numpy.typing import NDArray

import tilebook_reference as ref
from tilebook.backends import Implementation, Kernel
from tilebook.backends.reference.chain import Call
from tilebook.backends.reference.product import (
    factor,
    finished,
    outer_scale,
    scaled,
)
from tilebook.problems.conv import Conv


def _build(problem: Conv) -> Kernel:
    stride, dilation, before, after = zip(*problem.slides, strict=True)
    padding = list(zip(before, after, strict=True))
    summed = range(1, len(problem.dst.layout.shape))

    def product(call: Call) -> NDArray[Any]:
        x, w = (factor(call, problem, k) for k in (1, 2))
        total = ref.conv(x, w, stride, padding, dilation, problem.groups)
        by_image, by_output = (outer_scale(call, k, *summed) for k in (1, 2))
        return scaled(problem, total, by_image, by_output.swapaxes(0, 1))

    return finished(product, problem)


IMPLEMENTATIONS = (Implementation("numpy", _build),)
