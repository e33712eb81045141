"""The chapter's language model, on tiny random weights, against its definition."""

import inspect
import json
from functools import partial
from itertools import product
from pathlib import Path

import gguf
import numpy as np
import pytest

import tilebook as tb
from book.speak import hub, model, plots, race, text
from book.speak.__main__ import main
from book.speak.checkpoint import Checkpoint, Stored, open_gguf, save_gguf
from book.speak.model import Llama

WIDTH, HEADS, SHARED, SIZE, INNER = 96, 4, 2, 24, 64
WORDS = ["<s>", "</s>", "Ġ", "Ċ", *"abcdefghijklmnopqrstuvwxyz12:?", "Ġa", "ab", "12"]
CONFIG = {
    "model_type": "llama",
    "hidden_size": WIDTH,
    "intermediate_size": INNER,
    "num_attention_heads": HEADS,
    "num_key_value_heads": SHARED,
    "num_hidden_layers": 2,
    "max_position_embeddings": 256,
    "rms_norm_eps": 1e-2,
    "rope_theta": 100,
    "bos_token_id": 0,
    "eos_token_id": 1,
}
TOKENIZER = {
    "model": {
        "vocab": {word: n for n, word in enumerate(WORDS)},
        "merges": ["Ġ a", "a b", "1 2"],
    },
    "added_tokens": [{"content": "<s>"}, {"content": "</s>"}],
}
CHAT = {"chat_template": "{{ bos_token }}q:{{ messages[0].content }}?"}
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
SHAPES |= {"norm": (WIDTH,), "embed_tokens": (len(WORDS), WIDTH)}
RANDOM = np.random.default_rng(0)
WEIGHTS = {
    f"model.{name}.weight": RANDOM.normal(len(shape) == 1, 0.12, shape).astype("f4")
    for name, shape in SHAPES.items()
}
TOKENS = RANDOM.integers(len(WORDS), size=11).tolist()
# How far logits may be from their definition, as a share of their spread. An f16 in
# the cache keeps 11 bits, and an activation in s8 has 7 for the largest of its group.
IN_F32, IN_S8 = 2**-9, 2**-4


class TinyHub(dict):
    """What `models.Model` gives for a model that was downloaded."""

    def __init__(self, folder):
        super().__init__(WEIGHTS)
        self.shapes = {name: w.shape for name, w in WEIGHTS.items()}
        self.paths = {name: folder / name for name in hub.FILES}
        for name, content in zip(hub.FILES, (CONFIG, TOKENIZER, CHAT), strict=True):
            self.paths[name].write_text(json.dumps(content))


@pytest.fixture
def tiny(tmp_path):
    return TinyHub(tmp_path)


@pytest.fixture
def uncompiled(monkeypatch):
    """The library's kernels have tests of their own, so most here compile none."""

    def on_the_reference(primitive, *arguments, plan=tb.plan, **options):
        primitive = getattr(primitive, "func", primitive)
        return plan(primitive, *arguments, **options, backend="reference")

    monkeypatch.setattr(tb, "plan", on_the_reference)
    for name in ("attention", "pack_weights"):
        monkeypatch.setattr(tb, name, partial(getattr(tb, name), backend="reference"))


def defined(tokens, weights=WEIGHTS, slower=1):
    """In f64, a head at a time, with no cache, and with the Hub's pairs of features."""

    def weight(name):
        return weights[f"model.{name}.weight"]

    def times(x, name):
        return x @ weight(name).T

    def norm(x, name):
        return x / np.sqrt((x**2).mean(1, keepdims=True) + 1e-2) * weight(name)

    def turn(x):
        angle = np.outer(range(len(x)), 100 ** (-np.arange(0, SIZE, 2) / SIZE) / slower)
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


def blocks(w, kind):
    return gguf.quantize(w, gguf.GGMLQuantizationType[kind]).view("u1")


def rounded(kind_of):
    """The Hub's weights, as the `gguf` package rounds them."""

    def values(w, kind):
        return gguf.dequantize(blocks(w, kind), gguf.GGMLQuantizationType[kind])

    return {x: values(w, kind_of(x)) if w.ndim > 1 else w for x, w in WEIGHTS.items()}


def stored(w, kind="F32"):
    return Stored(kind, w.shape, lambda rows: blocks(w.astype("f4"), kind)[rows])


def changed(file, settings=(), tensors=()):
    """None takes an entry out."""
    parts = file.settings | dict(settings), file.tensors | dict(tensors)
    return Checkpoint(*({k: x for k, x in p.items() if x is not None} for p in parts))


