"""What the comparisons of scales and of products with the real oneDNN share."""

from contextlib import contextmanager

import numpy as np
import pytest

from tests.support import THOROUGH, TYPES
from tilebook.dispatch import BACKENDS


def cases(table, on_every_backend):
    """The reference meets every case. Each costs the other back ends a compilation, so
    they meet only the first few, unless the run is thorough."""
    rows = [
        pytest.param(backend, case, id=f"{backend}-{name}")
        for number, (name, case) in enumerate(table.items())
        for backend in BACKENDS
        if THOROUGH or backend == "reference" or number < on_every_backend
    ]
    return pytest.mark.parametrize(("backend", "case"), rows, indirect=["backend"])


def thorough_backends(test):
    """The reference alone, unless the run is thorough."""
    names = BACKENDS if THOROUGH else ["reference"]
    return pytest.mark.parametrize("backend", names, indirect=True)(test)


@contextmanager
def oracle(onednn):
    """A refusal is a skip, never a pass."""
    try:
        yield
    except onednn.Unimplemented as refusal:
        pytest.skip(f"no oracle: {refusal}")


def powers(count, dtype="f32"):
    """Scales by which dividing and multiplying by the inverse give the same bits."""
    exponents = np.random.default_rng(count).integers(-2, 3, count)
    return (2.0**exponents).astype(TYPES[dtype])


def assert_same(ours, theirs):
    """Padding counts, but not the sign of zero."""
    np.testing.assert_array_equal(ours.data.astype("f8"), theirs.data.astype("f8"))
    assert len(np.unique(ours.data)) > 8, "nearly all saturated, which shows nothing"
