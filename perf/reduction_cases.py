"""The suites of reductions, with shapes from BERT, ViT, Llama and ResNet."""

from dataclasses import dataclass

from perf.cases import Shape
from perf.goals import Goal

_FLOATS = "f32", "bf16"


@dataclass(frozen=True)
class Rows:
    """A softmax, a norm or a reduce.

    >>> Rows("reduce", "resnet", "mean", (8, 64, 7, 7), (2, 3), "bf16", "nhwc").name
    'resnet mean 8x64x7x7 over 2,3 nhwc bf16'
    """

    primitive: str
    network: str
    op: str
    shape: Shape
    axes: tuple[int, ...]
    dtype: str
    tag: str = "abx"

    @property
    def name(self) -> str:
        sizes, axes = "x".join(map(str, self.shape)), ",".join(map(str, self.axes))
        tag = f" {self.tag}" * (self.tag != "abx")
        return f"{self.network} {self.op} {sizes} over {axes}{tag} {self.dtype}"


@dataclass(frozen=True)
class Pool:
    """Square windows.

    >>> Pool("resnet", "max", (1, 64, 112, 112), 3, 2, 1, "u8", "nhwc").name
    'resnet max 1x64x112x112 k3s2p1 nhwc u8'
    """

    network: str
    op: str
    shape: Shape
    taps: int
    stride: int
    padding: int
    dtype: str
    tag: str
    primitive = "pool"

    @property
    def name(self) -> str:
        sizes = "x".join(map(str, self.shape))
        window = f"k{self.taps}s{self.stride}p{self.padding}"
        return f"{self.network} {self.op} {sizes} {window} {self.tag} {self.dtype}"


_SOFTMAX = [
    ("bert", "softmax", (8, 12, 128, 128), (3,)),  # the scores of attention
    ("bert", "softmax", (1, 12, 384, 384), (3,)),
    ("vit", "softmax", (1, 12, 197, 197), (3,)),
    ("llama", "softmax", (1, 32, 512, 512), (3,)),
    ("llama", "softmax", (1, 32, 1, 2048), (3,)),  # one new token
    ("llama", "softmax", (1, 128256), (1,)),  # the next token's logits
    ("llama", "log_softmax", (64, 32000), (1,)),
    ("resnet", "softmax", (256, 1000), (1,)),
    ("resnet", "softmax", (1, 21, 128, 128), (1,)),  # a class for each pixel
]
_NORMS = [
    ("bert", "layer_norm", (128, 768), (1,)),
    ("bert", "layer_norm", (3072, 768), (1,)),
    ("bert", "layer_norm", (8192, 1024), (1,)),
    ("vit", "layer_norm", (197, 768), (1,)),
    ("vit", "layer_norm", (1576, 384), (1,)),
    ("llama", "rms_norm", (16, 4096), (1,)),
    ("llama", "rms_norm", (512, 2048), (1,)),
    ("llama", "rms_norm", (2048, 4096), (1,)),
]
_REDUCE = [
    ("bert", "mean", (8, 384, 768), (2,), "abx"),
    ("bert", "mean", (8, 384, 768), (1,), "abx"),  # a sentence's embedding
    ("vit", "mean", (8, 197, 768), (1,), "abx"),
    ("vit", "sum", (12, 197, 197), (2,), "abx"),
    ("llama", "max", (16, 32000), (1,), "abx"),
    ("llama", "sum", (2048, 2048), (0, 1), "abx"),
    ("resnet", "mean", (8, 2048, 7, 7), (2, 3), "nchw"),
    ("resnet", "mean", (8, 2048, 7, 7), (2, 3), "nhwc"),
    ("resnet", "sum", (8, 64, 56, 56), (0, 2, 3), "nchw"),  # a batch norm's statistics
]
_POOL = [
    ("resnet", "max", (1, 64, 112, 112), 3, 2, 1),
    ("resnet", "max", (8, 64, 112, 112), 3, 2, 1),
    ("resnet", "avg", (4, 256, 56, 56), 2, 2, 0),  # ResNet-D's shortcut
    ("resnet", "avg", (8, 2048, 7, 7), 7, 1, 0),
]
_POOLED = [
    *(("f32", tag) for tag in ("nchw", "nhwc", "nChw16c")),
    *(("bf16", tag) for tag in ("nchw", "nhwc")),
    ("u8", "nhwc"),
]

SUITES: dict[str, list[Rows] | list[Pool]] = {
    "softmax": [Rows("softmax", *x, dtype) for x in _SOFTMAX for dtype in _FLOATS],
    "norm": [Rows("norm", *x, dtype) for x in _NORMS for dtype in _FLOATS],
    "reduce": [
        Rows("reduce", network, op, shape, axes, dtype, tag)
        for network, op, shape, axes, tag in _REDUCE
        for dtype in _FLOATS
    ],
    "pool": [Pool(*x, *how) for x in _POOL for how in _POOLED],
}
GOALS = {
    suite: [Goal("oneDNN", mean, 0.8, kind="without fallback")]
    for suite, mean in {"softmax": 1.4, "norm": 1.1, "reduce": 1.2, "pool": 1.2}.items()
}