def logits(file, rows=4, **options):
    return np.array([*text.every_logit(Llama(file, **options), TOKENS, rows)])


@pytest.mark.parametrize("rows", [1, 3, 11])
def test_the_logits_are_as_defined_however_the_text_is_cut(
    tiny, uncompiled, monkeypatch, rows
):
    monkeypatch.setattr(model, "REACH", 4)  # the last reach passes the context's end
    actual = logits(hub.from_hub(tiny, "F32"), rows, context=len(TOKENS))
    assert race.gap(actual, defined(TOKENS)) < IN_F32


def test_the_wrong_pairs_show_from_the_second_token_on(tiny, uncompiled):
    actual = logits(hub.from_hub(tiny, "F32", pair=lambda w, features: w))
    gaps = [*map(race.gap, actual, defined(TOKENS))]
    assert gaps[0] < IN_F32 < min(gaps[1:])


def test_a_file_of_four_bits_runs_on_the_compiled_kernels(tiny, tmp_path):
    save_gguf(hub.from_hub(tiny, "Q4_0"), tmp_path / "tiny.gguf")
    actual = logits(open_gguf(tmp_path / "tiny.gguf"), rows=10)  # and then one row
    weights = rounded(lambda name: "Q8_0" if "embed" in name else "Q4_0")
    assert IN_F32 < race.gap(actual, defined(TOKENS, weights)) < IN_S8
    assert race.gap(actual, defined(TOKENS)) > IN_S8


@pytest.mark.parametrize(
    ("kind", "integers", "bound"),
    [("Q5_1", True, IN_S8), ("Q5_1", False, IN_F32), ("F16", True, IN_F32)],
)
def test_kinds_may_be_mixed(tiny, uncompiled, kind, integers, bound):
    v = stored(WEIGHTS["model.layers.1.self_attn.v_proj.weight"], kind)
    file = changed(hub.from_hub(tiny, "Q8_0"), tensors={"blk.1.attn_v.weight": v})
    weights = rounded(lambda name: kind if "1.self_attn.v" in name else "Q8_0")
    assert race.gap(logits(file, integers=integers), defined(TOKENS, weights)) < bound


def test_llama_3s_own_output_matrix_and_slower_pairs(tiny, uncompiled):
    slower = np.linspace(1, 8, SIZE // 2)
    tensors = {
        "output.weight": stored(-WEIGHTS["model.embed_tokens.weight"]),
        "rope_freqs.weight": stored(slower),
    }
    actual = logits(changed(hub.from_hub(tiny, "F32"), tensors=tensors))
    assert race.gap(actual, -defined(TOKENS, slower=slower)) < IN_F32


def test_generation_is_greedy_forgets_the_last_text_and_knows_when_to_stop(
    tiny, uncompiled, monkeypatch
):
    monkeypatch.setattr(model, "CHUNK", 2)
    wanted = TOKENS[3:8]
    for _ in range(6):
        wanted.append(int(defined(wanted)[-1].argmax()))
    prompt, answer = wanted[:5], wanted[5:]
    assert len(set(answer)) > 2
    net = Llama(hub.from_hub(tiny, "F32"), context=10)
    for rows in range(10, 0, -1):
        net.read(TOKENS[::-1][:rows])
    assert len(net.programs) == model.KEPT_PROGRAMS
    assert list(net.generate(prompt, 4)) == answer[:4]
    assert list(net.generate(prompt, 99)) == answer  # the context is full
    before_the_end = answer[: answer.index(answer[-1])]
    assert list(net.generate(prompt, 6, ends={answer[-1]})) == before_the_end


@pytest.mark.parametrize(
    ("tokens", "start", "words"),
    [
        ([], 0, "context=4"),
        ([1, 2], 3, "context=4"),
        ([1], -1, "context=4"),
        ([-1, 2], 0, "from -1 to 2"),
        ([len(WORDS)], 0, f"knows 0 to {len(WORDS) - 1}"),
    ],
)
def test_tokens_that_do_not_fit_are_refused(tiny, uncompiled, tokens, start, words):
    net = Llama(hub.from_hub(tiny, "F32"), context=4)
    for method in net.read, net.next_token:
        with pytest.raises(ValueError, match=words):
            method(tokens, start)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("general.architecture", "qwen2"),
        ("split.count", 2),
        ("llama.expert_count", 8),
        ("llama.rope.scaling.type", "yarn"),
        ("llama.attention.sliding_window", 4096),
        ("llama.attention.value_length", SIZE + 2),
        ("llama.attention.head_count_kv", 3),
        ("llama.attention.head_count_kv", [2, 4]),
        ("llama.attention.head_count", 0),
        ("llama.rope.dimension_count", SIZE + 2),
        ("llama.rope.dimension_count", 7),
        ("llama.rope.freq_base", float("nan")),
        ("llama.block_count", None),
    ],
)
def test_a_setting_that_we_cannot_follow_is_refused_by_name(tiny, name, value):
    with pytest.raises(ValueError, match=rf"has {name}="):
        changed(hub.from_hub(tiny, "F32"), settings={name: value})


