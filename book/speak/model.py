"""A Llama decoder with a KV cache. NumPy is the glue; `linear` does the products."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
# x -> x @ w.T. It may reuse its result's memory in its next call.
Linear = Callable[[Floats], Floats]


def paired(w: Floats, size: int) -> Floats:
    """The file pairs feature i of a head with i + size/2. Make them neighbours."""
    return w.reshape(-1, 2, size // 2, w.shape[1]).swapaxes(1, 2).reshape(w.shape)


class Layer(NamedTuple):
    attention_gain: Floats
    qkv: Linear
    mix: Linear
    mlp_gain: Floats
    gate_up: Linear
    down: Linear
    keys: Floats  # this and the next are the cache: (shared head, position, feature)
    values: Floats


class Llama:
    """`config` and `weights` are as the Hugging Face Hub has them."""

    def __init__(
        self,
        config: Mapping[str, Any],
        weights: Any,
        linear: Callable[[Floats], Linear],
        context: int = 256,
        pair: Callable[[Floats, int], Floats] = paired,
    ) -> None:
        self.heads = config["num_attention_heads"]
        self.shared = config["num_key_value_heads"]
        self.epsilon, self.end = float(config["rms_norm_eps"]), config["eos_token_id"]
        size = config["hidden_size"] // self.heads
        speeds = float(config["rope_theta"]) ** (-np.arange(0, size, 2) / size)
        self.turns = np.exp(1j * np.outer(range(context), speeds)).astype("c8")

        def layer(number: int) -> Layer:
            def read(name: str) -> Floats:
                return np.asarray(weights[f"model.layers.{number}.{name}.weight"], "f4")

            q, k, v, mix = (read(f"self_attn.{name}_proj") for name in "qkvo")
            gate, up, down = (read(f"mlp.{n}_proj") for n in ("gate", "up", "down"))
            return Layer(
                read("input_layernorm"),
                linear(np.vstack([pair(q, size), pair(k, size), v])),
                linear(mix),
                read("post_attention_layernorm"),
                linear(np.vstack([gate, up])),
                linear(down),
                *np.zeros((2, self.shared, context, size), "f4"),
            )

        self.layers = [layer(number) for number in range(config["num_hidden_layers"])]
        self.gain = np.asarray(weights["model.norm.weight"], "f4")
        self.embedding = weights["model.embed_tokens.weight"]
        self.logits = linear(self.embedding.astype("f4"))  # one matrix serves both ends

    def __call__(self, tokens: list[int], start: int = 0) -> Floats:
        """A row for each token. The cache must hold the `start` tokens before them."""
        stop = start + len(tokens)
        if not 0 <= start < stop <= len(self.turns):
            raise ValueError(
                f"{len(tokens)} tokens at start={start} do not fit context="
                f"{len(self.turns)}. Pass at least one, and a context that holds them."
            )
        asking = np.arange(start, stop).repeat(self.heads // self.shared)
        mask = np.where(np.arange(stop) > asking[:, None], -np.inf, 0).astype("f4")
        x = self.embedding[tokens].astype("f4")
        for layer in self.layers:
            qkv = layer.qkv(self.norm(x, layer.attention_gain))
            x += layer.mix(self.attend(layer, qkv, start, mask))
            x += layer.down(gated(layer.gate_up(self.norm(x, layer.mlp_gain))))
        return self.norm(x, self.gain)

    def norm(self, x: Floats, gain: Floats) -> Floats:
        squares: Floats = np.vecdot(x, x)[:, None]
        return x * gain / np.sqrt(squares / x.shape[1] + self.epsilon)

    def attend(self, layer: Layer, qkv: Floats, start: int, mask: Floats) -> Floats:
        rows, stop, shared = len(qkv), start + len(qkv), self.shared
        size = layer.keys.shape[2]
        qkv = qkv.reshape(rows, -1, size)
        # A position turns each pair of features, which is a complex multiplication.
        qk = (qkv[:, :-shared].view("c8") * self.turns[start:stop, None]).view("f4")
        layer.keys[:, start:stop] = qk[:, -shared:].swapaxes(0, 1)
        layer.values[:, start:stop] = qkv[:, -shared:].swapaxes(0, 1)
        # Neighbouring heads share keys and values, so they are rows of one product.
        q = qk[:, :-shared].reshape(rows, shared, -1).swapaxes(0, 1) * size**-0.5
        scores = q.reshape(shared, -1, size) @ layer.keys[:, :stop].mT + mask
        odds = np.exp(scores - scores.max(axis=2, keepdims=True))
        mixed: Floats = odds @ layer.values[:, :stop] / odds.sum(axis=2, keepdims=True)
        return mixed.reshape(shared, rows, -1).swapaxes(0, 1).reshape(rows, -1)

    def next_token(self, tokens: list[int], start: int = 0) -> int:
        return int(self.logits(self(tokens, start)[-1:]).argmax())

    def generate(self, prompt: list[int], most: int) -> Iterator[int]:
        tokens, start = prompt, 0
        for _ in range(most):
            token = self.next_token(tokens, start)
            if token == self.end:
                return
            yield token
            tokens, start = [token], start + len(tokens)


def gated(gate_up: Floats) -> Floats:
    """swish(gate) * up, by way of tanh, which cannot overflow."""
    width = gate_up.shape[1] // 2
    half = gate_up[:, :width] / 2
    return (half + half * np.tanh(half)) * gate_up[:, width:]
