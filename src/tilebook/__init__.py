"""Blocked layouts and the primitives of a deep-learning kernel library."""

from tilebook import testing
from tilebook.api.attention import attention
from tilebook.api.binary import binary
from tilebook.api.brgemm import brgemm
from tilebook.api.concat import concat
from tilebook.api.conv import conv
from tilebook.api.creation import asarray, empty, from_buffer
from tilebook.api.matmul import matmul
from tilebook.api.normalize import layer_norm, rms_norm, softmax
from tilebook.api.pack import pack_weights
from tilebook.api.plan import Plan, plan
from tilebook.api.pool import pool
from tilebook.api.post_ops import Binary, Eltwise, Sum
from tilebook.api.quantize import dequantize, quantize
from tilebook.api.reduce import reduce
from tilebook.api.reorder import reorder
from tilebook.api.shuffle import shuffle
from tilebook.api.tensor import Tensor
from tilebook.core.broadcast import classify_broadcast, explain_broadcast
from tilebook.core.granularity import Granularity
from tilebook.core.layout import Layout
from tilebook.core.quant import Quant
from tilebook.core.threads import get_num_threads, set_num_threads
from tilebook.dispatch import available_backends
from tilebook.formats import gguf

__all__ = [
    "Binary",
    "Eltwise",
    "Granularity",
    "Layout",
    "Plan",
    "Quant",
    "Sum",
    "Tensor",
    "asarray",
    "attention",
    "available_backends",
    "binary",
    "brgemm",
    "classify_broadcast",
    "concat",
    "conv",
    "dequantize",
    "empty",
    "explain_broadcast",
    "from_buffer",
    "get_num_threads",
    "gguf",
    "layer_norm",
    "matmul",
    "pack_weights",
    "plan",
    "pool",
    "quantize",
    "reduce",
    "reorder",
    "rms_norm",
    "set_num_threads",
    "shuffle",
    "softmax",
    "testing",
]
