"""Race llama.cpp on its own files, and rewrite race.json.

    .venv/bin/pip install llama-cpp-python  # compiles it for this CPU
    .venv/bin/python -m book.speak.race FOLDER

The model's files are made in FOLDER, unless they are there. Only the part `speed` needs
an idle machine, for about a minute a kind. Parts and kinds that are not asked for keep
their last results, unless those kinds were raced on another CPU or other versions.
"""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from datetime import date
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from time import perf_counter, sleep
from typing import Any

import numpy as np
import psutil

import tilebook as tb
from perf import machine

from . import hub, text
from .checkpoint import open_gguf, save_gguf
from .model import CHUNK, Floats, Llama, Output, Stack, rotate

RESULTS = Path(__file__).with_name("race.json")
KINDS = "Q8_0", "Q4_0", "Q4_K_M"
THREADS, POSITIONS = (1, 2), (128, 1024)
WRITTEN = 64  # tokens that follow a prompt, one at a time
CONTEXT = max(POSITIONS) + WRITTEN
ROUNDS = 3
NAP = 0.05  # seconds, in which the threads of the last entrant stop spinning
LARGEST_GAP = 0.1  # between two entrants' logits, as a share of their spread
OURS = "tilebook"
RIVALS = {"llama.cpp, flash": True, "llama.cpp, plain": False}  # its two attentions


def cpp() -> Any:
    try:
        from . import rival
    except ModuleNotFoundError as error:
        sys.exit(f"The race needs {error.name}: pip install llama-cpp-python")
    return rival


