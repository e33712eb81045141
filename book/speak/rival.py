"""llama.cpp, through the C functions that llama-cpp-python exposes."""

import ctypes
import logging
from collections.abc import Sequence
from pathlib import Path

import llama_cpp as cpp
import numpy as np

from .model import Floats

logging.getLogger("llama-cpp-python").setLevel(logging.CRITICAL)
cpp.llama_backend_init()


def build() -> dict[str, str]:
    features = cpp.llama_print_system_info().decode()
    return {"llama-cpp-python": cpp.__version__, "features": features.strip(" |")}


def quantize(source: Path, target: Path, kind: str) -> None:
    options = cpp.llama_model_quantize_default_params()
    options.ftype = getattr(cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
    if cpp.llama_model_quantize(bytes(source), bytes(target), ctypes.byref(options)):
        raise RuntimeError(f"llama.cpp could not write {target}.")


class Rival:
    """With its own defaults, but for the context, the threads and the attention."""

    def __init__(self, path: Path, context: int, flash: bool = True) -> None:
        defaults = cpp.llama_model_default_params()
        self._model = cpp.llama_model_load_from_file(bytes(path), defaults)
        if not self._model:
            raise RuntimeError(f"llama.cpp could not open {path}.")
        options = cpp.llama_context_default_params()
        options.n_ctx, options.flash_attn_type = context, int(flash)
        options.n_threads = options.n_threads_batch = 1  # more crawl on a busy machine
        self._context = cpp.llama_init_from_model(self._model, options)
        self._vocabulary = cpp.llama_model_get_vocab(self._model)
        self._words = cpp.llama_vocab_n_tokens(self._vocabulary)

    def close(self) -> None:
        cpp.llama_free(self._context)
        cpp.llama_model_free(self._model)

    def set_num_threads(self, threads: int) -> None:
        cpp.llama_set_n_threads(self._context, threads, threads)

    def encode(self, text: str) -> list[int]:
        data = text.encode()
        tokens = (cpp.llama_token * (len(data) + 2))()
        count = cpp.llama_tokenize(
            self._vocabulary, data, len(data), tokens, len(tokens), True, True
        )
        return tokens[:count]

    def next_token(self, tokens: Sequence[int], start: int = 0) -> int:
        self._read(tokens, start)
        return int(self.last_logits().argmax())

    def last_logits(self, rows: int = 1) -> Floats:
        logits = cpp.llama_get_logits(self._context)
        return np.ctypeslib.as_array(logits, (rows, self._words))

    def every_logit(self, tokens: Sequence[int]) -> Floats:
        self._read(tokens, 0, every=True)
        return self.last_logits(len(tokens)).copy()

    def _read(self, tokens: Sequence[int], start: int, every: bool = False) -> None:
        """`start` is 0, or the number of tokens that it has read."""
        if start == 0:
            cpp.llama_memory_clear(cpp.llama_get_memory(self._context), False)
        numbers = (cpp.llama_token * len(tokens))(*tokens)
        batch = cpp.llama_batch_get_one(numbers, len(tokens))
        if every:
            batch.logits = (ctypes.c_int8 * len(tokens))(*[1] * len(tokens))
        if cpp.llama_decode(self._context, batch):
            raise RuntimeError(f"llama.cpp could not read {len(tokens)} tokens.")
