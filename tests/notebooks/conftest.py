import pytest

from tests.notebooks.pages import files
from tilebook._notebooks import archive
from tilebook.cli import main


def filled(folder, *options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(archive, "files", files)
        assert main(["notebooks", str(folder), *options]) == 0
    return folder


@pytest.fixture(scope="session")
def homework(tmp_path_factory):
    """A folder that `tilebook notebooks` has filled."""
    return filled(tmp_path_factory.mktemp("homework"))


@pytest.fixture(scope="session")
def course(tmp_path_factory):
    """One that `tilebook notebooks --nbgrader` has."""
    return filled(tmp_path_factory.mktemp("course"), "--nbgrader")
