"""The definition of every tilebook primitive, in NumPy.

These functions take plain arrays and numbers and import nothing from `tilebook`, so
they are an independent witness for its kernels. They are written to be read: they
expect valid arguments and make as many temporaries as they like.
"""

from ._blocking import block, unblock
from ._concat import concat
from ._convert import convert
from ._nibbles import pack, unpack
from ._reorder import reorder
from ._shuffle import shuffle, unshuffle

__all__ = [
    "block",
    "concat",
    "convert",
    "pack",
    "reorder",
    "shuffle",
    "unblock",
    "unpack",
    "unshuffle",
]