def make_files(folder: Path) -> None:
    """llama.cpp's own quantizer makes the files that both read."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (source := folder / "F16.gguf").exists():
        from book import models

        model = models.Model(hub.NAME, "speak", hub.FILES)
        if model.failure:
            sys.exit(f"{hub.NAME} could not be downloaded ({model.failure}).")
        save_gguf(hub.from_hub(model, "F16"), source)
    for kind in KINDS:
        if not (target := folder / f"{kind}.gguf").exists():
            cpp().quantize(source, target, kind)


def story_of(path: Path) -> list[int]:
    words = text.Vocabulary(open_gguf(path).settings)
    return words.encode(text.story())


def gap(ours: Floats, theirs: Floats) -> float:
    return float(np.std(ours - theirs) / np.std(theirs))


def marks(path: Path) -> dict[str, Any]:
    """Each reads the story, with tokens that it has cut itself."""
    story = story_of(path)
    with closing(cpp().Rival(path, CONTEXT)) as rival:
        if rival.encode(text.story()) != story:
            sys.exit(f"The two cut the story into different tokens, with {path}.")
        theirs = rival.every_logit(story[:-1])
    file = open_gguf(path)
    ours = np.array([*text.every_logit(Llama(file, CONTEXT), story[:-1])])
    weights = Counter[str]()
    for w in file.tensors.values():
        weights[w.kind] += int(np.prod(w.shape))
    return {
        "file bytes": path.stat().st_size,
        "weights": dict(weights.most_common()),
        "tokens": len(story) - 1,
        "perplexity": text.perplexity(ours, story[1:]),
        "rival's perplexity": text.perplexity(theirs, story[1:]),
        "same likeliest": float(np.mean(ours.argmax(1) == theirs.argmax(1))),
    }


def turn(net: Any, tokens: list[int], position: int) -> tuple[float, float]:
    """Seconds for a prompt of `position` tokens, and for each token after it."""
    start = perf_counter()
    net.next_token(tokens[:position])
    middle = perf_counter()
    for at in range(position, position + WRITTEN):
        net.next_token([tokens[at]], at)
    return middle - start, (perf_counter() - middle) / WRITTEN


def filling(story: list[int]) -> list[int]:
    return np.resize(story, CONTEXT).tolist()


def peak(path: Path, is_ours: bool) -> dict[str, int]:
    """In a new process: resident bytes before the file is opened, and at most after."""
    import resource  # Windows has none

    if is_ours:  # the compiler and the library belong to the interpreter's own share
        rotate(*np.ones((2, 1, 2, 2), "f4"))
        tb.rms_norm(np.ones((1, 2), "f4"))
    else:
        cpp()
    before = psutil.Process().memory_info().rss
    if is_ours:
        words = text.Vocabulary((file := open_gguf(path)).settings)
        story, net = words.encode(text.story()), Llama(file, CONTEXT)
    else:
        net = cpp().Rival(path, CONTEXT)
        story = net.encode(text.story())
    turn(net, filling(story), max(POSITIONS))
    unit = 1 if sys.platform == "darwin" else 1024
    return {"before": before, "peak": unit * resource.getrusage(0).ru_maxrss}


def memory(path: Path) -> dict[str, Any]:
    def alone(is_ours: bool) -> dict[str, int]:
        # A process that this one started itself would inherit its peak.
        with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
            return pool.submit(peak, path, is_ours).result()

    s = open_gguf(path).sizes
    alone(is_ours=True)  # leaves the kernels on disk
    cache = s.layers * 2 * s.shared * CONTEXT * s.features * 2
    return {
        "cache": cache,
        OURS: alone(is_ours=True),
        "llama.cpp": alone(is_ours=False),
    }


def profile(net: Llama, rows: int, position: int) -> dict[str, float]:
    """Seconds for each sort of step, when `rows` tokens end at `position`."""
    net.next_token([0] * rows, position - rows)
    steps = net.program(Stack, rows).steps + net.program(Output, 1).steps
    rounds = []
    for _ in range(ROUNDS):
        rounds.append(seconds := Counter[str]())
        for sort, run in steps:
            seconds[sort] += timed(run)
    return {sort: median(seconds[sort] for seconds in rounds) for sort in rounds[0]}


def timed(work: Callable[[], object]) -> float:
    start = perf_counter()
    work()
    return perf_counter() - start


def plain_read(size: int, threads: int) -> float:
    """Seconds for NumPy to find the largest of this many bytes of numbers."""
    shares = np.array_split(np.ones(size // 4, "i4"), threads)
    with ThreadPoolExecutor(threads) as pool:
        return min(timed(lambda: [*pool.map(np.max, shares)]) for _ in range(9))


def speed(path: Path) -> dict[str, Any]:
    file, tokens = open_gguf(path), filling(story_of(path))
    net = Llama(file, CONTEXT)
    rivals = {name: cpp().Rival(path, CONTEXT, flash) for name, flash in RIVALS.items()}
    result: dict[str, Any] = {"races": [], "read": {}}
    for threads in THREADS:
        tb.set_num_threads(threads)
        for rival in rivals.values():
            rival.set_num_threads(threads)
        for position in POSITIONS:
            seconds = take_turns(net, rivals, tokens, position)
            result["races"].append({"threads": threads, "position": position} | seconds)
            print(path.stem, result["races"][-1], flush=True)
        result["read"][threads] = plain_read(net.weight_bytes, threads)
    tb.set_num_threads(1)
    result["weight bytes"] = net.weight_bytes
    result["token profile"] = {at: profile(net, 1, at) for at in POSITIONS}
    result["prompt profile"] = {at: profile(net, CHUNK, at) for at in POSITIONS}
    result["planning"] = median(timed(partial(Stack, n, net)) for n in range(90, 95))
    for rival in rivals.values():
        rival.close()
    return result


def take_turns(
    net: Llama, rivals: dict[str, Any], tokens: list[int], position: int
) -> dict[str, dict[str, float]]:
    """Each entrant's median. A round counts only if all end with the same logits."""
    entrants = {OURS: net} | rivals
    samples: dict[str, list[tuple[float, float]]] = {name: [] for name in entrants}
    for entrant in entrants.values():
        turn(entrant, tokens, CHUNK)  # compiles, plans and touches fresh pages
    for _ in range(ROUNDS):
        for name, entrant in entrants.items():
            sleep(NAP)
            samples[name].append(turn(entrant, tokens, position))
        ours = np.asarray(net.program(Output, 1).logits)
        for name, rival in rivals.items():
            if not (found := gap(ours, rival.last_logits())) < LARGEST_GAP:
                sys.exit(f"The logits are {found:.2f} of their spread from {name}.")
    medians = {name: np.median(x, axis=0).tolist() for name, x in samples.items()}
    return {
        work: {name: seconds[n] for name, seconds in medians.items()}
        for n, work in enumerate(["prompt", "token"])
    }


PARTS = {"marks": marks, "memory": memory, "speed": speed}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    options = parser.parse_args()
    setting = {"cpu": machine.cpu(), "versions": machine.versions() | cpp().build()}
    make_files(options.folder)
    results = json.loads(RESULTS.read_bytes()) if RESULTS.exists() else {}
    for part in options.parts:
        last = results.get(part, {})
        is_alike = all(last.get(name) == x for name, x in setting.items())
        files = last["files"] if is_alike else {}
        for kind in ["F16"] * (part == "marks") + list(options.kinds):
            files[kind] = PARTS[part](options.folder / f"{kind}.gguf")
        files = {kind: files[kind] for kind in ("F16", *KINDS) if kind in files}
        results[part] = {
            "recorded": date.today().isoformat(),
            **setting,
            "files": files,
        }
        RESULTS.write_text(json.dumps(results, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
