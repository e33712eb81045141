"""A Llama: a list of planned primitives, and one kernel of its own."""

import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache, partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import tilebook as tb
from tilebook import simd

from .checkpoint import Checkpoint, Sizes, Stored, stacked

Floats = NDArray[np.float32]

CHUNK = 128  # tokens of a prompt that go through the layers together
REACH = 64  # one token's attention is planned for a multiple of this many keys
KEPT_PROGRAMS = 6
GROUP = 32  # activations that share a scale
PARTNERS = tuple(lane ^ 1 for lane in range(simd.LANES))


def speeds_of(turned: int, base: float) -> NDArray[np.float64]:
    """For each pair of the `turned` features, its angle at position 1."""
    return base ** (-np.arange(0, turned, 2) / turned)


def turns_of(positions: Any, features: int, speeds: Any) -> Floats:
    """A table of (position, cosine or sine, feature). Spare features do not turn."""
    angles = np.zeros((len(positions), features))  # f64: the angles grow large
    angles[:, : 2 * len(speeds)] = np.outer(positions, np.repeat(speeds, 2))
    signs = np.resize([-1, 1], features)
    return np.stack([np.cos(angles), signs * np.sin(angles)], axis=1).astype("f4")


@simd.kernel
def rotate(x, turns):
    rows, heads, features = x.shape
    for row in range(rows):
        for j in range(0, features, simd.LANES):
            left = features - j
            cos = simd.load(turns, (row, 0, j), simd.LANES, count=left)
            sin = simd.load(turns, (row, 1, j), simd.LANES, count=left)
            for head in range(heads):
                v = simd.load(x, (row, head, j), simd.LANES, count=left)
                turned = v * cos + simd.pick(v, PARTNERS) * sin
                simd.store(x, (row, head, j), turned, count=left)


