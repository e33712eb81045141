"""These tests read the built book: `make test-book`, or set `TILEBOOK_HTML` to one."""

import pytest

from tests.site.reader import BOOK, Reader


@pytest.fixture(scope="module")
def reader(browser):
    if not (BOOK / "index.html").exists():
        pytest.fail(f"no book at {BOOK}: run `make book`, or set TILEBOOK_HTML")
    return Reader(browser, BOOK)
