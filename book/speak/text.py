"""From words to tokens and back, and from logits to a mark."""

import codecs
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from gguf import TokenType
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import AddedToken, Regex, Tokenizer, normalizers
from tokenizers import pre_tokenizers as cutters
from tokenizers.models import BPE

from .model import CHUNK, Floats, Llama

# How a text is cut into words before those are cut into tokens. A file only names this.
_GPT_2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_LLAMA_3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_CUTS = {"gpt-2": [_GPT_2], "smollm": [r"\p{N}", _GPT_2], "llama-bpe": [_LLAMA_3]}
# GPT-2's design spells each byte as a letter: itself if visible, or else a later one.
_VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_INVISIBLE = [byte for byte in range(256) if byte not in _VISIBLE]
_BYTE_OF = {chr(byte): byte for byte in _VISIBLE}
_BYTE_OF |= {chr(256 + n): byte for n, byte in enumerate(_INVISIBLE)}
_ENDS_OF_TURN = "<|eot_id|>", "<|im_end|>"


class Vocabulary:
    """The tokenizer that a checkpoint's settings describe."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._given = given = _Given(
            (name.removeprefix("tokenizer.ggml."), x) for name, x in settings.items()
        )
        self._tokens, design = given["tokens"], given["model"]
        if design not in _DESIGNS:
            raise _unknown("model", design, _DESIGNS)
        self._encoder = _DESIGNS[design]
        for name in {"bos_token_id", "eos_token_id"} & given.keys():
            if given[name] not in range(len(self._tokens)):
                raise ValueError(
                    f"the model has tokenizer.ggml.{name}={given[name]!r}, but "
                    f"{len(self._tokens)} tokens. Convert it again."
                )
        by_default = design == "llama" or given["pre"] == "llama-bpe"
        begins = given.get("add_bos_token", by_default)
        self._beginning = [given["bos_token_id"]] if begins else []
        self.ends = {given[x] for x in ("eos_token_id", "eot_token_id") if x in given}
        self.ends |= {n for n, x in enumerate(self._tokens) if x in _ENDS_OF_TURN}
        self._template = settings.get("tokenizer.chat_template")
        self._marks = {
            name: self._tokens[given[f"{name}_id"]]
            for name in ("bos_token", "eos_token")
            if f"{name}_id" in given
        }

    def encode(self, text: str) -> list[int]:
        """Its tables are made for each text, and not kept: they take a fifth as much
        memory as SmolLM2's weights, and a moment to make."""
        numbers = {token: n for n, token in enumerate(self._tokens)}
        tokenizer = self._encoder(self._given, numbers)
        tokenizer.add_tokens(
            [
                AddedToken(token, special=kind == TokenType.CONTROL, normalized=False)
                for token, kind in zip(
                    self._tokens, self._given["token_type"], strict=True
                )
                if kind in (TokenType.CONTROL, TokenType.USER_DEFINED)
            ]
        )
        tokens = list(tokenizer.compile().encode(text).ids)
        return tokens if tokens[:1] == self._beginning else self._beginning + tokens

    def decode(self, tokens: Iterable[int]) -> str:
        return "".join(self.pieces(tokens))

    def pieces(self, tokens: Iterable[int]) -> Iterator[str]:
        """Text as its tokens come. A character may take several of them."""
        return codecs.iterdecode(map(self._bytes, tokens), "utf-8", "replace")

    def _bytes(self, number: int) -> bytes:
        if number >= len(self._tokens):  # some models pad their last matrix
            return b""
        token, kind = self._tokens[number], self._given["token_type"][number]
        if kind == TokenType.CONTROL:
            return b""
        if kind == TokenType.BYTE:  # such as <0x0A>
            return bytes.fromhex(token[3:5])
        if kind == TokenType.NORMAL and self._given["model"] == "gpt2":
            return bytes(_BYTE_OF[letter] for letter in token)
        return token.replace("▁", " ").encode()

    def chat(self, question: str) -> list[int]:
        """A question, in the frame that the model was trained to answer in, if any."""
        if not self._template:
            return self.encode(question)
        # The template is a program from a stranger's file, so it runs in a sandbox.
        jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
        framed = jinja.from_string(self._template).render(
            messages=[{"role": "user", "content": question}],
            add_generation_prompt=True,
            **self._marks,
        )
        return self.encode(framed)


class _Given(dict[str, Any]):
    def __missing__(self, name: str) -> NoReturn:
        raise ValueError(f"the model has no tokenizer.ggml.{name}. Convert it again.")


def _unknown(name: str, value: object, known: Mapping[str, Any]) -> ValueError:
    return ValueError(
        f"the model has tokenizer.ggml.{name}={value!r}, which this Llama lacks. Name "
        f"a model with {' or '.join(map(repr, known))}."
    )


def _by_bytes(given: _Given, numbers: dict[str, int]) -> Tokenizer:
    """GPT-2's design: the file lists the pairs that are joined, in order."""
    if (cut := given["pre"]) not in _CUTS:
        raise _unknown("pre", cut, _CUTS)
    merges = [tuple(pair.split(" ")) for pair in given["merges"]]
    whole_words = cut == "llama-bpe"
    tokenizer = Tokenizer(
        BPE(numbers, merges, byte_level=True, ignore_merges=whole_words)
    )
    splits = [cutters.Split(Regex(pattern)) for pattern in _CUTS[cut]]
    tokenizer.pre_tokenizer = cutters.Sequence(splits)
    return tokenizer


def _by_scores(given: _Given, numbers: dict[str, int]) -> Tokenizer:
    """SentencePiece's design: the pair that makes the best token is joined first."""
    scores = given["scores"]
    merges = [
        (token[:cut], token[cut:])
        for token in sorted(numbers, key=lambda token: -scores[numbers[token]])
        for cut in range(1, len(token))
        if token[:cut] in numbers and token[cut:] in numbers
    ]
    tokenizer = Tokenizer(BPE(numbers, merges, byte_fallback=True))
    prefix = [normalizers.Prepend("▁")] if given.get("add_space_prefix", True) else []
    tokenizer.normalizer = normalizers.Sequence(
        [*prefix, normalizers.Replace(" ", "▁")]
    )
    return tokenizer


_DESIGNS = {"gpt2": _by_bytes, "llama": _by_scores}


def story() -> str:
    return Path(__file__).with_name("story.txt").read_text(encoding="utf-8")


def every_logit(
    net: Llama, tokens: Sequence[int], rows: int = CHUNK
) -> Iterator[Floats]:
    """The logits after each token. The model reads `rows` tokens at a time."""
    for start in range(0, len(tokens), rows):
        yield from net.logits(net.read(tokens[start : start + rows], start)).copy()


def surprise(logits: Floats, token: int) -> float:
    """Minus the logarithm of the probability that these logits give to the token."""
    logits = logits - logits.max()
    return float(np.log(np.exp(logits).sum(dtype="f8")) - logits[token])


def perplexity(logits: Iterable[Floats], following: Sequence[int]) -> float:
    surprises = [surprise(*pair) for pair in zip(logits, following, strict=True)]
    return float(np.exp(np.mean(surprises)))
