"""The chapter's language model, on tiny random weights, against its definition."""

import json
from functools import partial

import numpy as np
import pytest

import tilebook as tb
from book.speak import model, plots, sweep, text
from book.speak.linear import Packed, in_numpy
from book.speak.model import Llama

WIDTH, HEADS, SHARED, SIZE, INNER, WORDS = 48, 6, 2, 8, 64, 64
CONFIG = {
    "hidden_size": WIDTH,
    "num_attention_heads": HEADS,
    "num_key_value_heads": SHARED,
    "num_hidden_layers": 2,
    "rms_norm_eps": 1e-2,
    "rope_theta": 100,
    "eos_token_id": -1,
}
SHAPES = {
    "input_layernorm": (WIDTH,),
    "self_attn.q_proj": (WIDTH, WIDTH),
    "self_attn.k_proj": (SHARED * SIZE, WIDTH),
    "self_attn.v_proj": (SHARED * SIZE, WIDTH),
    "self_attn.o_proj": (WIDTH, WIDTH),
    "post_attention_layernorm": (WIDTH,),
    "mlp.gate_proj": (INNER, WIDTH),
    "mlp.up_proj": (INNER, WIDTH),
    "mlp.down_proj": (WIDTH, INNER),
}
SHAPES = {f"layers.{n}.{name}": s for n in range(2) for name, s in SHAPES.items()}
SHAPES |= {"norm": (WIDTH,), "embed_tokens": (WORDS, WIDTH)}
RANDOM = np.random.default_rng(0)
WEIGHTS = {
    f"model.{name}.weight": RANDOM.normal(len(shape) == 1, 0.2, shape).astype("f4")
    for name, shape in SHAPES.items()
}
TOKENS = RANDOM.integers(WORDS, size=7).tolist()


def defined(tokens, change=lambda w: w):
    """In f64, a head at a time, with no cache, and with features paired as filed."""

    def weight(name):
        return WEIGHTS[f"model.{name}.weight"]

    def times(x, name):
        return x @ change(weight(name)).T

    def norm(x, name):
        return x / np.sqrt((x**2).mean(1, keepdims=True) + 1e-2) * weight(name)

    def turn(x):
        angle = np.outer(range(len(x)), 100 ** (-np.arange(0, SIZE, 2) / SIZE))
        (a, b), cos, sin = np.hsplit(x, 2), np.cos(angle), np.sin(angle)
        return np.hstack([a * cos - b * sin, b * cos + a * sin])

    x = weight("embed_tokens")[tokens].astype("f8")
    for at in ("layers.0.", "layers.1."):
        y, mixed = norm(x, at + "input_layernorm"), []
        q, k, v = (
            times(y, f"{at}self_attn.{name}_proj").reshape(len(x), -1, SIZE)
            for name in "qkv"
        )
        for head in range(HEADS):
            shared = head // (HEADS // SHARED)
            odds = np.tril(np.exp(turn(q[:, head]) @ turn(k[:, shared]).T / SIZE**0.5))
            mixed.append(odds / odds.sum(1, keepdims=True) @ v[:, shared])
        x = x + times(np.hstack(mixed), at + "self_attn.o_proj")
        y = norm(x, at + "post_attention_layernorm")
        gate, up = times(y, at + "mlp.gate_proj"), times(y, at + "mlp.up_proj")
        x = x + times(gate / (1 + np.exp(-gate)) * up, at + "mlp.down_proj")
    return times(norm(x, "norm"), "embed_tokens")


def logits(linear, rows):
    return np.vstack([*text.read(Llama(CONFIG, WEIGHTS, linear), TOKENS, rows)])


@pytest.mark.parametrize("rows", [1, 3, 7])
def test_the_cache_gives_the_defined_logits_however_the_text_is_cut(rows):
    np.testing.assert_allclose(logits(in_numpy, rows), defined(TOKENS), atol=1e-4)


@pytest.fixture
def quick_packing(monkeypatch):
    """Compile only the products."""
    for name in ("quantize", "dequantize", "pack_weights"):
        monkeypatch.setattr(tb, name, partial(getattr(tb, name), backend="reference"))


def test_four_bits_in_short_groups_give_the_logits_of_their_values(quick_packing):
    def rounded(w):
        stored = tb.quantize(w, "s4", block=(1, 32), scale_dtype="f16")
        return np.asarray(tb.dequantize(stored))

    actual = logits(partial(Packed, dtype="s4", group=32), rows=1)
    np.testing.assert_allclose(actual, defined(TOKENS, rounded), atol=1e-4)
    assert abs(actual - defined(TOKENS)).max() > 0.1


def test_the_size_counts_the_scale_of_a_short_group(quick_packing):
    packed = Packed(WEIGHTS["model.embed_tokens.weight"], "s4", 32)
    assert packed.bytes == WORDS * (WIDTH // 2 + 2 * 2)


def test_generation_is_greedy_forgets_the_last_text_and_stops_at_the_end():
    wanted = TOKENS[:3]
    for _ in range(6):
        wanted.append(int(defined(wanted)[-1].argmax()))
    prompt, answer = wanted[:3], wanted[3:]
    assert len(set(answer)) > 2
    net = Llama(CONFIG, WEIGHTS, in_numpy)
    net(TOKENS[::-1])
    assert list(net.generate(prompt, 6)) == answer
    net.end = answer[-1]
    assert list(net.generate(prompt, 6)) == answer[: answer.index(net.end)]


@pytest.mark.parametrize(("tokens", "start"), [([], 0), ([1, 2], 3), ([1], -1)])
def test_tokens_that_do_not_fit_are_refused(tokens, start):
    with pytest.raises(ValueError, match="context=4"):
        Llama(CONFIG, WEIGHTS, in_numpy, context=4)(tokens, start)


def test_large_values_do_not_overflow():
    assert model.gated(np.array([[-200, 200, 1, 1]], "f4")).tolist() == [[0, 200]]
    surprise = text.surprise(np.full((1, 4), 200, "f4"), [2])
    np.testing.assert_allclose(np.exp(surprise), [4], rtol=1e-6)


def test_numpy_is_credited_with_its_best_time():
    seconds = {"1": {"NumPy": 5, "NumPy, by columns": 4, "s4": 1}, "2": {"NumPy": 9}}
    recorded = {"seconds": seconds | {"16": {"NumPy": 2}}}
    assert [plots.numpy_seconds(recorded, n) for n in ("1", "2", "16")] == [4, 4, 2]


def test_the_recorded_sweep_has_every_format_and_can_be_drawn():
    recorded = json.loads(sweep.RESULTS.read_bytes())
    assert [(f["dtype"], f["group"]) for f in recorded["formats"].values()] == (
        sweep.FORMATS
    )
    assert len(plots.against_memory(recorded).axes) == len(recorded["seconds"])