@pytest.mark.parametrize(
    ("name", "tensor"),
    [
        ("blk.0.attn_q.bias", stored(np.ones(WIDTH))),
        ("blk.2.attn_norm.weight", stored(np.ones(WIDTH))),
        ("blk.1.attn_k.weight", stored(np.ones((WIDTH, WIDTH)))),
        ("blk.1.ffn_up.weight", None),
        ("token_embd.weight", None),
        ("token_embd.weight", stored(np.ones(()))),
        ("rope_freqs.weight", stored(np.ones(SIZE))),
    ],
)
def test_a_tensor_that_does_not_fit_is_refused_by_name(tiny, name, tensor):
    with pytest.raises(ValueError, match=name):
        changed(hub.from_hub(tiny, "F32"), tensors={name: tensor})


def test_the_command_answers_from_a_file(tiny, uncompiled, tmp_path, capsys):
    save_gguf(hub.from_hub(tiny, "F32"), path := tmp_path / "tiny.gguf")
    main([str(path), "ab", "--tokens=3"])
    tokens = [WORDS.index(word) for word in ("<s>", "q", ":", "ab", "?")]
    for _ in range(3):
        tokens.append(int(defined(tokens)[-1].argmax()))
    wanted = "".join(WORDS[n] for n in tokens[-3:])
    assert capsys.readouterr().out == wanted.replace("Ġ", " ") + "\n"


def test_the_command_says_what_is_wrong_with_a_file(tiny, uncompiled, tmp_path):
    def complaint(path):
        with pytest.raises(SystemExit) as stop:
            main([str(path), "ab"])
        return stop.value.code

    file, path = hub.from_hub(tiny, "F32"), tmp_path / "tiny.gguf"
    assert "tiny.gguf" in complaint(path)
    save_gguf(file, path)
    whole = path.read_bytes()
    for size in 0, 3, 100, 1000, len(whole) - 1000:
        (short := tmp_path / f"{size}.gguf").write_bytes(whole[:size])
        assert "not a whole GGUF file" in complaint(short)
    odd = Stored("IQ4_NL", (WIDTH, INNER), np.zeros((WIDTH, 36), "u1").__getitem__)
    for words, change in {
        "IQ4_NL": {"tensors": {"blk.0.ffn_down.weight": odd}},
        "tokenizer.ggml.pre='qwen2'": {"settings": {"tokenizer.ggml.pre": "qwen2"}},
        "tokenizer.ggml.model='t5'": {"settings": {"tokenizer.ggml.model": "t5"}},
        "eos_token_id=999": {"settings": {"tokenizer.ggml.eos_token_id": 999}},
        "no tokenizer.ggml.merges": {"settings": {"tokenizer.ggml.merges": None}},
        "chat_template": {
            "settings": {"tokenizer.chat_template": "{{ ''.__class__.x }}"}
        },
    }.items():
        save_gguf(changed(file, **change), path := tmp_path / f"{len(words)}-odd.gguf")
        assert words in complaint(path)


@pytest.mark.parametrize(
    ("cut", "wanted"),
    [
        ("smollm", ["ab", "Ġa", "b", "1", "2", "</s>"]),
        ("gpt-2", ["ab", "Ġa", "b", "12", "</s>"]),
        ("llama-bpe", ["<s>", "ab", "Ġa", "b", "12", "</s>"]),
    ],
)
def test_a_vocabulary_of_bytes(tiny, cut, wanted):
    settings = hub.from_hub(tiny, "F32").settings | {"tokenizer.ggml.pre": cut}
    del settings["tokenizer.ggml.add_bos_token"]
    words = text.Vocabulary(settings)
    tokens = words.encode("ab ab12</s>")
    assert [WORDS[n] for n in tokens] == wanted
    assert words.decode([*tokens, len(WORDS)]) == "ab ab12"
    assert words.chat("a").count(0) == 1  # the template and the file both begin a text


