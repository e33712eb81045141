"""The book's search box finds the answers to what people ask of kernel libraries."""

import re

import pytest

FIRST = 3  # results
TAGS = "02|questions.html#how-do-i-read-a-tag"

# The chapters that answer a question, a word of its heading on the page of questions,
# and what a reader might type.
QUESTIONS = [
    ("03", "tag", "how to read a format tag", "difference between 16a16b and 16b16a"),
    ("03", "buffer", "buffer bigger than tensor shape", "who zeroes the padding"),
    (
        "03|reading-a-log",
        "reorders",
        "too many reorders in verbose log",
        "reorder cost",
    ),
    (
        "01|03",
        "NHWC",
        "nchw or nhwc with one channel",
        "size 1 dimension channels_last",
    ),
    ("05", "layouts", "concat different layouts", "why is concat slow"),
    ("07|10", "mask", "what mask for per channel scales", "how many scales do I need"),
    ("12|19", "faster", "int8 slower than fp32", "why is my int8 matmul not faster?"),
    ("12|13", "CPUs", "int8 results differ on another CPU", "int8 mismatch avx2 vnni"),
    ("09|10", "off by 1", "quantized result off by one", "rounding ties zero point"),
    (
        "14",
        "convolution",
        "quantized conv padding value",
        "zero point subtraction overflow",
    ),
    ("05|10", "different scales", "concat quantized tensors with different scales"),
    ("09", "fp8", "fp8 overflow nan", "does float8 saturate"),
    ("12", "brgemm", "what is brgemm", "pack weights once"),
]


@pytest.fixture(scope="module")
def search(reader):
    """The address and the title of each result, from the box on the search page."""
    tab = reader.tab

    def search(query):
        reader.noticed.clear()
        tab.fill("main input[name=q]", query)
        with tab.expect_navigation():
            tab.keyboard.press("Enter")
        tab.locator(".search-summary:not(:empty)").wait_for()
        assert reader.noticed == []
        return tab.locator("ul.search a").evaluate_all(
            "links => links.map(a => [a.getAttribute('href'), a.textContent])"
        )

    reader.open("search.html")
    return search


@pytest.mark.parametrize(
    ("query", "chapters", "word"),
    [
        (query, chapters, word)
        for chapters, word, *typed in QUESTIONS
        for query in typed
    ],
)
def test_a_question_finds_its_answer(search, query, chapters, word):
    first = search(query)[:FIRST]
    assert any(
        re.match(chapters, url) or (url.startswith("questions") and word in title)
        for url, title in first
    ), first


@pytest.mark.parametrize(
    ("term", "pages"),
    [
        ("aBcd16b", TAGS),
        ("nChw16c", TAGS),
        ("16a16b", TAGS),
        ("gOIdhw2i8o4i", TAGS),  # a tag that the book never spells
        ("int8", "11|questions"),
        ("quantisation", "09|glossary.html#term-quantization"),
        ("tb.from_buffer", "api/tensors.html#tilebook.from_buffer"),
    ],
)
def test_a_term_finds_where_it_is_explained(search, term, pages):
    first = search(term)[:FIRST]
    assert any(re.match(pages, url) for url, _ in first), first


@pytest.mark.parametrize(
    ("query", "section"),
    [
        ("zero point", "10-quantization.html#a-scale-and-a-zero-point"),
        ("What are zero points?", "10-quantization.html#a-scale-and-a-zero-point"),
        ("channels last", "01-strides.html#one-image-two-orders"),
        ("channels_last", "01-strides.html#one-image-two-orders"),
    ],
)
def test_the_section_that_teaches_a_term_comes_first(search, query, section):
    assert search(query)[0][0] == section


def test_nonsense_finds_nothing(search):
    assert search("xyzzy") == []


def test_typed_markup_stays_text(search, reader):
    assert search("<img src=gone.png> constructor __proto__ reorder")
    assert reader.tab.locator("#search-results img").count() == 0


def test_every_passage_has_an_address_that_exists(search, reader):
    urls = reader.tab.evaluate("PASSAGES.map(p => new URL(p.url, location).href)")
    assert urls
    assert list(reader.broken_links(urls)) == []
