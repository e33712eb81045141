"""What the book's own styles and fonts add to the theme."""

# A formula with the letter a twice: on the baseline, and as a subscript or superscript.
SHIFT = """kind => {
    const article = document.querySelector("article");
    article.innerHTML = `<math><${kind}><mi>a</mi><mi>a</mi></${kind}></math>`;
    return document.fonts.load('1em "Book Math"').then(() => {
        const letters = [...article.querySelectorAll("mi")];
        const [base, script] = letters.map(a => a.getBoundingClientRect());
        return (script.bottom - base.bottom) / base.height;
    });
}"""


def test_subscripts_and_superscripts_leave_the_baseline(reader):
    reader.open("index.html")
    assert reader.tab.evaluate(SHIFT, "msub") > 0.35
    assert reader.tab.evaluate(SHIFT, "msup") < -0.35


def test_a_table_says_that_it_scrolls_only_while_it_does(reader):
    tab = reader.tab
    reader.open("onednn.html")
    box = tab.locator("#in-results [data-scrolls]")
    assert "Scroll" in box.evaluate("e => getComputedStyle(e, '::before').content")
    phone = tab.viewport_size
    tab.set_viewport_size({"width": 1400, "height": 900})
    box.wait_for(state="detached")
    tab.set_viewport_size(phone)
