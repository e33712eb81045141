"""The definition of every tilebook primitive, in NumPy.

These functions take plain arrays and numbers and import nothing from `tilebook`, so
they are an independent witness for its kernels. They are written to be read: they
expect valid arguments and make as many temporaries as they like.
"""

from ._binary import binary, sum_post_op
from ._blocking import block, unblock
from ._broadcast import classify_broadcast
from ._concat import concat
from ._convert import convert
from ._eltwise import eltwise, eltwise_float64
from ._nibbles import pack, unpack
from ._reorder import reorder
from ._shuffle import shuffle, unshuffle

__all__ = [
    "binary",
    "block",
    "classify_broadcast",
    "concat",
    "convert",
    "eltwise",
    "eltwise_float64",
    "pack",
    "reorder",
    "shuffle",
    "sum_post_op",
    "unblock",
    "unpack",
    "unshuffle",
]
