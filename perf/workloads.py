"""The suites for quantization, products and OpenCL: few cases, one of each kind."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from perf.cases import Case, Shape

Block = tuple[int | None, ...]


def _times(sizes: Sequence[int | None]) -> str:
    return "x".join(str(size or "all") for size in sizes)


@dataclass(frozen=True)
class Scaled:
    """A reorder whose narrow sides have scales: one, or one for each index of `axis`.

    >>> Scaled("quantize", (1, 3, 8, 8), "nchw", "nhwc", "f32", "u8", 1, 128).name
    '1x3x8x8 nchw>nhwc f32>u8 axis=1 zp'
    """

    primitive: str
    shape: Shape
    src_tag: str
    dst_tag: str
    src_type: str
    dst_type: str
    axis: int | None = None
    zero_point: int = 0

    @property
    def name(self) -> str:
        tags = ">".join(dict.fromkeys((self.src_tag, self.dst_tag)))
        name = f"{_times(self.shape)} {tags} {self.src_type}>{self.dst_type}"
        axis = "" if self.axis is None else f" axis={self.axis}"
        return name + axis + " zp" * bool(self.zero_point)


@dataclass(frozen=True)
class Search:
    """Find a scale for each block of an f32 matrix, and quantize it.

    >>> Search((64, 64), "s8", (1, None)).name
    '64x64 s8 block=1xall'
    """

    shape: Shape
    dtype: str
    block: Block
    primitive = "find_scales"

    @property
    def scale_dtype(self) -> str:
        return "e8m0" if self.dtype == "f4_e2m1" else "f32"

    @property
    def name(self) -> str:
        dtype = "mxfp4" if self.dtype == "f4_e2m1" else self.dtype
        return f"{_times(self.shape)} {dtype} block={_times(self.block)}"


@dataclass(frozen=True)
class Product:
    """An M x K matrix times K x N weights, named `MxNxK`.

    >>> Product("matmul_int4", 1, 64, 32, "f32", "s4", group=32).name
    '1x64x32 f32:s4 group=32'
    """

    primitive: str
    m: int
    n: int
    k: int
    src_type: str = "f32"
    weights_type: str = "f32"
    transposed: bool = False  # the weights lie as N x K, as in x @ W.T
    group: int = 0  # weights that share a scale, along K
    activation: str = ""  # with a bias before it
    requantize: bool = False  # to u8

    @property
    def name(self) -> str:
        weights = "mxfp4" if self.weights_type == "f4_e2m1" else self.weights_type
        types = ":".join(dict.fromkeys((self.src_type, weights)))
        words = [_times((self.m, self.n, self.k)), types + ">u8" * self.requantize]
        words += ["W.T"] * self.transposed + [f"group={self.group}"] * bool(self.group)
        return " ".join(words + [f"bias+{self.activation}"] * bool(self.activation))


@dataclass(frozen=True)
class Layer:
    """A square convolution with a bias, padded by half a filter on each side.

    >>> Layer("conv", "mobilenet", 8, 64, 64, 112, 3, 2, groups=64).name
    'mobilenet 8x64x112x112>64 3x3 s2 dw'
    """

    primitive: str
    network: str
    batch: int
    channels: int
    outputs: int
    side: int
    taps: int
    stride: int
    groups: int = 1

    @property
    def name(self) -> str:
        shape = _times((self.batch, self.channels, self.side, self.side))
        how = f"{self.taps}x{self.taps} s{self.stride}" + " dw" * (self.groups > 1)
        return f"{self.network} {shape}>{self.outputs} {how}"

    @property
    def flops(self) -> int:
        """Without the taps in the padding, which a kernel may skip.

        >>> Layer("conv", "", 1, 1, 1, 2, 3, 1).flops  # 4 outputs of 4 taps each
        32
        """
        corners = range(-(self.taps // 2), self.side - self.taps // 2, self.stride)
        inside = sum(
            0 <= at + t < self.side for at in corners for t in range(self.taps)
        )
        pairs = self.outputs * self.channels // self.groups
        return 2 * self.batch * pairs * inside**2


@dataclass(frozen=True)
class OnDevice:
    """A case of another suite, on OpenCL tensors."""

    case: Case | Scaled
    primitive = "opencl"

    @property
    def name(self) -> str:
        return f"{self.case.primitive} {self.case.name}"


Workload = Scaled | Search | Product | Layer | OnDevice

_SMALL, _LARGE, _WEIGHTS = (1, 64, 56, 56), (32, 64, 56, 56), (4096, 4096)
_SCALED = [
    Scaled("quantize", (1, 3, 224, 224), "nchw", "nhwc", "f32", "u8", None, 128),
    Scaled("quantize", _SMALL, "nhwc", "nhwc", "f32", "u8", None, 128),
    Scaled("quantize", _SMALL, "nchw", "nchw", "f32", "s8", 1),
    Scaled("quantize", _SMALL, "nhwc", "nhwc", "f32", "s8", 1),
    Scaled("quantize", _SMALL, "nchw", "nChw16c", "f32", "s8"),
    Scaled("quantize", _SMALL, "nhwc", "nchw", "u8", "f32", None, 128),
    Scaled("quantize", _SMALL, "nhwc", "nhwc", "u8", "s8"),
    Scaled("quantize", _LARGE, "nhwc", "nhwc", "f32", "u8", None, 128),
    Scaled("quantize", _LARGE, "nchw", "nhwc", "f32", "u8", None, 128),
    Scaled("quantize", _LARGE, "nhwc", "nhwc", "s8", "f32", 1),
    Scaled("quantize", (256, 256, 3, 3), "oihw", "OIhw4i16o4i", "f32", "s8", 0),
    Scaled("quantize", (768, 3072), "ab", "ab", "f32", "s8", 1),
    Scaled("quantize", (768, 3072), "ab", "ab", "bf16", "s8", 0),
    Scaled("quantize", (768, 768), "ab", "ab", "f32", "f8_e4m3"),
    Scaled("quantize", _WEIGHTS, "ab", "ab", "f32", "s8", 0),
]

# M, N, K.
_SQUARES = [(n, n, n) for n in (64, 128, 256, 512, 1024, 2048)]
_ODD = [(127, 131, 129), (513, 511, 769)]
_BERT = [(128, 768, 768), (128, 3072, 768), (384, 768, 3072)]
_RESNET = [(3136, 64, 576), (196, 256, 2304), (49, 2048, 512)]
_FEW_ROWS = [(1, 3072, 768), (4, 3072, 768), (16, 3072, 768), (1, 4096, 4096)]
_SIZES = _SQUARES + _ODD + _BERT + _RESNET + _FEW_ROWS
# SmolLM2's matrices for a token and for a prompt, and one of a larger model's.
_LANGUAGE_MODELS = [
    *[(1, 576, 576), (1, 3072, 576), (1, 576, 1536), (1, 49152, 576), (1, 4096, 4096)],
    *[(4, 3072, 576), (128, 576, 576), (128, 3072, 576), (128, 576, 1536)],
]
_TRANSPOSED = [(1024, 1024, 1024), (128, 3072, 768), (1, 3072, 768), (16, 3072, 768)]

# Channels, outputs, side of the input, taps, stride.
_RESNET_18: list[tuple[int, ...]] = [(3, 64, 224, 7, 2), (64, 64, 56, 3, 1)]
for _c, _side in (64, 56), (128, 28), (256, 14):
    _RESNET_18 += [(_c, 2 * _c, _side, taps, 2) for taps in (3, 1)]
    _RESNET_18 += [(2 * _c, 2 * _c, _side // 2, 3, 1)]
# The same for a depthwise 3x3 layer, whose 1x1 layer then gives the outputs.
_MOBILENET_V1 = [
    (32, 64, 112, 1),
    (64, 128, 112, 2),
    (128, 128, 56, 1),
    (128, 256, 56, 2),
    (256, 256, 28, 1),
    (256, 512, 28, 2),
    (512, 512, 14, 1),
    (512, 1024, 14, 2),
    (1024, 1024, 7, 1),
]


def _layers(suite: str) -> list[Layer]:
    mobilenet: list[tuple[int, ...]] = [(3, 32, 224, 3, 2)]
    for c, outputs, side, stride in _MOBILENET_V1:
        mobilenet += (c, c, side, 3, stride, c), (c, outputs, side // stride, 1, 1)
    networks = {"resnet": _RESNET_18, "mobilenet": mobilenet}
    return [
        Layer(suite, network, batch, *layer)
        for network, batch in product(networks, (1, 8))
        for layer in networks[network]
    ]


def _products(suite: str, src: str = "f32", weights: str = "f32") -> list[Product]:
    return [Product(suite, *size, src, weights) for size in _SIZES]


def _narrow_weights(m: int, n: int, k: int, dtype: str, group: int) -> Product:
    return Product("matmul_int4", m, n, k, "f32", dtype, group=group)


def _epilogue(src: str, weights: str, activation: str, requantize: bool) -> Product:
    head = "matmul_epilogue", 1024, 1024, 1024, src, weights
    return Product(*head, activation=activation, requantize=requantize)


_SHUFFLENET = (32, 112, 56, 56)
_ON_DEVICE: list[Case | Scaled] = [
    Case("reorder", (_LARGE,), "nchw", "nhwc"),
    Case("reorder", (_LARGE,), "nhwc", "nchw"),
    Case("reorder", (_LARGE,), "nchw", "nChw16c"),
    Case("reorder", (_LARGE,), "nhwc", "nhwc", "f32", "bf16"),
    Case("reorder", (_WEIGHTS,), "ab", "ba"),
    Case("concat", (_SHUFFLENET, (32, 24, 56, 56)), "nchw", "nchw"),
    Case("concat", (_SHUFFLENET, (32, 24, 56, 56)), "nhwc", "nhwc"),
    Case("shuffle", (_SHUFFLENET,), "nchw", "nchw"),
    Case("shuffle", (_SHUFFLENET,), "nhwc", "nhwc"),
    Case("binary", (_LARGE, _LARGE), "nchw", "nchw", variant="no_broadcast"),
    Case("binary", (_LARGE, (1, 64, 1, 1)), "nhwc", "nhwc", variant="per_oc"),
    Scaled("quantize", _LARGE, "nhwc", "nhwc", "f32", "u8", None, 128),
    Scaled("quantize", _WEIGHTS, "ab", "ab", "f32", "s8", 0),
]

DEVICE_SUITES = ("opencl", "opencl_gemm")
SUITES: dict[str, Sequence[Workload]] = {
    "quantize": _SCALED,
    "find_scales": [
        Search(_WEIGHTS, "s8", (None, None)),
        Search(_WEIGHTS, "s8", (1, None)),
        Search(_WEIGHTS, "s8", (None, 1)),
        Search(_WEIGHTS, "s4", (1, 32)),
        Search(_WEIGHTS, "s4", (32, 1)),
        Search(_WEIGHTS, "u4", (1, 128)),
        Search(_WEIGHTS, "f4_e2m1", (1, 32)),
    ],
    "matmul": _products("matmul")
    + [Product("matmul", *size, transposed=True) for size in _TRANSPOSED],
    "matmul_packed": _products("matmul_packed"),
    "matmul_int8": _products("matmul_int8", "u8", "s8"),
    "matmul_bf16": _products("matmul_bf16", "bf16", "bf16"),
    "matmul_int4": [
        _narrow_weights(1, 4096, 4096, "s4", 32),
        _narrow_weights(1, 4096, 4096, "u4", 128),
        _narrow_weights(1, 4096, 4096, "f4_e2m1", 32),
        _narrow_weights(1, 4096, 4096, "s8", 4096),
        _narrow_weights(4, 4096, 4096, "s4", 32),
        _narrow_weights(16, 4096, 4096, "s4", 32),
        _narrow_weights(1, 1536, 576, "s4", 32),  # SmolLM2's, which fits in cache
        _narrow_weights(128, 1536, 576, "s4", 32),
    ],
    "matmul_grouped": [
        Product("matmul_grouped", *size, "s8", dtype, group=32)
        for size, dtype in product(_LANGUAGE_MODELS, ("s4", "s8"))
    ],
    "matmul_epilogue": [
        _epilogue("f32", "f32", "relu", False),
        _epilogue("f32", "f32", "gelu_tanh", False),
        _epilogue("f32", "f32", "relu", True),
        _epilogue("u8", "s8", "relu", True),
    ],
    "conv": _layers("conv"),
    "conv_int8": _layers("conv_int8"),
    "conv_bf16": _layers("conv_bf16"),
    "opencl": list(map(OnDevice, _ON_DEVICE)),
    "opencl_gemm": [
        Product("opencl_gemm", 1024, 1024, 1024, transposed=transposed)
        for transposed in (False, True)
    ],
}
