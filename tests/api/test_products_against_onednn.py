"""Matmul, brgemm and conv against the real oneDNN, bit for bit.

Values are small integers and scales are powers of two, so no order of summing matters.
Weights stay within 64, past which oneDNN's int8 sums saturate without VNNI.
"""

from typing import NamedTuple

import numpy as np

import tilebook as tb
from tests.against_onednn import assert_same, cases, oracle, powers, thorough_backends
from tests.support import TYPES

M, N, K = 7, 19, 64
RANGES = {"u8": (0, 256), "s8": (-64, 65), "s4": (-8, 8), "u4": (0, 16)}
Q = tb.Quant


class Operand(NamedTuple):
    shape: tuple[int, ...]
    dtype: str = "f32"
    quant: tb.Quant | None = None
    tag: str = "abx"

    def tensor(self, seed):
        bounds = RANGES.get(self.dtype, (-4, 5))
        values = np.random.default_rng(seed).integers(*bounds, self.shape)
        stored = values.astype(TYPES[self.dtype])
        return tb.asarray(tb.reorder(stored, self.tag, backend="reference"), self.quant)


def chain(onednn, shape):
    """A post-op of each kind: ours, and oneDNN's."""
    rhs = Operand((1, shape[1], *[1] * (len(shape) - 2))).tensor(4)
    ours = [tb.Sum(0.5, stored=True), tb.Eltwise("relu", 0.25), tb.Binary("add", rhs)]
    return ours, [("sum", 0.5, 0), ("relu", 0.25, 0), ("add", onednn.wrap(rhs))]


IN_GROUPS = Q(powers(2 * N), mask=3, groups=(32, 1))
# Source, weights, result, and whether a bias and post-ops follow.
MATMULS = {
    "f32": (Operand((M, K)), Operand((K, N), tag="ba"), Operand((M, N)), True),
    "requantized": (
        Operand((M, K), "u8", Q(2**-4, 100)),
        Operand((K, N), "s8", Q(powers(N) / 32, axis=1)),
        Operand((M, N), "u8", Q(2, 90)),
        True,
    ),
    "int4 weights": (
        Operand((M, K)),
        Operand((K, N + 1), "s4", Q(powers(2 * N + 2), mask=3, groups=(32, 1))),
        Operand((M, N + 1)),
        False,
    ),
    "batch": (
        Operand((2, 1, M, K)),
        Operand((1, 3, K, N)),
        Operand((2, 3, M, N)),
        False,
    ),
    "s32": (
        Operand((M, 67), "s8"),
        Operand((67, N), "s8"),
        Operand((M, N), "s32"),
        False,
    ),
    "weights' zero point": (
        Operand((M, K), "u8", Q(0.5, 3)),
        Operand((K, N), "s8", Q(0.25, -2)),
        Operand((M, N)),
        False,
    ),
    "int8 in groups": (
        Operand((M, K), "u8"),
        Operand((K, N), "s8", IN_GROUPS),
        Operand((M, N)),
        False,
    ),
    "bf16": (Operand((M, K), "bf16"), Operand((K, N), "bf16"), Operand((M, N)), True),
}


@cases(MATMULS, on_every_backend=2)
def test_matmul(onednn, backend, case):
    source, weights, result, fused = case
    a, w = source.tensor(0), weights.tensor(1)
    ours, theirs = result.tensor(2), result.tensor(2)
    bias = Operand((1, N)).tensor(3) if fused else None
    our_chain, their_chain = chain(onednn, ours.shape) if fused else ((), ())
    with oracle(onednn):
        operands = map(onednn.wrap, (a, w, theirs))
        onednn.matmul(*operands, bias and onednn.wrap(bias), their_chain).run()
    tb.matmul(a, w, bias=bias, post_ops=our_chain, out=ours, backend=backend)
    assert_same(ours, theirs)


