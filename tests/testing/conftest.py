import pytest

from tests.testing import c_kernels


@pytest.fixture(scope="session")
def c_library(tmp_path_factory):
    return c_kernels.build(tmp_path_factory.mktemp("c"))
