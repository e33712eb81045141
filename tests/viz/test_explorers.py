"""The explorers, in a real browser, against the library."""

import itertools
import json
import random
import re
from importlib.resources import files
from math import prod

import numpy as np
import pytest

import tilebook as tb
from tests.core.pasted import PASTED
from tests.support import THOROUGH
from tilebook.core import tags
from tilebook.core.broadcast import Strategy
from tilebook.viz import broadcast_explorer, layout_explorer, quantization_explorer
from tilebook.viz._weights import relative_error
from tilebook.viz.error import _bits_each

CASES = 5000 if THOROUGH else 400
EXPLORERS = layout_explorer, broadcast_explorer, quantization_explorer
GRAMMAR = layout_explorer().settings["grammar"]
QUANTIZATION = quantization_explorer().settings
MARKUP = "\"'></div></script><img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def compute(browser):
    """Maps a function over cases, in a page that has only the arithmetic."""
    page = browser.new_page()
    for name in "tags", "layout", "broadcast", "quantization":
        script = files("tilebook.viz.explorers") / f"{name}.js"
        page.add_script_tag(content=script.read_text(encoding="utf-8"))

    def run(function, cases):
        # JSON is far quicker than Playwright's own encoding.
        call = f"""text => {{
            const [grammar, cases] = JSON.parse(text);
            return JSON.stringify(cases.map({function}));
        }}"""
        answers = json.loads(page.evaluate(call, json.dumps([GRAMMAR, cases])))
        return zip(cases, answers, strict=True)

    yield run
    page.close()


@pytest.fixture(scope="module")
def page(browser):
    page = browser.new_page(viewport={"width": 360, "height": 1600}, has_touch=True)
    yield page
    page.close()


@pytest.fixture
def show(page):
    """Puts explorers on the page, which may neither fail nor ask for anything."""
    faults = []

    def note(event):
        faults.append(event)

    def show(*explorers):
        page.set_content(
            "<!doctype html>" + "".join(x._repr_html_() for x in explorers)
        )
        return page

    events = "pageerror", "console", "request"
    for event in events:
        page.on(event, note)
    yield show
    for event in events:
        page.remove_listener(event, note)
    assert not faults


def random_layout(rng, sizes=(1, 1, 2, 3, 5, 17)):
    """A tag and a shape that fit: letters, an alias or x, with up to four blocks."""
    if rng.random() < 0.15:
        tag = rng.choice(["abx", "axb", "aBx16b", "xba", "ABx4b8a2b", "aBCx2c4b"])
        return tag, rng.choices(sizes, k=rng.randrange(7))
    names = rng.choice([name for name in GRAMMAR["families"] if 0 < len(name) < 8])
    order = rng.sample(names, len(names)) if rng.random() < 0.7 else names
    blocked = rng.choices(names, k=rng.choice([0, 0, 0, 1, 2, 3, 4]))
    tag = "".join(c.upper() if c in blocked else c for c in order)
    tag += "".join(f"{rng.choice([1, 2, 3, 4, 16])}{c}" for c in blocked)
    return tag, rng.choices(sizes, k=len(names))


def figure(page, name):
    return page.locator(f".figure[aria-label='{name}'] strong").inner_text()


def field(page, name):
    return page.get_by_role("textbox", name=name, exact=True)


def choose(page, legend, option):
    group = page.get_by_role("group", name=legend, exact=True)
    group.get_by_label(option, exact=True).check()


def cells(page, half):
    return page.locator(".half").nth(half).locator(".cell")


def selected(page):
    offsets = "cells => cells.map(cell => Number(cell.dataset.offset))"
    return page.locator(".selected").evaluate_all(offsets)


def overflow(page):
    return page.evaluate("document.documentElement.scrollWidth - innerWidth")


