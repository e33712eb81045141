"""The suite `sizes`: one problem of each primitive, grown from cache to memory."""

from dataclasses import dataclass

from perf.cases import Case
from perf.reduction_cases import Pool, Rows
from perf.workloads import Layer, Product, Scaled

SUITE = "sizes"
# Past either of these, a call of the reference can take seconds.
REFERENCE_BYTES, REFERENCE_FLOPS = 2**25, 10**9


@dataclass(frozen=True)
class Blocks:
    """The sum of `count` products, each of an M x K block and a K x N one.

    >>> Blocks(8, 64, 32, 16).name
    '8x(64x32x16) f32'
    """

    count: int
    m: int
    n: int
    k: int
    primitive = "brgemm"

    @property
    def name(self) -> str:
        return f"{self.count}x({self.m}x{self.n}x{self.k}) f32"


_Problem = Case | Scaled | Product | Blocks | Layer | Rows | Pool


@dataclass(frozen=True)
class Sized:
    """A case for all back ends. The first word of its name says which plot it is in."""

    case: _Problem
    primitive = SUITE

    @property
    def name(self) -> str:
        return f"{self.case.primitive} {self.case.name}"


def thread_counts(cores: int) -> list[int]:
    """
    >>> thread_counts(1), thread_counts(2), thread_counts(12)
    ([1], [1, 2], [1, 2, 4, 8, 12])
    """
    return sorted({cores, *(2**power for power in range(cores.bit_length()))})


# Batch and side of 64 channels: each about eight times the last.
_IMAGES = (1, 10), (1, 28), (2, 56), (16, 56), (128, 56)
_SHAPES = [(batch, 64, side, side) for batch, side in _IMAGES]
_HALVES = [(batch, 32, side, side) for batch, side in _IMAGES]
_PROBLEMS: list[_Problem] = [
    *(Case("reorder", (x,), "nchw", "nhwc") for x in _SHAPES),
    *(Case("concat", (x, x), "nhwc", "nhwc") for x in _HALVES),
    *(Case("shuffle", (x,), "nhwc", "nhwc") for x in _SHAPES),
    *(
        Case("binary", (x, (1, 64, 1, 1)), "nhwc", "nhwc", variant="per_oc")
        for x in _SHAPES
    ),
    *(Scaled("quantize", x, "nhwc", "nhwc", "f32", "u8", None, 128) for x in _SHAPES),
    *(Product("matmul", n, n, n) for n in (64, 128, 256, 512, 1024, 2048)),
    *(Blocks(count, 256, 256, 64) for count in (2, 8, 32, 128, 512)),
    *(
        Layer("conv", "resnet", batch, 64, 64, side, 3, 1)
        for batch, side in ((1, 7), (1, 28), (2, 56), (8, 56), (32, 56))
    ),
    *(Rows("reduce", "resnet", "sum", x, (2, 3), "f32", "nchw") for x in _SHAPES),
    *(Pool("resnet", "max", x, 3, 2, 0, "f32", "nhwc") for x in _SHAPES),
]
CASES = list(map(Sized, _PROBLEMS))
