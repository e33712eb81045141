"""oneDNN's binary in a process of its own, since some valid problems crash it."""

from perf import onednn  # before NumPy

# isort: split
import pickle
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Buffer(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    tag: str
    data: bytes


def binary(problems):
    """For each `(op, a, b, dst, post_ops)`, dst's bytes; None if refused or fatal."""
    answers = []
    while len(answers) < len(problems):
        child = subprocess.run(
            [sys.executable, "-m", "tests.onednn_child"],
            input=pickle.dumps(problems[len(answers) :]),
            capture_output=True,
            cwd=Path(__file__).parents[1],
        )
        assert child.returncode <= 0, child.stderr.decode()  # done, or a signal
        for line in child.stdout.decode().split("\n")[:-1]:
            answers.append(bytes.fromhex(line) or None)
        if child.returncode and len(answers) < len(problems):
            answers.append(None)
    return answers


def _bound(x):
    if type(x).__name__ != "Buffer":  # this module is loaded under two names
        return x
    # Room to spare, so that a stray access does not damage a later problem.
    data = np.frombuffer(bytearray(x.data + bytes(2**16)), np.uint8)
    return onednn.Memory(x.shape, x.dtype, x.tag, data)


if __name__ == "__main__":
    onednn.set_threads(1)
    for op, a, b, dst, post_ops in pickle.load(sys.stdin.buffer):
        steps, answer = [list(map(_bound, step)) for step in post_ops], b""
        with suppress(onednn.Unimplemented):
            result = onednn.binary(op, *map(_bound, (a, b, dst)), steps).run()
            answer = result.data[: len(dst.data)].tobytes()
        print(answer.hex(), flush=True)
