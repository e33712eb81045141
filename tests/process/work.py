"""One call of every primitive at any size, and child processes to make them in."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import tilebook as tb

ROOT = Path(__file__).parents[2]
SMALL, LARGE = (48, 64, 64), (384, 256, 256)  # the second is shared among threads
PATIENCE = 600  # seconds, after which a child has hung


def whole_numbers(*shape, seed=0):
    """Their sums are exact, so every back end gives the same bits."""
    return np.random.default_rng(seed).integers(-4, 5, shape, np.int8).astype("f4")


def calls(m, n, k, seed=0):
    """By name, functions of the back end."""
    a, b = whole_numbers(m, k, seed=seed), whole_numbers(k, n, seed=seed + 1)
    rows = a.reshape(1, m, k, 1).transpose(0, 2, 1, 3)

    def gguf(backend):
        sizes = (1 + (100 * m + k) // 4**j % 4 for j in range(7))  # many small shapes
        x = whole_numbers(*sizes, 32, seed=seed)
        t = tb.gguf.decode(tb.gguf.encode(x, "Q8_0"), x.shape, "Q8_0")
        return tb.dequantize(t, backend=backend)

    return {
        "reorder": lambda on: tb.reorder(a, "ba", backend=on),
        "concat": lambda on: tb.concat([a, b.T.copy()], backend=on),
        "shuffle": lambda on: tb.shuffle(np.tile(a, (2, 1)), 0, groups=2, backend=on),
        "binary": lambda on: tb.binary("add", a, a[0], backend=on),
        "quantize": lambda on: tb.quantize(a, "s8", axis=0, backend=on),
        "matmul": lambda on: tb.matmul(a, b.T.copy().T, backend=on),  # through scratch
        "brgemm": lambda on: tb.brgemm([a, a], [b, b], backend=on),
        "conv": lambda on: tb.conv(rows, b.T.reshape(n, k, 1, 1), backend=on),
        "reduce": lambda on: tb.reduce("sum", a, backend=on),  # in slices, if large
        # Only a row's maxima are left, and bf16 hides how their shares are rounded.
        "softmax": lambda on: tb.softmax(200 * a, dtype="bf16", backend=on),
        "pool": lambda on: tb.pool("max", a[None, None], 3, stride=2, backend=on),
        "pack_weights": lambda on: tb.pack_weights(a, backend=on),
        "gguf": gguf,
    }


def bits(tensor):
    scales = tensor.quant.scale.tobytes() if tensor.quant else b""
    return np.asarray(tensor).tobytes() + scales


def answers(backend, size=LARGE, seed=0, only=None):
    each = calls(*size, seed)
    return {name: bits(each[name](backend)) for name in only or each}


def check(backend, size=LARGE, seed=0, only=None):
    found, right = (answers(on, size, seed, only) for on in (backend, "reference"))
    assert not (wrong := [name for name in right if found[name] != right[name]]), wrong
    return True


@contextmanager
def started(function, *arguments, under=(), **environment):
    """A new interpreter that calls a test's function. None unsets a variable."""
    name, module = function.__name__, Path(function.__code__.co_filename).stem
    code = f"from tests.process.{module} import {name}; {name}(*{arguments!r})"
    path = os.pathsep.join([str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])])
    given = {**os.environ, "PYTHONPATH": path, "TILEBOOK_NUM_THREADS": 3, **environment}
    with subprocess.Popen(
        [*under, sys.executable, "-u", "-c", code],
        env={key: str(value) for key, value in given.items() if value is not None},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as child:
        try:
            yield child
        finally:
            child.kill()


def output(child):
    out, errors = child.communicate(timeout=PATIENCE)
    assert child.returncode == 0, errors
    assert "Exception ignored" not in errors, errors
    return out


def in_child(function, *arguments, **options):
    with started(function, *arguments, **options) as child:
        return output(child)
