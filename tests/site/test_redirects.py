"""A link to a page of the first release still leads to that page, and to its anchor."""

import pytest

from tests.notebooks.release import released_pages
from tests.site.reader import BOOK, is_redirect


def present_address(page):
    """The page of the same name, whatever its number."""
    name = page.lstrip("0123456789")
    (found,) = (
        file
        for file in BOOK.glob("*.html")
        if file.stem.lstrip("0123456789") == name and not is_redirect(file)
    )
    return found.resolve().as_uri()


@pytest.mark.parametrize("page", released_pages())
def test_an_old_address_keeps_its_query_and_anchor(reader, page):
    rest = "?highlight=tile#exercises"
    wanted = present_address(page) + rest
    visited = []

    def note(frame):  # the page then drops the query from its address
        visited.append(frame.url)

    reader.tab.on("framenavigated", note)
    reader.tab.goto((reader.root / f"{page}.html").as_uri() + rest, wait_until="commit")
    reader.tab.wait_for_url(f"{present_address(page)}*#exercises")
    reader.tab.remove_listener("framenavigated", note)
    assert wanted in visited
    assert not reader.noticed


def test_an_old_address_needs_no_script(browser, reader):
    tab = browser.new_context(java_script_enabled=False, offline=True).new_page()
    tab.goto((reader.root / "02-blocking.html").as_uri(), wait_until="commit")
    tab.wait_for_url(present_address("02-blocking"))
    assert tab.locator("article h1").count() == 1