def test_offsets_and_indices_are_the_librarys(compute):
    rng = random.Random(0)
    layouts = [random_layout(rng) for _ in range(CASES)]
    layouts += [(tag, [3] * len(re.split("[0-9]", tag)[0])) for tag in tags._IRREGULAR]
    layouts += [("ab", [3, 2**30]), ("Ba16b", [2**20, 2**20 - 1]), ("aB4b", [0, 5])]
    layouts += [(tags.LETTERS[::-1], [2] * 12), ("ab", [2, 0])]
    cases = []
    for tag, shape in layouts:
        span = tb.Layout(shape, tag).span
        cases.append([tag, shape, [rng.randrange(span) for _ in range(min(span, 12))]])
    function = """([tag, shape, offsets]) => {
        const layout = makeLayout(tag, shape, grammar);
        const indices = offsets.map(offset => indexAt(layout, offset));
        return {
            ...layout,
            indices: indices.map(index => isPadding(layout, index) ? null : index),
            offsets: indices.map(index => offsetOf(layout, index)),
        };
    }"""
    for (tag, shape, offsets), got in compute(function, cases):
        layout = tb.Layout(shape, tag)
        indices = [layout.index(offset) for offset in offsets]
        assert (got["tag"], got["span"]) == (layout.tag, layout.span), (tag, shape)
        assert tuple(got["padded"]) == layout.padded_shape, (tag, shape)
        assert tuple(got["strides"]) == layout.strides, (tag, shape)
        assert got["indices"] == [x if x is None else list(x) for x in indices]
        assert got["offsets"] == offsets, (tag, shape)


def test_a_tag_with_a_slip_is_refused_for_the_librarys_reason(compute):
    rng = random.Random(1)
    cases = [["A" + "2a" * 13, [4]], ["aX4x", [2, 2]], ["", []], ["constructor", [2]]]
    cases += [[tag, [2] * 4] for tag in ("NCHW8C", "abcd8c", "aBcd8c", "channels_last")]
    for _ in range(CASES):
        tag, shape = random_layout(rng)
        at = rng.randrange(len(tag))
        slip = rng.choice(["", tag[at].swapcase(), *"abcxXnC04-"])
        cases.append([tag[:at] + slip + tag[at + rng.randrange(2) :], shape])
    function = """([tag, shape]) => {
        try { return {tag: makeLayout(tag, shape, grammar).tag}; }
        catch (error) { return {message: error.message}; }
    }"""
    refused = 0
    for (tag, shape), got in compute(function, cases):
        try:
            layout, fault = tb.Layout(shape, tag), None
        except ValueError as error:
            fault = str(error)
        if fault is None:
            assert got == {"tag": layout.tag}
        else:
            assert got == {"message": fault}
            refused += 1
    assert CASES / 2 < refused < CASES


def test_a_pasted_tag_is_unwrapped_as_in_the_library(compute):
    function = "([text, rank]) => unwrap(text, rank, grammar)"
    for (text, rank, _), got in compute(function, PASTED):
        assert got == tags.unwrap(text, rank)._asdict()


def test_masks_strategies_and_reasons_are_the_librarys(compute):
    rng = random.Random(2)
    cases = [
        [tag, shape, [rng.choice([1, size]) for size in shape]]
        for tag, shape in (random_layout(rng) for _ in range(2 * CASES))
    ]
    for tag in "nchw", "nhwc", "chwn", "nChw4c":
        every = itertools.product(*((1, size) for size in (2, 3, 2, 4)))
        cases += [[tag, (2, 3, 2, 4), rhs] for rhs in every]
    function = (
        "([tag, shape, b]) => explainBroadcast(makeLayout(tag, shape, grammar), b)"
    )
    seen = set()
    for (tag, shape, rhs), got in compute(function, cases):
        found = tb.explain_broadcast(tb.Layout(shape, tag), rhs)
        rules = [rule._asdict() for rule in found.rules]
        wanted = {"strategy": found.strategy, "mask": found.mask, "rules": rules}
        assert got == wanted, (tag, shape, rhs)
        seen.add(found.strategy)
    assert seen == set(Strategy) - {Strategy.UNSUPPORTED}


def quantized(w, dtype, group, symmetric, scale_dtype):
    how = {"symmetric": symmetric, "scale_dtype": scale_dtype, "backend": "reference"}
    return tb.quantize(w, dtype, block=group and (1, group), **how)