@simd.kernel
def rotate_and_keep(qkv, turns, position, kept):
    """Turn the queries and keys. Then copy keys and values to the cache, as f16."""
    (rows, heads, features), start = qkv.shape, position[0]
    rotate(qkv[:, : heads - len(kept) // 2], turns[start:])
    for row in range(rows):
        for head in range(len(kept)):
            for j in range(0, features, simd.LANES):
                left, source = features - j, heads - len(kept) + head
                v = simd.load(qkv, (row, source, j), simd.LANES, count=left)
                bits = v.astype("f16").view("u16")
                simd.store(kept, (head, start + row, j), bits, count=left)


class Layer(NamedTuple):
    attention_gain: tb.Tensor
    qkv: list[tb.Tensor]  # one matrix, unless the file has the three in unlike kinds
    mix: tb.Tensor
    network_gain: tb.Tensor
    gate: tb.Tensor
    up: tb.Tensor
    down: tb.Tensor
    kept: tb.Tensor  # the KV cache: (head, position, feature), with the keys first


class Step(NamedTuple):
    sort: str  # of work, for a profile
    run: Callable[[], object]


class Program:
    """Steps on `rows` tokens, which are planned once and run often."""

    def __init__(self, rows: int, sizes: Sizes, integers: bool) -> None:
        self.rows, self.sizes, self.integers = rows, sizes, integers
        self.steps: list[Step] = []
        self.roundings: dict[tb.Tensor, tb.Plan] = {}
        self.x, self.normed = self.floats(sizes.width), self.floats(sizes.width)

    def run(self, x: Floats) -> None:
        np.asarray(self.x)[:] = x
        for _, run in self.steps:
            run()

    def floats(self, width: int) -> tb.Tensor:
        return tb.empty(tb.Layout((self.rows, width)), "f32")

    def norm(self, gain: tb.Tensor) -> tb.Tensor:
        plan = tb.plan(tb.rms_norm, self.x, gain, eps=self.sizes.eps, out=self.normed)
        self.steps.append(Step("norms", plan.run))
        return self.normed

    def rounded(self, x: tb.Tensor) -> tb.Tensor:
        if not self.integers:
            return x
        if x not in self.roundings:
            self.roundings[x] = tb.plan(tb.quantize, x, "s8", block=(1, GROUP))
        self.steps.append(Step("rounding", self.roundings[x].run))
        return self.roundings[x].out

    def product(self, x: tb.Tensor, w: tb.Tensor, out: tb.Tensor, *then: Any) -> None:
        plan = tb.plan(tb.matmul, x, w, post_ops=then, out=out)
        self.steps.append(Step("products", plan.run))


class Stack(Program):
    """All the layers. They share their activations, which so stay in the cache."""

    def __init__(self, rows: int, net: "Llama") -> None:
        super().__init__(rows, s := net.sizes, net.integers)
        self.turns, self.start, self.seen = net.turns, net.start, net.seen
        self.qkv = self.floats((s.heads + 2 * s.shared) * s.features)
        self.mixed = self.floats(s.heads * s.features)
        self.gate, self.hidden = self.floats(s.hidden), self.floats(s.hidden)
        for layer in net.layers:
            self.plan_layer(layer)

    def plan_layer(self, layer: Layer) -> None:
        # Each token looks at those before it.
        normed = self.rounded(self.norm(layer.attention_gain))
        self.side_by_side(normed, layer.qkv, self.qkv)
        self.rotation(layer.kept)
        self.attention(layer.kept, self.mixed)
        self.product(self.rounded(self.mixed), layer.mix, self.x, tb.Sum())
        # A small network works on each token alone.
        normed = self.rounded(self.norm(layer.network_gain))
        self.product(normed, layer.gate, self.gate, tb.Eltwise("swish", 1))
        self.product(normed, layer.up, self.hidden, tb.Binary("mul", self.gate))
        self.product(self.rounded(self.hidden), layer.down, self.x, tb.Sum())

    def side_by_side(self, x: tb.Tensor, ws: list[tb.Tensor], out: tb.Tensor) -> None:
        first = 0
        for w in ws:
            self.product(x, w, out[:, first : first + w.shape[1]])
            first += w.shape[1]

    def by_heads(self, x: tb.Tensor) -> tb.Tensor:
        return x.reshape(self.rows, -1, self.sizes.features)

    def rotation(self, kept: tb.Tensor) -> None:
        qkv, bits = np.asarray(self.by_heads(self.qkv)), np.asarray(kept).view("u2")
        run = partial(rotate_and_keep, qkv, self.turns, self.start, bits)
        self.steps.append(Step("rotation", run))

    def attention(self, kept: tb.Tensor, out: tb.Tensor) -> None:
        rows, start, seen, shared = self.rows, self.start, self.seen, self.sizes.shared
        q = self.by_heads(self.qkv)[:, : self.sizes.heads].transpose(1, 0, 2)
        k, v, out = kept[:shared], kept[shared:], self.by_heads(out).transpose(1, 0, 2)

        def for_a_prompt() -> None:
            stop = start.item() + rows
            tb.attention(q, k[:, :stop], v[:, :stop], causal=True, out=out)

        # For one token, such a call would cost as much as its work. But a plan is for
        # one shape, so this one takes some keys too many, and masks them.
        @lru_cache(1)
        def plan(reaches: int) -> tb.Plan:
            keys = slice(reaches * REACH)
            return tb.plan(
                tb.attention, q, k[:, keys], v[:, keys], mask=seen[keys], out=out
            )

        def for_a_token() -> None:
            plan(start.item() // REACH + 1).run()

        self.steps.append(Step("attention", for_a_token if rows == 1 else for_a_prompt))


class Output(Program):
    """From the rows that leave the last layer to their logits."""

    def __init__(self, rows: int, net: "Llama") -> None:
        super().__init__(rows, net.sizes, net.integers)
        self.logits = self.floats(net.output.shape[1])
        self.product(self.rounded(self.norm(net.output_gain)), net.output, self.logits)


class Llama:
    """A model that remembers up to `context` tokens, for one Python thread at a time.

    With `integers`, activations are rounded to s8, if all its matrices are integers.
    """

    def __init__(self, file: Checkpoint, context: int = 256, integers: bool = True):
        if type(context) is not int or context < 1:
            raise ValueError(
                f"context={context!r} holds no token. Pass an int above 0."
            )
        s = file.sizes
        self.sizes, self.context = s, context
        self.table = file["token_embd"]  # it stays in the file: a token needs one row
        self.integers = integers and file.is_quantized
        # The largest matrix is loaded first, so that its copies add to no other.
        self.output = self.pack(file["output" if "output" in file else "token_embd"])
        self.output_gain = file["output_norm"].decode()
        self.layers = [self.load_layer(file, number) for number in range(s.layers)]

        speeds = speeds_of(s.turned, s.base)
        if "rope_freqs" in file:  # Llama 3 slows some pairs down
            speeds /= np.asarray(file["rope_freqs"].decode())
        self.turns = turns_of(range(context), s.features, speeds)
        self.start = np.zeros(1, int)  # the position of the first token being read
        self.seen = np.zeros(context, bool)  # true up to the last token being read
        self.programs: dict[tuple[type, int], Any] = {}

    @property
    def weight_bytes(self) -> int:
        """Of the matrices that each token reads, with their scales."""
        matrices = [
            w for x in self.layers for w in (*x.qkv, x.mix, x.gate, x.up, x.down)
        ]
        return sum(map(sys.getsizeof, [*matrices, self.output]))

    def pack(self, w: Stored) -> tb.Tensor:
        return tb.pack_weights(w.decode().T, src_dtype="s8" if self.integers else "f32")

    def load_layer(self, file: Checkpoint, number: int) -> Layer:
        def stored(name: str) -> Stored:
            return file[f"blk.{number}.{name}"]

        qkv = groupby(map(stored, ["attn_q", "attn_k", "attn_v"]), lambda w: w.kind)
        kept = 2 * self.sizes.shared, self.context, self.sizes.features
        return Layer(
            stored("attn_norm").decode(),
            [self.pack(stacked(list(alike))) for _, alike in qkv],
            self.pack(stored("attn_output")),
            stored("ffn_norm").decode(),
            *(self.pack(stored(f"ffn_{name}")) for name in ("gate", "up", "down")),
            tb.asarray(np.zeros(kept, "f2")),
        )

    def program(self, sort: type, rows: int) -> Any:
        """Only the programs that were used last are kept."""
        program = self.programs.pop((sort, rows), None) or sort(rows, self)
        if len(self.programs) == KEPT_PROGRAMS:
            del self.programs[next(iter(self.programs))]
        self.programs[sort, rows] = program
        return program

    def read(self, tokens: Sequence[int], start: int = 0) -> Floats:
        """A row for each token, until the next call. `start` tokens came before."""
        self.check(tokens, start)
        stack, stop = self.program(Stack, len(tokens)), start + len(tokens)
        self.start[0], self.seen[:stop], self.seen[stop:] = start, True, False
        stack.run(self.table.look_up(tokens))
        return np.asarray(stack.x)

    def logits(self, rows: Floats) -> Floats:
        """The logits for each of those rows, until the next call."""
        output = self.program(Output, len(rows))
        output.run(rows)
        return np.asarray(output.logits)

    def next_token(self, tokens: Sequence[int], start: int = 0) -> int:
        self.check(tokens, start)
        for first in range(0, len(tokens), CHUNK):
            rows = self.read(tokens[first : first + CHUNK], start + first)
        return int(self.logits(rows[-1:]).argmax())

    def generate(
        self, prompt: Sequence[int], most: int, ends: Collection[int] = ()
    ) -> Iterator[int]:
        """The likeliest tokens, up to one of `ends`, or until the context is full."""
        self.check(prompt, 0)
        tokens, start = prompt, 0
        for _ in range(min(most, self.context - len(prompt) + 1)):
            if (token := self.next_token(tokens, start)) in ends:
                return
            yield token
            tokens, start = [token], start + len(tokens)

    def check(self, tokens: Sequence[int], start: int) -> None:
        if not 0 <= start < start + len(tokens) <= self.context:
            raise ValueError(
                f"{len(tokens)} tokens at start={start} do not fit context="
                f"{self.context}. Pass at least one, and a context that holds them."
            )
        if not 0 <= min(tokens) <= max(tokens) < self.table.shape[0]:
            raise ValueError(
                f"tokens run from {min(tokens)} to {max(tokens)}, but the model knows "
                f"0 to {self.table.shape[0] - 1}. Use its own vocabulary."
            )
