"""Every page of the built book is whole, offline, on a phone, in light and in dark."""

import pytest

from tests.site.reader import BOOK, is_redirect

PAGES = {"index.html"} | {
    page.relative_to(BOOK).as_posix()
    for page in BOOK.rglob("*.html")
    if not page.is_relative_to(BOOK / "_static")  # the theme's templates
    and not is_redirect(page)
}


@pytest.mark.parametrize("page", sorted(PAGES))
def test_a_page_has_no_fault(reader, page):
    faults = reader.faults(page)
    assert not faults, "\n".join(faults)


def test_the_theme_follows_the_system_and_the_switch_that_the_checks_use(reader):
    def brightness():
        css = reader.tab.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(css.partition("(")[2].partition(",")[0])

    reader.tab.emulate_media(color_scheme="dark")
    reader.open("index.html")
    assert brightness() < 64
    reader.tab.evaluate("document.documentElement.dataset.theme = 'light'")
    assert brightness() > 192
