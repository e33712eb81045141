import pytest

from tilebook.cli import main


@pytest.fixture(scope="session")
def homework(tmp_path_factory):
    """A folder that `tilebook notebooks` has filled."""
    folder = tmp_path_factory.mktemp("homework")
    assert main(["notebooks", str(folder)]) == 0
    return folder