def test_a_vocabulary_of_scores_joins_the_best_pair_first():
    tokens = ["<s>", "▁", "a", "b", "▁a", "ab", *(f"<0x{n:02X}>" for n in range(256))]
    given = {"model": "llama", "tokens": tokens, "bos_token_id": 0}
    given["token_type"] = [3, 1, 1, 1, 1, 1] + [6] * 256
    given["scores"] = [0, 0, 0, 0, -2, -1] + [0] * 256
    words = text.Vocabulary({f"tokenizer.ggml.{k}": x for k, x in given.items()})
    found = words.chat("ab aé")
    assert [tokens[n] for n in found] == ["<s>", "▁", "ab", "▁a", "<0xC3>", "<0xA9>"]
    assert "".join(words.pieces(found[2:])) == "ab aé"


def turned(x, position, features, base, kernel=model.rotate.checked):
    x = np.array([[x]], "f4")
    kernel(x, model.turns_of([position], x.size, model.speeds_of(features, base)))
    return x.ravel()


@pytest.mark.parametrize(
    ("position", "wanted"),
    [(1001, [-0.3919404, 0.9199906]), (131071, [-0.8179835, -0.5752417])],
)
def test_far_positions_are_not_rounded(position, wanted):
    """https://github.com/EleutherAI/gpt-neox/issues/1003"""
    np.testing.assert_allclose(turned([1, 0], position, 2, 1e4), wanted, atol=1e-7)


def test_a_partial_turn_takes_its_speeds_from_the_turned_features():
    """https://github.com/pie-project/pie/issues/602"""
    wanted = [-1.1426397, 1.9220756, 2.5856788, 4.2795169, 5, 6]
    np.testing.assert_allclose(turned(range(1, 7), 1, 4, 100.0), wanted, rtol=1e-6)


def test_the_cache_gets_turned_keys_and_plain_values_and_nothing_else():
    qkv = np.random.default_rng(1).normal(size=(2, 7, 22)).astype("f4")
    turns = model.turns_of(range(5), 22, model.speeds_of(22, 100.0))
    wanted = qkv.copy()
    wanted[:, :5].view("c8")[:] *= (turns[3:, 0, 1::2] + 1j * turns[3:, 1, 1::2])[
        :, None
    ]
    kept = np.zeros((4, 5, 22), "f2")
    model.rotate_and_keep.checked(qkv, turns, np.array([3]), kept.view("u2"))
    np.testing.assert_allclose(qkv, wanted, atol=1e-6)
    assert np.array_equal(kept[:, 3:], qkv[:, 3:].swapaxes(0, 1).astype("f2"))
    assert not kept[:, :3].any()


def test_the_chapters_cell_is_the_models_kernel():
    page = Path(model.__file__).parents[1] / "19-speak.md"
    assert inspect.getsource(model.rotate.py_func) in page.read_text(encoding="utf-8")


def test_perplexity_is_the_number_of_equal_choices_and_does_not_overflow():
    assert text.perplexity(np.full((2, 4), 200, "f4"), [2, 0]) == pytest.approx(4)


def test_the_race_refuses_a_rival_with_other_logits(tiny, uncompiled, monkeypatch):
    class Rival(Llama):
        def last_logits(self):
            return np.asarray(self.program(model.Output, 1).logits)

    for name, value in {"WRITTEN": 2, "CHUNK": 3, "ROUNDS": 1, "NAP": 0}.items():
        monkeypatch.setattr(race, name, value)
    net = Llama(file := hub.from_hub(tiny, "F32"))
    seconds = race.take_turns(net, {"same": Rival(file)}, TOKENS, 5)
    assert min(seconds["prompt"]["same"], seconds["token"][race.OURS]) > 0
    other = Rival(hub.from_hub(tiny, "F32", pair=lambda w, features: w))
    with pytest.raises(SystemExit, match="from other"):
        race.take_turns(net, {"other": other}, TOKENS, 5)


def test_llama_cpp_is_credited_with_its_faster_attention():
    seconds = {race.OURS: 2, "flash": 8, "plain": 4}
    races = [{"threads": 1, "position": 128, "prompt": seconds, "token": seconds}]
    (prompt,), (token,) = (
        plots.heats({"Q4_0": {"races": races}}, work) for work in ("prompt", "token")
    )
    assert (prompt.ours, prompt.theirs, token.ours, token.ratio) == (64, 32, 0.5, 2)


def test_the_record_has_every_race():
    recorded = json.loads(race.RESULTS.read_bytes())
    assert recorded.keys() == race.PARTS.keys()
    heats = plots.heats(recorded["speed"]["files"], "token")
    assert [h[:3] for h in heats] == [
        *product(race.KINDS, race.THREADS, race.POSITIONS)
    ]