def awkward_weights(rng, top):
    """Rows of ties, of zeros and of one sign, and rows that get subnormal scales."""
    w = rng.normal(size=(6, 20)) * 10.0 ** rng.uniform(-3, 3, (6, 1))
    w[1] = rng.integers(-14, 15, 20) / 2
    w[1, ::5] = top  # a scale of 1 keeps the ties
    w[2] = np.where(np.arange(20) < 10, 0, abs(w[2]))
    w[3] *= 10.0 ** rng.uniform(-9, 0, 20)
    w[4] *= 1e-6
    w[5] *= 1e-38
    return w.astype(np.float32)


@pytest.mark.parametrize("dtype", QUANTIZATION["types"])
def test_scales_and_stored_values_have_the_librarys_bits(compute, dtype):
    rng = np.random.default_rng(3)
    stored = QUANTIZATION["types"][dtype]
    cases = []
    for scale_type, group, symmetric in itertools.product(
        QUANTIZATION["scaleTypes"].values(),
        (None, 1, 5, 8, 64),
        (True, False) if dtype[0] != "f" else (True,),
    ):
        how = {"group": group, "symmetric": symmetric, "scaleType": scale_type}
        how["type"] = stored | {"grid": None}
        data = [awkward_weights(rng, stored["top"]) for _ in range(CASES // 400)]
        cases += [[w.tolist(), how] for w in data]
        if group in (None, 8):
            cases.append([QUANTIZATION["withOutlier"], how])
    function = """([rows, how]) => {
        const all = quantizeRows(rows, how), weights = weightsOf(all);
        const groups = how.group ? all.flat() : [all[0][0]];
        const exact = (items, key) =>
            items.map(x => Object.is(x[key], -0) ? "-0" : x[key]);
        return {
            scale: exact(groups, "scale"), zero_point: exact(groups, "zeroPoint"),
            stored: exact(weights, "stored"), back: exact(weights, "back"),
            error: relativeError(weights), bits: cost(all, how).bits,
        };
    }"""
    for (rows, how), got in compute(function, cases):
        w, symmetric = np.array(rows, np.float32), how["symmetric"]
        t = quantized(w, dtype, how["group"], symmetric, how["scaleType"]["name"])
        wanted = {
            "scale": t.quant.scale,
            "zero_point": np.broadcast_to(t.quant.zero_point, t.quant.scale.shape),
            "stored": np.asarray(t),
            "back": np.asarray(tb.dequantize(t, backend="reference")),
        }
        for name, values in wanted.items():
            np.testing.assert_array_equal(
                np.array([float(x) for x in got[name]]).view(np.uint64),
                values.astype(np.float64).ravel().view(np.uint64),
                err_msg=f"{name}: {how}",
            )
        assert set(wanted["stored"].astype(float).flat) <= set(stored["grid"])
        assert got["error"] == pytest.approx(relative_error(w, t, "reference"), 1e-12)
        assert got["bits"] == _bits_each(t, w.size, not symmetric)


def test_pointing_tapping_and_keys_select_in_both_halves(show):
    page = show(layout_explorer())
    field(page, "Shape").fill("(3, 5)")
    field(page, "Tag").fill(" BA2a4b2a ")
    layout, status = tb.Layout((3, 5), "BA2a4b2a"), page.get_by_role("status")
    indices = list(np.ndindex(layout.padded_shape))
    assert cells(page, 0).all_inner_texts() == [
        str(layout.offset((a, b))) if a < 3 and b < 5 else "" for a, b in indices
    ]
    assert cells(page, 1).all_inner_texts() == [
        "" if layout.index(n) is None else str(n) for n in range(layout.span)
    ]

    cells(page, 0).nth(indices.index((2, 3))).click()
    assert selected(page) == [layout.offset((2, 3))] * 2
    assert page.locator(".sum td").all_inner_texts()[8:] == [
        *("2a", "a // 2 % 2 = 1", "\u00d7 8", "8"),
        *("4b", "b % 4 = 3", "\u00d7 2", "6"),
        *("2a", "a % 2 = 0", "\u00d7 1", "0"),
        *("", "", "offset", "14"),
    ]
    page.mouse.move(0, 0)
    page.get_by_role("application", name="by index").press("ArrowUp")
    assert selected(page) == [layout.offset((1, 3))] * 2
    cells(page, 1).nth(16).tap()
    assert status.inner_text() == f"Element {list(layout.index(16))} lies at offset 16."
    page.get_by_role("application", name="Memory").press("ArrowLeft")
    assert layout.index(15) is None
    assert status.inner_text().startswith("Offset 15 is padding")


def test_a_tag_from_a_log_or_a_framework_works(show):
    page = show(layout_explorer("channels_last"))
    assert figure(page, "In letters") == "acdb"
    field(page, "Tag").fill("src:f32::blocked:aBcd16b::f0")
    assert figure(page, "In letters") == "aBcd16b"
    field(page, "Tag").fill("f32::blocked:abcd:99x8x4x1:f0")
    assert "gaps, and the strides 99x8x4x1" in page.locator(".result").inner_text()


def test_the_index_lies_by_the_shape_and_stays_as_typed(show):
    page = show(layout_explorer("nchw"))
    index, offset = field(page, "Index"), field(page, "Offset")
    assert index.bounding_box()["y"] - field(page, "Shape").bounding_box()["y"] < 100
    index.fill("0, 2, 1, 0")

    cells(page, 1).nth(40).hover()
    assert (selected(page), index.input_value()) == ([40, 40], "0, 2, 1, 0")
    page.mouse.move(0, 0)
    assert selected(page) == [15, 15]
    for event in "pointerdown", "pointermove", "pointercancel":  # a swipe
        cells(page, 1).nth(40).dispatch_event(event, {"pointerType": "touch"})
    assert selected(page) == [15, 15]

    for name, text in ("Tag", "nh"), ("Tag", "nhwc"), ("Shape", "1x1x2x3"):
        field(page, name).fill(text)
    field(page, "Shape").fill("1x12x2x3")
    assert (index.input_value(), offset.input_value()) == ("0, 2, 1, 0", "38")


def test_of_all_keys_the_page_around_hears_only_the_one_that_saves(show):
    page = show(layout_explorer())
    page.evaluate("""() => {
        window.heard = [];
        document.onkeydown = ({ key, keyCode, ctrlKey, target }) => heard.push(
            [key, keyCode, ctrlKey, target.closest("[data-lm-suppress-shortcuts]")]);
    }""")
    for key in "s", "Control+a", "Control+z", "Control+s":
        field(page, "Tag").press(key)
    assert page.evaluate("heard") == [["s", 83, True, None]]


def test_a_table_that_scrolls_says_so(show):
    page = show(layout_explorer("ab", (2**20, 2**20)), layout_explorer("a", (2,)))
    page.evaluate("document.body.style.width = '200px'")
    page.locator("[data-wide]").first.wait_for()
    tables = page.locator(".scrolls")
    assert tables.evaluate_all("all => all.map(e => 'wide' in e.dataset)") == [1, 0]


def test_a_window_follows_the_selection_through_a_large_tensor(show):
    layout = tb.Layout((1000, 1000, 700, 700), "OIhw8i16o2i")
    page = show(layout_explorer("OIhw8i16o2i", layout.shape))
    field(page, "Index").fill("999, 517, 699, 3")
    assert selected(page) == [layout.offset((999, 517, 699, 3))] * 2
    field(page, "Offset").fill(str(2**33))
    assert field(page, "Index").input_value() == str(layout.index(2**33))[1:-1]
    assert page.locator(".cell").count() <= 512
    assert overflow(page) <= 0


def test_bad_typing_gets_a_message_and_stays_text(show):
    page = show(layout_explorer())
    for name, text, message in [
        ("Tag", "nChw", "needs a block after the letters. Pass a tag such as"),
        ("Tag", "f32:a:any:any::f0", "the format 'any' has no tag"),
        ("Tag", "f32::blocked:ab::f0 s8::blocked:ba::f0", "'ab' and 'ba'. Pass one"),
        ("Tag", "nchw8c", "needs a capital C. Did you mean 'nChw8c'?"),
        ("Tag", "a" * 5000, "5000 characters; the limit is 128"),
        ("Tag", "nChw" + "9" * 99 + "c", "limit is 2**40"),
        ("Tag", MARKUP, MARKUP[1:41]),  # the first quote is taken for wrapping
        ("Shape", MARKUP, MARKUP[:40]),
        ("Shape", "2x-3", "Give whole numbers"),
        ("Shape", "99999x99999x99999x99999", "limit is 2**40"),
        ("Shape", "1x" * 12 + "1", "13 axes; the limit is 12"),
        ("Index", "0, 16, 0, 0", "outside the padded shape (1, 16, 2, 3)"),
        ("Index", MARKUP, MARKUP[:40]),
        ("Offset", "96", "from 0 to 95"),
    ]:
        good = field(page, name).input_value()
        field(page, name).fill(text)
        assert message in "".join(page.get_by_role("alert").all_inner_texts())
        assert not page.locator("img").count()
        assert overflow(page) <= 0
        field(page, name).fill(good)
        assert not "".join(page.get_by_role("alert").all_inner_texts())


@pytest.mark.parametrize("explorer", [layout_explorer, broadcast_explorer])
def test_odd_shapes_are_drawn_whole_and_fit_a_phone(show, explorer):
    shapes = (), (1,), (0, 3), (7,), (16, 16), (2,) * 5, (1,) * 11 + (2,)
    page = show(*(explorer("abx", shape) for shape in shapes))
    for host, shape in zip(page.locator(".explorer").all(), shapes, strict=True):
        assert host.locator(".cell").count() == 2 * prod(shape), shape
    assert overflow(page) <= 0


def test_toggling_axes_and_layouts(show):
    page = show(broadcast_explorer(rhs_shape=(4,)))
    assert figure(page, "Strategy") == "per_w"
    for control, tag, rhs in [
        ("c (axis 1)", "nchw", (1, 3, 1, 4)),
        ("w (axis 3)", "nchw", (1, 3, 1, 1)),
        ("nhwc", "nhwc", (1, 3, 1, 1)),
        ("n (axis 0)", "nhwc", (2, 3, 1, 1)),
        ("nChw4c", "nChw4c", (2, 3, 1, 1)),
    ]:
        page.get_by_text(control, exact=True).click()
        layout = tb.Layout((2, 3, 2, 4), tag)
        found = tb.explain_broadcast(layout, rhs)
        assert figure(page, "Strategy") == found.strategy
        assert figure(page, "Broadcast mask") == f"{found.mask:#06b} = {found.mask}"
        scales = tb.Granularity(layout.shape, axis=np.flatnonzero(np.array(rhs) > 1))
        assert figure(page, "Scale mask") == f"{scales.mask:#06b} = {scales.mask}"
        reasons = page.locator(".rules td:last-child").all_inner_texts()
        assert reasons == [rule.reason for rule in found.rules]
        picks = np.broadcast_to(np.arange(prod(rhs)).reshape(rhs), layout.shape)
        held = map(layout.index, range(layout.span))
        wanted = ["" if at is None else str(picks[at]) for at in held]
        assert cells(page, 1).all_inner_texts() == wanted


def test_the_operands_shape_has_a_field_of_its_own(show):
    page = show(broadcast_explorer())
    operand = field(page, "Shape of the operand")
    assert field(page, "Shape of the result").input_value() == "2x3x2x4"
    assert operand.input_value() == "1x3x1x1"
    operand.fill("(4,)")
    assert figure(page, "Strategy") == "per_w"
    assert not page.get_by_label("c (axis 1)").is_checked()
    for wrong in "3", "1x2x3x2x4":
        operand.fill(wrong)
        assert "not broadcast" in "".join(page.get_by_role("alert").all_inner_texts())
    page.get_by_label("n (axis 0)").check()
    assert operand.input_value() == "2x1x1x4"


def test_choosing_types_and_groups(show):
    page = show(quantization_explorer("int8", 24))
    for legend, option, data, how in [
        ("Type", "u4", "plain", ("u4", 24, False, "f32")),
        ("Range", "symmetric", "plain", ("u4", 24, True, "f32")),
        ("One scale for each", "tensor", "plain", ("u4", None, True, "f32")),
        ("Data", "one outlier", "withOutlier", ("u4", None, True, "f32")),
        ("Type", "f4_e2m1", "withOutlier", ("f4_e2m1", None, True, "f32")),
        ("Scale type", "e8m0", "withOutlier", ("f4_e2m1", None, True, "e8m0")),
        ("One scale for each", "8", "withOutlier", ("f4_e2m1", 8, True, "e8m0")),
    ]:
        choose(page, legend, option)
        w = np.array(QUANTIZATION[data], np.float32)
        t = quantized(w, *how)
        error = relative_error(w, t, "reference")
        assert figure(page, "Relative RMS error") == f"{error:.2%}"
        bits = _bits_each(t, w.size, not how[2])
        assert float(figure(page, "Bits a weight")) == pytest.approx(bits, abs=0.0051)
    assert page.get_by_label("asymmetric").is_disabled()
    call = 'tb.quantize(w, "f4_e2m1", block=(1, 8), scale_dtype="e8m0")'
    assert page.locator(".call").inner_text() == call
    scales = [float(text) for text in page.locator(".scale").all_inner_texts()]
    assert scales == pytest.approx(t.quant.scale.astype(float).ravel(), rel=0.05)

    row = page.locator(".row").nth(1)
    row.tap(position={"x": row.bounding_box()["width"] * 10.5 / 64, "y": 50})
    page.get_by_role("application").press("ArrowDown")
    status = page.get_by_role("status").inner_text()
    assert status.startswith(f"Weight [2, 10]: {w[2, 10]:.4g} /")
    assert f"stored as {float(np.asarray(t)[2, 10]):g}," in status


def test_several_share_a_page_and_each_control_has_a_name(show):
    page = show(*(explorer() for explorer in EXPLORERS * 2))
    hosts = page.locator(".explorer").all()
    before = [host.inner_text() for host in hosts]
    field(hosts[0], "Tag").fill("nhwc")
    field(hosts[4], "Tag of the result").fill("nhwc")
    choose(hosts[5], "Type", "s8")
    changed = [n for n, host in enumerate(hosts) if host.inner_text() != before[n]]
    assert changed == [0, 4, 5]
    assert hosts[2].get_by_label("s4").is_checked()
    assert overflow(page) <= 0
    roles = "textbox|radio|checkbox|button|application"
    named = re.findall(
        rf"- '?(?:{roles})\b( \")?", page.locator("body").aria_snapshot()
    )
    assert named
    assert all(named)


def test_a_cell_can_run_again(show):
    """A notebook removes the old output, and adds the new one to a live page."""
    explorer = layout_explorer()
    page = show(explorer)
    field(page, "Tag").fill("nhwc")
    again = """html => document.body.replaceChildren(
        document.createRange().createContextualFragment(html))"""
    page.evaluate(again, explorer._repr_html_())
    assert figure(page, "In letters") == "aBcd8b"
    field(page, "Tag").fill("chwn")
    assert figure(page, "In letters") == "bcda"


def test_settings_and_summary_stay_text(show):
    explorer = layout_explorer()
    settings = explorer.settings | {"tag": MARKUP}
    page = show(type(explorer)("layout", explorer.scripts, settings, MARKUP))
    assert field(page, "Tag").input_value() == MARKUP
    assert page.locator("pre").text_content() == MARKUP
    assert not page.locator("img").count()


@pytest.mark.parametrize(
    ("explorer", "arguments", "error", "message"),
    [
        (layout_explorer, {"tag": MARKUP}, ValueError, "does not fit shape"),
        (layout_explorer, {"shape": "2x3"}, TypeError, "shape must be"),
        (layout_explorer, {"shape": (2**11,) * 4}, ValueError, r"limit is 2\*\*40"),
        (broadcast_explorer, {"rhs_shape": (3,)}, ValueError, "axis 3 has size 3"),
        (quantization_explorer, {"dtype": "f32"}, ValueError, "Pass one of s8"),
        (quantization_explorer, {"group": 65}, ValueError, "Pass 1 to 64"),
        (quantization_explorer, {"group": MARKUP}, TypeError, "group must be"),
        (quantization_explorer, {"outlier": MARKUP}, TypeError, "outlier must be"),
    ],
)
def test_bad_arguments_are_refused(explorer, arguments, error, message):
    with pytest.raises(error, match=message):
        explorer(**arguments)
