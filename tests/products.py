"""Random cases of matmul, brgemm and conv, each with its right answer.

The answers come from the definitions, and use none of the reference's products. A
`Recipe` fixes what a fast back end compiles; the seed draws all that is left. Most
examples compile something, so there are few, and Hypothesis would spend them on the
smallest shapes.
"""

from contextlib import nullcontext
from functools import reduce
from itertools import pairwise, product
from operator import add
from random import Random
from typing import NamedTuple

import ml_dtypes
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import tilebook as tb
import tilebook_reference as ref
from tests.cases import Operand
from tests.support import INTEGERS, THOROUGH, Memory, dtype_of
from tilebook.testing._strategies import Blocked, Strided

LENGTHS = (1, 2, 3, 5, 7, 8, 13, 16, 17, 31, 32, 33, 50, 64, 70)


class Recipe(NamedTuple):
    """A kind of tensor is a type, then `*` if it has scales, and `-` for zero points
    too. Its scales change along the sum only if `along_k` names its side."""

    a: str
    b: str
    dst: str
    steps: str = ""  # see `_chain`
    along_k: str = ""

    def __str__(self):
        return " ".join(filter(None, self)).replace(" ", ",")


RECIPES = [
    Recipe("f32", "f32", "f32"),
    Recipe("bf16", "bf16", "bf16", "bias relu sum"),
    Recipe("f16", "f8_e4m3*", "u4*-", "tensor number"),
    Recipe("f32", "u4*-", "f32", "bias", along_k="b"),
    Recipe("u8", "s8", "s32"),
    Recipe("u8*-", "s8*-", "u8*-", "bias quantized relu stored"),
    Recipe("s8*", "s4*-", "f32", along_k="ab"),
]
WIDE_RECIPES = [
    *RECIPES,
    Recipe("f32*", "f32*", "f16", "linear tensor", along_k="ab"),
    Recipe("f8_e5m2", "f8_e5m2", "f8_e4m3*", "sum"),
    Recipe("bf16", "f4_e2m1*", "f32", along_k="b"),
    Recipe("bf16", "s8*", "s8*-", "bias sum"),
    Recipe("s8*-", "f32", "f4_e2m1", "sum", along_k="a"),
    Recipe("s8", "s8", "s8"),
    Recipe("u8", "u8", "f32", "bias"),
    Recipe("s8*-", "u8", "s32", "number"),
    Recipe("u4", "s4*", "s4*", "stored"),
    Recipe("s32", "s32", "s32"),
    Recipe("s32*-", "s8*-", "f32", along_k="a"),
    Recipe("u8*-", "u8*-", "bf16", "bias tensor", along_k="b"),
]


def sweep(backend, primitive):
    """The recipes and seeds that a back end, or the simulator, can afford."""
    if backend == "reference" or THOROUGH:
        count = 100 if THOROUGH and backend != "oclgrind" else 8
        return list(product(WIDE_RECIPES, range(count)))
    # The three share their kernels, so each needs only some of the recipes.
    chosen, count = {
        "numba": ({Matmul: (2, 3, 6), Brgemm: (4, 6), Conv: (1, 5)}, 2),
        "opencl": ({Matmul: (0, 2, 3, 4, 6), Brgemm: (0, 6), Conv: (0, 1, 5)}, 4),
        "oclgrind": ({Matmul: (2, 3), Brgemm: (6,), Conv: (5,)}, 2),
    }[backend]
    return [(RECIPES[k], seed) for k in chosen[primitive] for seed in range(count)]


