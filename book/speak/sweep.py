"""Measure the model in every type and group size, and rewrite sweep.json.

    .venv/bin/python -m book.speak.sweep

Run it on an idle machine. It needs about 5 GB of memory.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import tilebook as tb
from book import models
from perf import blas, machine
from tilebook.testing import race

from . import text
from .linear import Packed, in_numpy, no_product
from .model import Floats, Linear, Llama

RESULTS = Path(__file__).with_name("sweep.json")
FORMATS = [("f32", None), ("s8", None), ("s8", 32)]
FORMATS += [(t, group) for t in ("s4", "u4") for group in (None, 128, 64, 32, 16)]
TOKENS = 512  # of the story are predicted
POSITION = 64  # of the token that is timed
QUESTION = "Why is the sky blue?"


class Weighed:
    """Packs a model's matrices, and adds up their sizes and their errors."""

    def __init__(self, dtype: str, group: int | None) -> None:
        self.dtype, self.group = dtype, group
        self.bytes, self.weights, self.signal, self.noise = 0, 0, 0.0, 0.0

    def __call__(self, w: Floats) -> Packed:
        linear = Packed(w, self.dtype, self.group)
        self.bytes += linear.bytes
        self.weights += w.size
        if linear.w.quant:
            error = np.asarray(tb.dequantize(linear.w, layout="ba")).T - w
            self.signal += float(np.vecdot(w, w).sum(dtype="f8"))
            self.noise += float(np.vecdot(error, error).sum(dtype="f8"))
        return linear

    def summary(self) -> dict[str, Any]:
        sqnr = 10 * np.log10(self.signal / self.noise) if self.noise else None
        sizes = {"bytes": self.bytes, "bits": 8 * self.bytes / self.weights}
        return {"dtype": self.dtype, "group": self.group, **sizes, "sqnr": sqnr}


def marks(net: Llama, story: list[int]) -> tuple[float, list[int]]:
    """The perplexity, and the likeliest token at each position."""
    surprises: list[float] = []
    likeliest: list[int] = []
    for logits in text.read(net, story[:-1]):
        following = story[len(likeliest) + 1 :][: len(logits)]
        surprises += text.surprise(logits, following).tolist()
        likeliest += logits.argmax(axis=1).tolist()
    return float(np.exp(np.mean(surprises))), likeliest


def against_torch(python: str, net: Llama, words: Any, story: list[int]) -> Any:
    with TemporaryDirectory() as folder:
        script, file = RESULTS.with_name("in_torch.py"), Path(folder, "run.npz")
        command = python, script, text.NAME, text.STORY, QUESTION, file
        subprocess.run(command, check=True)
        with np.load(file) as saved:
            run = dict(saved)
    ours, theirs = np.vstack([*text.read(net, story[:-1])]), run["logits"][:TOKENS]
    prompt = list(words.encode(text.chat(QUESTION)).ids)
    said = prompt + list(net.generate(prompt, len(run["said"]) - len(prompt)))
    return {
        "recorded": date.today().isoformat(),
        "by": str(run["by"]),
        "method": "Both read the story in f32, and every logit is compared. Then both "
        "answer a question greedily. Each makes its own tokens and chat frame.",
        "positions": TOKENS,
        "largest logit": float(abs(theirs).max()),
        "largest difference": float(abs(ours - theirs).max()),
        "same likeliest": int((ours.argmax(axis=1) == theirs.argmax(axis=1)).sum()),
        "perplexity": float(np.exp(text.surprise(theirs, story[1:]).mean())),
        "same tokens": run["tokens"][: len(story)].tolist() == story,
        "same answer": run["said"].tolist() == said,
    }


def in_columns(w: Floats) -> Linear:
    """BLAS has another kernel for this order. NumPy is credited with its better one."""
    return in_numpy(np.asfortranarray(w))


def timings(nets: dict[str, Llama], size: int, threads: int) -> dict[str, float]:
    """Seconds for a token, and for a plain read of `size` bytes, taken in turns."""
    shares = np.array_split(np.ones(size // 4, "i4"), threads)
    steps: dict[str, Callable[[], object]] = {
        name: partial(net.next_token, [0], POSITION) for name, net in nets.items()
    }
    tb.set_num_threads(threads)
    with blas.threads(threads), ThreadPoolExecutor(threads) as pool:
        steps["read"] = lambda: list(pool.map(np.max, shares))
        return {name: t.seconds for name, t in race(steps, rounds=7).items()}


def sweep(torch: str | None) -> dict[str, Any]:
    model = models.Model(text.NAME, "speak", text.FILES)
    if model.failure:
        sys.exit(f"{text.NAME} could not be downloaded ({model.failure}).")
    config = json.loads(model.paths["config.json"].read_bytes())
    words = text.tokenizer(model.paths["tokenizer.json"])
    story = list(words.encode(text.STORY.read_text(encoding="utf-8")).ids)[: TOKENS + 1]
    load = partial(Llama, config, model, context=TOKENS)

    nets: dict[str, Llama] = {}
    rows: dict[str, Any] = {}
    wanted: list[int] = []  # what f32, which comes first, finds likeliest
    for dtype, group in FORMATS:
        name, scales = f"{dtype}/{group}" if group else dtype, Weighed(dtype, group)
        nets[name] = load(scales)
        perplexity, likeliest = marks(nets[name], story)
        wanted = wanted or likeliest
        agreement = np.equal(likeliest, wanted).mean()
        rows[name] = scales.summary() | {"perplexity": perplexity, "agrees": agreement}
        print(f"{name}: perplexity {perplexity:.2f}", flush=True)
    if torch:
        independent = against_torch(torch, nets["f32"], words, story)
    else:
        independent = json.loads(RESULTS.read_bytes())["independent"]

    rivals = {"NumPy": in_numpy, "NumPy, by columns": in_columns, "glue": no_product}
    nets |= {name: load(linear) for name, linear in rivals.items()}
    counts = sorted({1, tb.get_num_threads()})
    return {
        "recorded": date.today().isoformat(),
        "cpu": machine.cpu(),
        "versions": machine.versions() | blas.versions(),
        "tokens": TOKENS,
        "position": POSITION,
        "formats": rows,
        "seconds": {n: timings(nets, rows["f32"]["bytes"], n) for n in counts},
        "independent": independent,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--torch",
        metavar="PYTHON",
        help="a Python that has transformers and PyTorch, to repeat the check of the "
        "f32 logits; without it, the last check's result is kept",
    )
    with blas.threads(1):  # or its threads would spin while tilebook's work
        results = sweep(parser.parse_args().torch)
    RESULTS.write_text(json.dumps(results, indent=1) + "\n", encoding="utf-8")
