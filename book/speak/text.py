"""From words to tokens, and from logits to a mark."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tokenizers import CompiledTokenizer, Tokenizer

from .model import Floats, Llama

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = "config.json", "tokenizer.json"
STORY = Path(__file__).with_name("story.txt")
_SYSTEM = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"


def tokenizer(path: Path) -> CompiledTokenizer:
    return Tokenizer.from_file(str(path)).compile()


def chat(question: str) -> str:
    """The frame that the model was trained to answer in."""
    turns = ("system", _SYSTEM), ("user", question)
    said = "".join(f"<|im_start|>{who}\n{what}<|im_end|>\n" for who, what in turns)
    return f"{said}<|im_start|>assistant\n"


def read(net: Llama, tokens: list[int], rows: int = 128) -> Iterator[Floats]:
    """The logits after each token, some rows at a time."""
    for start in range(0, len(tokens), rows):
        yield net.logits(net(tokens[start : start + rows], start)).copy()


def surprise(logits: Floats, following: list[int]) -> Floats:
    """For each row, minus the logarithm of the probability of the token that came."""
    logits = logits - logits.max(axis=1, keepdims=True)
    totals: Floats = np.exp(logits).sum(axis=1)
    return np.log(totals) - logits[range(len(logits)), following]
