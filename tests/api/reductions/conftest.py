"""Tests that are too slow on a back end that compiles."""

import pytest

from tests.support import THOROUGH


@pytest.fixture(scope="session")
def free_backend(backend):
    """For a test that would compile a kernel for nearly every example."""
    if backend != "reference" and not THOROUGH:
        pytest.skip("it compiles many kernels: set TILEBOOK_TESTS=thorough")
    return backend