@thorough_backends
def test_brgemm_is_a_matmul_over_all_its_blocks(onednn, backend):
    a, w, c = (Operand(s).tensor(n) for n, s in enumerate([(M, K), (K, N), (M, N)]))
    blocks = np.split(np.asarray(a), 4, axis=1), np.split(np.asarray(w), 4)
    ours = tb.brgemm(*blocks, c, beta=0.5, backend=backend)
    theirs = Operand((M, N)).tensor(2)
    with oracle(onednn):
        operands = map(onednn.wrap, (a, w, theirs))
        onednn.matmul(*operands, post_ops=[("sum", 0.5, 0)]).run()
    assert_same(ours, theirs)


class Conv(NamedTuple):
    x: Operand
    w: Operand
    y: Operand
    stride: tuple[int, ...]
    padding: tuple[tuple[int, int], ...]
    dilation: tuple[int, ...]
    groups: int = 1
    post_ops: bool = False


AROUND = (1, 1), (1, 1)
CONVS = {
    "f32": Conv(
        Operand((2, 5, 9, 8)),
        Operand((19, 5, 3, 2)),
        Operand((2, 19, 5, 7)),
        *((2, 1), ((1, 2), (0, 1)), (1, 2)),
        post_ops=True,
    ),
    "zero point in the padding": Conv(
        Operand((2, 8, 6, 6), "u8", Q(2**-4, 100), "axb"),
        Operand((19, 8, 3, 3), "s8", Q(powers(19) / 32, axis=0)),
        Operand((2, 19, 6, 6), "u8", Q(2, 90), "axb"),
        *((1, 1), AROUND, (1, 1)),
    ),
    "depthwise": Conv(
        Operand((1, 19, 7, 7), tag="axb"),
        Operand((19, 1, 3, 3)),
        Operand((1, 19, 4, 4), tag="axb"),
        *((2, 2), AROUND, (1, 1), 19),
    ),
    "depthwise int8": Conv(
        Operand((1, 16, 5, 5), "u8", Q(0.5, 7), "axb"),
        Operand((16, 1, 3, 3), "s8", Q(powers(16), axis=0)),
        Operand((1, 16, 5, 5), tag="axb"),
        *((1, 1), AROUND, (1, 1), 16),
    ),
    "1-D in groups": Conv(
        Operand((2, 6, 11)),
        Operand((9, 2, 3)),
        Operand((2, 9, 9)),
        *((1,), ((2, 0),), (2,), 3),
    ),
    "3-D and blocked": Conv(
        Operand((1, 9, 4, 5, 6), tag="aBx8b"),
        Operand((10, 9, 2, 3, 1)),
        Operand((1, 10, 3, 5, 3), tag="aBx8b"),
        *((1, 1, 2), ((0, 0), (1, 1), (0, 0)), (1, 1, 1)),
    ),
    "bf16": Conv(
        Operand((1, 8, 5, 5), "bf16", tag="axb"),
        Operand((8, 8, 3, 3), "bf16"),
        Operand((1, 8, 5, 5), tag="axb"),
        *((1, 1), AROUND, (1, 1)),
    ),
}


@cases(CONVS, on_every_backend=1)
def test_conv(onednn, backend, case):
    x, w = case.x.tensor(0), case.w.tensor(1)
    ours, theirs = case.y.tensor(2), case.y.tensor(2)
    bias = Operand(w.shape[:1]).tensor(3)
    our_chain, their_chain = chain(onednn, ours.shape) if case.post_ops else ((), ())
    how = {"stride": case.stride, "padding": case.padding, "dilation": case.dilation}
    filters = w.reshape(case.groups, -1, *w.shape[1:]) if case.groups > 1 else w
    with oracle(onednn):
        operands = list(map(onednn.wrap, (x, filters, theirs, bias)))
        free = "src", "weights", "dst"
        primitive = onednn.convolution(*operands, their_chain, free, **how)
        onednn.collect(primitive, operands[2])
    how |= {"groups": case.groups, "bias": bias, "post_ops": our_chain}
    assert_same(tb.conv(x, w, **how, out=ours, backend=backend), theirs)
