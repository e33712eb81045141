"""Time each step of the chapter and ONNX Runtime, and rewrite ladder.json.

    .venv/bin/python -m book.see.ladder

Run it on an idle machine. It needs onnxruntime, which the book itself does not, and an
OpenCL device.
"""

import json
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from datetime import date
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np
import onnxruntime

import tilebook as tb
from book import models
from perf import machine
from tilebook.backends.opencl.device import queue
from tilebook.testing import race

from . import in_onnx, pictures
from .network import Floats, Recipe, ResNet, calibrate

RESULTS = Path(__file__).with_name("ladder.json")
PEER, DEVICE = "ONNX Runtime", "OpenCL"
TOLERANCE = 1e-4  # of the largest logit: far above rounding, far below a wrong layer
RACES = 4  # of three rounds, since a race cuts a slow rival short after three


def instruction_set() -> str:
    """The one that products use, as `tilebook info` names it."""
    command = [sys.executable, "-m", "tilebook", "info"]
    return subprocess.check_output(command, text=True).split("products:")[1].split()[0]


def networks(model: models.Model) -> dict[str, ResNet]:
    build = partial(ResNet, model, pictures.SHAPE)
    nets = {
        "NCHW": build(Recipe("nchw", packed=False, fused=False)),
        "kept layout": build(Recipe(packed=False, fused=False)),
        "packed weights": build(Recipe(fused=False)),
        "fused": build(Recipe()),
    }
    quants = calibrate(model, pictures.for_calibration())
    return nets | {"int8": build(Recipe(quants=quants))}


def peer(graph: bytes, threads: int) -> Callable[[Floats], Floats]:
    """With all its optimizations, but no spinning, which would take a rival's cores."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    return lambda images: session.run(None, {"images": images})[0]


def agreement(logits: Floats, wanted: Floats) -> dict[str, float]:
    return {
        "same class": int((logits.argmax(axis=1) == wanted.argmax(axis=1)).sum()),
        "largest difference": float(abs(logits - wanted).max()),
    }


def shares(net: ResNet) -> dict[str, float]:
    """By kind of step. Whole runs are timed, so that the caches are as they will be."""
    samples: list[list[float]] = [[] for _ in net.steps]
    for _ in range(15):
        for step, times in zip(net.steps, samples, strict=True):
            start = perf_counter()
            step.plan.run()
            times.append(perf_counter() - start)
    spent: dict[str, float] = {}
    for step, times in zip(net.steps, samples, strict=True):
        spent[step.kind] = spent.get(step.kind, 0) + median(times)
    return {kind: seconds / sum(spent.values()) for kind, seconds in spent.items()}


def timings(
    model: models.Model, graph: bytes, images: Floats, threads: int, with_device: bool
) -> Any:
    tb.set_num_threads(threads)
    nets = networks(model)  # a plan is cut for the threads of its time
    rivals = {**nets, PEER: peer(graph, threads)}
    if with_device:
        rivals[DEVICE] = ResNet(model, pictures.SHAPE, Recipe(), "opencl")
    runs = {name: partial(run, images) for name, run in rivals.items()}
    races = [race(runs, rounds=3) for _ in range(RACES)]
    return {
        "seconds": {name: median(r[name].seconds for r in races) for name in runs},
        "shares": {name: shares(net) for name, net in nets.items()},
    }


def measure() -> dict[str, Any]:
    model = models.Model("timm/resnet18.a1_in1k", "see")
    if model.failure:
        sys.exit(f"{model.name} could not be downloaded ({model.failure}).")
    graph = in_onnx.graph(model, pictures.SHAPE).SerializeToString()
    views = [v for p in pictures.photographs().values() for v in pictures.views(p)]
    nets, threads = networks(model), tb.get_num_threads()
    logits = {name: np.vstack([*map(net, views)]) for name, net in nets.items()}
    theirs = np.vstack([*map(peer(graph, threads), views)])
    on_device = np.vstack(
        [*map(ResNet(model, pictures.SHAPE, Recipe(), "opencl"), views)]
    )
    for name, ours in ("Numba", logits["fused"]), (DEVICE, on_device):
        if not abs(ours - theirs).max() <= TOLERANCE * abs(theirs).max():
            sys.exit(f"{name}'s logits differ from {PEER}'s: {agreement(ours, theirs)}")
    independent = agreement(logits["fused"], theirs)
    independent["largest logit"] = float(abs(theirs).max())
    return {
        "recorded": date.today().isoformat(),
        "cpu": machine.cpu(),
        "isa": instruction_set(),
        "device": queue().device.name,
        "versions": machine.versions() | {"onnxruntime": onnxruntime.__version__},
        "views": len(views),
        "independent": independent,
        "steps": {
            name: agreement(logits[name], logits["NCHW"])
            | {"calls": Counter(step.kind for step in net.steps)}
            for name, net in nets.items()
        },
        "threads": {  # a device always uses all of its cores
            n: timings(model, graph, views[0], n, with_device=n == threads)
            for n in sorted({1, threads})
        },
    }


if __name__ == "__main__":
    RESULTS.write_text(json.dumps(measure(), indent=1) + "\n", encoding="utf-8")