def random_format(random, shape, writable=False):
    """Often one that fast paths want; else blocked, or with any strides."""
    rank, how = len(shape), random.randrange(6)
    order = list(range(rank))
    if how < 3 or not rank:
        if how == 2:  # transposed, or channels last
            order = order[:1] + order[2:] + order[1:2] if rank > 2 else order[::-1]
        return Blocked(tuple(order))
    random.shuffle(order)
    if how == 3:
        sizes = random.sample((2, 3, 4, 8, 16), random.randint(1, 2))
        return Blocked(tuple(order), tuple((random.choice(order), n) for n in sizes))
    strides, reach = [0] * rank, 1
    for axis in order:
        if writable or random.random() > 0.15:
            step = random.choice((1, 1, 1, -1, 2, -2))
            strides[axis] = reach * step
            reach = reach * abs(step) * max(shape[axis], 1) + random.randint(0, 1)
    return Strided(tuple(strides), random.randint(0, 3))


class Side:
    """A random tensor in guarded memory, with a scale and zero point for each element.

    With `small`, its values are so few halves that sums of their products are exact.
    Its scales are the same all along the axes in `fixed`.
    """

    def __init__(self, random, shape, kind, *, small=True, fixed=(), writable=False):
        name, rng = kind.rstrip("*-"), np.random.default_rng(random.getrandbits(32))
        low, high = -4, 4
        if name in INTEGERS:
            info = ml_dtypes.iinfo(dtype_of(name))
            low, high = int(info.min), int(info.max)
            low, high = (max(low, -15), min(high, 15)) if small else (low, high)

        def numbers(shape):  # the limits are where narrow sums overflow
            ends = rng.choice([low, high], shape)
            return np.where(
                rng.random(shape) < 0.3, ends, rng.integers(low, high, shape)
            )

        operand = Operand(shape, name, random_format(random, shape, writable))
        self.memory = Memory(
            operand, numbers(shape).astype("i4").astype(dtype_of(name))
        )
        self.stored, self.quant = self.memory.values(), None
        self.block = [None] * len(shape)
        self.scale, self.zero = np.ones(shape, "f4"), np.zeros(shape, np.int64)
        if "*" not in kind:
            return
        for axis in set(range(len(shape))) - {a % (len(shape) or 1) for a in fixed}:
            self.block[axis] = random.choice((None, 1, 1, 3, 16, 32))
        grid = [-(-n // b) if b else 1 for n, b in zip(shape, self.block, strict=True)]
        scale = (
            rng.choice([0.5, 1, 2, -1], grid)
            if small
            else rng.uniform(0.002, 0.1, grid)
        )
        if not small and self.stored.size:
            scale *= rng.choice([1, 1, -1], grid)
        scale, zero = scale.astype("f4"), numbers(grid) * ("-" in kind)
        zero.flat[:1] |= "-" in kind
        self.quant = tb.Quant(scale, zero, block=self.block)
        self.scale, self.zero = (
            ref.spread(x, shape, self.block) for x in (scale, zero)
        )

    def __repr__(self):
        return f"{self.memory.operand} {self.quant or ''}"

    def values(self):
        return (self.stored.astype("f4") - self.zero.astype("f4")) * self.scale

    def factor(self, integer):
        """What is multiplied."""
        if integer:
            return self.stored.astype(np.int64) - self.zero
        return self.values().astype(np.float64)

    def changes(self, axis):
        """Where along an axis a new scale starts."""
        size = self.stored.shape[axis]
        return set(range(0, size, self.block[axis] or size or 1))


def _rounded(total):
    """An exact sum as the accumulator holds it."""
    if total.dtype == np.int64:
        return np.asarray(total).astype(np.int32)
    assert (total.astype("f4") == total).all()
    return np.asarray(total + 0.0, "f4")


def _scaled(total, a_scale, b_scale):
    return total.astype("f4") * a_scale * b_scale


def _groups(a, b):
    """The value of each stretch of an integer product that has one pair of scales."""
    x, y, p, q = a.factor(True), b.factor(True), a.scale, b.scale
    starts = a.changes(-1) | b.changes(-min(2, y.ndim))
    x, p = np.atleast_2d(x, p)
    y, q = (y[:, None], q[:, None]) if y.ndim == 1 else (y, q)
    for k, stop in pairwise([*sorted(starts), x.shape[-1]]):
        total = _rounded(x[..., k:stop] @ y[..., k:stop, :])
        yield _scaled(total, p[..., k, None], q[..., k, None, :])


def _in_order(groups, shape):
    total = reduce(add, groups) if groups else np.zeros(shape, "f4")
    return total.reshape(shape)


class Case:
    """Subclasses draw `inputs`, and give the `product` and the `call`."""

    def __init__(self, recipe, seed, lengths=LENGTHS, sizes=None):
        self.recipe, self.seed, self.lengths, self.sizes = recipe, seed, lengths, sizes
        self.random = Random(f"{type(self).__name__} {recipe} {seed}")
        self.integer = all(kind.rstrip("*-") in INTEGERS for kind in recipe[:2])
        self.quantized = "*" in recipe.a + recipe.b
        self.sides, self.options, self.bias, self.post_ops = [], {}, None, []
        self.weights = []
        with np.errstate(all="ignore"):
            v = self.product()
            self.out = self.side(v.shape, recipe.dst, writable=True)
            v, dtype = self._chain(v), self.out.memory.dtype
            if self.out.quant:
                v = ref.quantize(v, dtype, self.out.scale, self.out.zero)
            self.expected = ref.convert(np.asarray(v), dtype)

    def side(self, shape, kind, **options):
        self.sides.append(Side(self.random, tuple(shape), kind, **options))
        return self.sides[-1]

    def factor(self, which, shape, summed):
        fixed = () if which in self.recipe.along_k else summed
        kind = getattr(self.recipe, which)
        side = self.side(shape, kind, small=not self.integer, fixed=fixed)
        self.weights += [side] * (which == "b")
        return side

    def length(self):
        return 0 if self.random.random() < 0.03 else self.random.choice(self.lengths)

    def broadcast(self, shape):
        kept = shape[self.random.randint(0, len(shape)) // 2 :]
        return [self.random.choice((n, n, 1)) for n in kept]

    def bias_for(self, shape):
        bias = self.side(self.broadcast(shape), "f32")
        return bias, bias.values()

    def _chain(self, v):
        for step in self.recipe.steps.split():
            v = v.astype("f4")
            if step == "bias":
                self.bias, addend = self.bias_for(v.shape)
                v = v + addend
            elif step in ("tensor", "quantized"):
                rhs = self.side(
                    self.broadcast(v.shape), "f32" if step == "tensor" else "s4*-"
                )
                self.post_ops.append(rhs)
                v = v - rhs.values()
            else:
                old, stored = self.out.values(), self.out.stored.astype("f4")
                post_op, v = {
                    "relu": (tb.Eltwise("relu", 0.3), np.where(v > 0, v, v * 0.3)),
                    "linear": (tb.Eltwise("linear", 0.7, 3), v * 0.7 + 3),
                    "number": (tb.Binary("mul", 0.1), v * 0.1),
                    "sum": (tb.Sum(0.3), v + 0.3 * old),
                    "stored": (tb.Sum(2, 3, stored=True), v + 2 * (stored - 3)),
                }[step]
                self.post_ops.append(post_op)
        return v

    def pack(self, held):
        """Replace the right factors by packed ones."""
        name, source = type(self).__name__.lower(), self.recipe.a.rstrip("*-")
        options = {"groups": self.options.get("groups", 1), "src_dtype": source}
        for side in self.weights:
            if side.stored.ndim > 1:
                held[side] = tb.pack_weights(
                    held[side], name, **options, backend="reference"
                )

    def check(self, backend, place=None):
        """Returns the plan that ran. `place` may move the memories to a device; if
        they stay, every third seed packs its weights."""
        memories = [side.memory for side in self.sides]
        try:
            with (place or _on_host)(*memories) as tensors:
                pairs = zip(self.sides, tensors, strict=True)
                held = {side: tb.asarray(x, side.quant) for side, x in pairs}
                if self.seed % 3 == 1 and not place:
                    self.pack(held)
                steps = [
                    tb.Binary("sub", held[x]) if isinstance(x, Side) else x
                    for x in self.post_ops
                ]
                plan = tb.plan(
                    *self.call(held),
                    **self.options,
                    bias=held.get(self.bias),
                    post_ops=steps,
                    out=held[self.out],
                    backend=backend,
                )
                plan.run()
            self.out.memory.assert_holds(self.expected, any_nan=True)
            for side in set(self.sides) - {self.out}:
                side.memory.assert_untouched()
        except Exception as error:
            name = f"{type(self).__name__}({self.recipe!r}, {self.seed}) {self.options}"
            error.add_note("\n  ".join([name, *map(repr, self.sides)]))
            raise
        return plan


def _on_host(*memories):
    return nullcontext([memory.tensor for memory in memories])


class Matmul(Case):
    """`sizes` fixes M, N and K, of one pair of matrices."""

    def product(self):
        random = self.random
        m, n, k = self.sizes or (self.length() for _ in range(3))
        a, b = (m, k), (k, n)
        if not self.sizes:
            batch = [random.choice((2, 3)) for _ in range(random.choice((0, 0, 1, 2)))]
            a = (k,) if random.random() < 0.1 else (*self.broadcast(batch), *a)
            b = (k,) if random.random() < 0.1 else (*self.broadcast(batch), *b)
        a = self.a = self.factor("a", a, [-1])
        b = self.b = self.factor("b", b, [-min(2, len(b))])
        total = _rounded(a.factor(self.integer) @ b.factor(self.integer))
        if not (self.integer and self.quantized):
            return total
        return _in_order(list(_groups(a, b)), total.shape)

    def call(self, held):
        return tb.matmul, held[self.a], held[self.b]


class Brgemm(Case):
    """Lists whose blocks have their own K, layout and Quant; or arrays of 3 axes."""

    def product(self):
        random, (m, n) = self.random, (self.length(), self.length())
        # alpha and c are steps of the epilogue, so each choice is one more kernel.
        form = Random(f"{self.recipe} {self.seed // 4}")
        alpha, beta = form.choice((1, 1, -0.3)), form.choice((None, 0, 1, 1, 0.7))
        self.listed = self.seed % 2 == 0
        if self.listed:
            sizes = [((), self.length()) for _ in range(random.randint(1, 4))]
        else:
            sizes = [((random.choice((0, 1, 2, 2, 3, 5)),), self.length())]
        self.pairs = [
            (
                self.factor("a", (*s, m, k), [-1, 0][: 1 + len(s)]),
                self.factor("b", (*s, k, n), [-2, 0][: 1 + len(s)]),
            )
            for s, k in sizes
        ]
        factors = [[x.factor(self.integer) for x in pair] for pair in self.pairs]
        blocks = [x @ y if self.listed else (x @ y).sum(0) for x, y in factors]
        v, scales = _rounded(sum(blocks)), None
        one_sum = self.integer and not self.quantized
        if self.integer and self.quantized:
            a, b = self.pairs[0]
            along_k = len(a.changes(-1) | b.changes(-2)) > 1
            by_block = (
                len(self.pairs) > 1
                if self.listed
                else len(a.changes(0) | b.changes(0)) > 1
            )
            one_sum = not (along_k or by_block) and a.scale.size * b.scale.size > 0
            if one_sum:
                first = (0,) * (not self.listed)
                scales = a.scale[first][:, :1], b.scale[first][:1]
            else:
                groups = [
                    group[block]
                    for a, b in self.pairs
                    for block in np.ndindex(a.stored.shape[:-2])
                    for group in _groups(a, b)
                ]
                v = _in_order(groups, (m, n))
        return self._with_c(v, scales, alpha, beta, one_sum and form.random() < 0.7)

    def _with_c(self, v, scales, alpha, beta, stored):
        self.c, self.options = None, {"alpha": alpha}
        if beta is not None:
            self.c = self.side(v.shape, "s32" if stored else "f32", small=not stored)
            self.options["beta"] = beta
        if scales and not (self.c and stored):
            v, scales = _scaled(v, *scales), None
        if alpha != 1:
            v = v.astype("f4") * alpha
        if beta == 1 and stored and alpha == 1:
            v = v + self.c.stored
        elif beta:
            v = v.astype("f4") + beta * self.c.values()
        return _scaled(v, *scales) if scales else v

    def call(self, held):
        a, b = ([held[x] for x in side] for side in zip(*self.pairs, strict=True))
        return tb.brgemm, *((a, b) if self.listed else (*a, *b)), held.get(self.c)


def windows(x, taps, stride, padding, dilation):
    """What each tap reads, with the axes (images, channels, *outputs, *taps)."""
    rank = len(taps)
    reach = [(t - 1) * d + 1 for t, d in zip(taps, dilation, strict=True)]
    padded = np.pad(x, [(0, 0), (0, 0), *padding])
    view = sliding_window_view(padded, reach, axis=tuple(range(2, 2 + rank)))
    return view[..., *(slice(None, None, n) for n in (*stride, *dilation))]


def convolved(x, w, stride, padding, dilation, groups):
    """im2col, and a matrix product for each group."""
    rank, patches = x.ndim - 2, windows(x, w.shape[2:], stride, padding, dilation)
    summed = [1, *range(2 + rank, 2 + 2 * rank)], range(1, 2 + rank)
    parts = zip(np.split(patches, groups, 1), np.split(w, groups), strict=True)
    y = np.concatenate([np.tensordot(p, f, summed) for p, f in parts], -1)
    return np.moveaxis(y, -1, 1)


class Conv(Case):
    def product(self):
        choice, rank = self.random.choice, self.random.choice((1, 2, 2, 2, 3))
        groups = choice((1, 1, 1, 2, 3))
        channels, outputs = (min(self.length(), 33 // groups) for _ in range(2))
        if self.seed % 4 == 3:  # depthwise, perhaps with a multiplier
            groups, channels, outputs = choice(self.lengths), 1, choice((1, 1, 1, 2))
        taps, stride, dilation = (
            [choice(numbers) for _ in range(rank)]
            for numbers in ((1, 2, 3, 3, 5)[: 6 - rank], (1, 1, 2, 3), (1, 1, 1, 2, 3))
        )
        padding = [(choice((0, 1, 1, 4)), choice((0, 1, 2))) for _ in taps]
        longest = min((40, 11, 4)[rank - 1], max(self.lengths))
        sizes = [
            max((t - 1) * d + 1 - sum(p), self.random.randint(1, longest))
            for t, d, p in zip(taps, dilation, padding, strict=True)
        ]
        self.options = dict(
            stride=stride, padding=padding, dilation=dilation, groups=groups
        )
        summed, images = range(1, 2 + rank), choice((1, 1, 1, 2, 2, 3) * 4 + (0,))
        integers = self.integer
        self.integer &= not self.recipe.along_k  # keep the values small
        x = self.x = self.factor("a", (images, groups * channels, *sizes), summed)
        w = self.w = self.factor("b", (groups * outputs, channels, *taps), summed)
        varying = any(len(s.changes(axis)) > 1 for s in (x, w) for axis in summed)
        self.integer = integers and not varying
        total = _rounded(
            convolved(x.factor(self.integer), w.factor(self.integer), **self.options)
        )
        if not (self.integer and self.quantized and x.scale.size and w.scale.size):
            return total
        by_image, by_output = (s.scale[:, *[slice(1)] * (1 + rank)] for s in (x, w))
        return _scaled(total, by_image, by_output.swapaxes(0, 1))

    def bias_for(self, shape):
        bias = self.side(shape[1:2], "f32")
        return bias, bias.values().reshape(-1, *[1] * (len(shape) - 2))

    def call(self, held):
        return tb.conv, held[self.x], held[self.w]
