"""Each file names its `PRIMITIVE`, and runs on the back ends that have it."""

import pytest

from tests.support import THOROUGH
from tilebook import dispatch


@pytest.fixture(autouse=True)
def _skip_a_back_end_without_the_primitive(request):
    if "backend" in request.fixturenames:
        backend, primitive = (
            request.getfixturevalue("backend"),
            request.module.PRIMITIVE,
        )
        if not dispatch.provides(backend, primitive):
            pytest.skip(f"{backend} has no {primitive}")


@pytest.fixture(scope="session")
def free_backend(backend):
    """For a test that would compile a kernel for nearly every example."""
    if backend != "reference" and not THOROUGH:
        pytest.skip("it compiles many kernels: set TILEBOOK_TESTS=thorough")
    return backend
