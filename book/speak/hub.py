"""SmolLM2 from the Hugging Face Hub, under the names and in the blocks of GGUF."""

import json
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

import tilebook as tb

from .checkpoint import Bytes, Checkpoint, Stored

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = "config.json", "tokenizer.json", "tokenizer_config.json"
_TABLE = "model.embed_tokens.weight"  # of tokens, which is read again for each one
_FLOATS = {"F32": "<f4", "F16": "<f2"}

Pairing = Callable[[NDArray[Any], int], NDArray[Any]]


def paired(w: NDArray[Any], features: int) -> NDArray[Any]:
    """The Hub pairs feature i of a head with i + features/2. Make them neighbours."""
    return w.reshape(-1, 2, features // 2, w.shape[1]).swapaxes(1, 2).reshape(w.shape)


def from_hub(model: Any, kind: str, pair: Pairing = paired) -> Checkpoint:
    """A `models.Model`, with its matrices as "F32", "F16", "Q8_0" or "Q4_0".

    In Q4_0 the table of tokens keeps eight bits, as it does in llama.cpp's files.
    """
    config, words, chat = (json.loads(model.paths[file].read_bytes()) for file in FILES)
    features = config["hidden_size"] // config["num_attention_heads"]
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])

    def read(name: str, kind: str, rows: slice) -> Bytes:
        return (remembered if name == _TABLE else encoded)(name, kind)[rows]

    def encoded(name: str, kind: str) -> Bytes:
        w = np.asarray(model[name], "f4")
        if "q_proj" in name or "k_proj" in name:
            w = pair(w, features)
        if kind in _FLOATS:
            return w.astype(_FLOATS[kind], copy=False).view("u1")
        return tb.gguf.encode(w, kind)

    remembered, tensors = cache(encoded), {}
    for name, shape in model.shapes.items():
        own = "F32" if len(shape) == 1 else kind
        own = "Q8_0" if own == "Q4_0" and name == _TABLE else own
        known_as = names.get_name(name, try_suffixes=[".weight"]) or name
        tensors[known_as] = Stored(own, shape, partial(read, name, own))
    return Checkpoint(_settings(config) | _vocabulary(config, words, chat), tensors)


def _settings(config: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "general.architecture": config["model_type"],
        "llama.block_count": config["num_hidden_layers"],
        "llama.context_length": config["max_position_embeddings"],
        "llama.embedding_length": config["hidden_size"],
        "llama.feed_forward_length": config["intermediate_size"],
        "llama.attention.head_count": config["num_attention_heads"],
        "llama.attention.head_count_kv": config["num_key_value_heads"],
        "llama.attention.layer_norm_rms_epsilon": float(config["rms_norm_eps"]),
        "llama.rope.freq_base": float(config["rope_theta"]),
    }


def _vocabulary(config: Any, words: Any, chat: Any) -> dict[str, Any]:
    numbers, merges = words["model"]["vocab"], words["model"]["merges"]
    special = {token["content"] for token in words["added_tokens"]}
    tokens, types = sorted(numbers, key=numbers.get), gguf.TokenType
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "smollm",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": [
            types.CONTROL if token in special else types.NORMAL for token in tokens
        ],
        "tokenizer.ggml.merges": merges,
        "tokenizer.ggml.bos_token_id": config["bos_token_id"],
        "tokenizer.ggml.eos_token_id": config["eos_token_id"],
        "tokenizer.ggml.add_bos_token": False,
        "tokenizer.chat_template": chat["chat_template"],
    }
