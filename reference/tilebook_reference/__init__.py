"""The definition of every tilebook primitive, in NumPy.

These functions take plain arrays and numbers and import nothing from `tilebook`, so
they are an independent witness for its kernels. They are written to be read: they
expect valid arguments and make as many temporaries as they like.
"""

from ._attention import attention, attention_scores
from ._binary import binary, sum_post_op
from ._blocking import block, unblock
from ._broadcast import classify_broadcast
from ._concat import concat
from ._conv import conv
from ._convert import convert
from ._eltwise import eltwise, eltwise_float64
from ._matmul import brgemm, matmul, scaled_matmul
from ._nibbles import pack, unpack
from ._normalize import layer_norm, rms_norm, softmax
from ._pool import pool
from ._quantize import dequantize, find_scales, quantize, scales_for_range, spread
from ._reduce import reduce
from ._reorder import reorder
from ._shuffle import shuffle, unshuffle

__all__ = [
    "attention",
    "attention_scores",
    "binary",
    "block",
    "brgemm",
    "classify_broadcast",
    "concat",
    "conv",
    "convert",
    "dequantize",
    "eltwise",
    "eltwise_float64",
    "find_scales",
    "layer_norm",
    "matmul",
    "pack",
    "pool",
    "quantize",
    "reduce",
    "reorder",
    "rms_norm",
    "scaled_matmul",
    "scales_for_range",
    "shuffle",
    "softmax",
    "spread",
    "sum_post_op",
    "unblock",
    "unpack",
    "unshuffle",
]
