"""TILEBOOK_VERBOSE prints each call in a line that ``tilebook log`` can repeat."""

import io
import shlex

import numpy as np
import pytest

import tilebook as tb
from tests.formats.log_lines import summary
from tilebook import dispatch
from tilebook.cli import main
from tilebook.formats.onednn_log.reader import read
from tilebook.verbose import printer

RELU = tb.Eltwise("relu")


@pytest.fixture
def verbose(monkeypatch, capsys):
    """Sets the variable, and returns a function that gives the new lines of calls."""

    def start(level="1"):
        monkeypatch.setenv("TILEBOOK_VERBOSE", level)
        dispatch.forget()
        printer._print_header.cache_clear()
        printer._has_timestamps.cache_clear()
        return lambda: capsys.readouterr().out.splitlines()

    yield start
    start("0")


def ones(*shape, dtype="f4"):
    return np.ones(shape, dtype)


def fields(line):
    """From the primitive to the problem, without the kernel and the constant parts."""
    primitive, _, _, *rest, _ = line.split(",")[5:]
    text = ",".join([primitive, *rest])
    return text.replace(":blocked", "").replace("::f0", "")


def quantized(x, **how):
    return tb.quantize(x, "s8", **how, backend="reference")


IMAGE = ones(2, 4, 6, 5)
CALLS = {
    "reorder,src:f32::abcd dst:s8:p:aBcd8b,attr-scales:dst:0:f32 "
    "attr-zero-points:dst:0:s32,,2x4x6x5": lambda **b: tb.reorder(
        IMAGE, "nChw8c", dtype="s8", quant=tb.Quant(0.5, 3), **b
    ),
    "reorder,src:f32::ab:10x2:f0 dst:f32::ba,,,3x5": lambda **b: tb.reorder(
        ones(3, 10)[:, ::2], "ba", **b
    ),
    "eltwise,data:f32::abcd,,alg:eltwise_clip alpha:0 beta:6,2x4x6x5": lambda **b: (
        tb.reorder(IMAGE, post_ops=[tb.Eltwise("clip", 0, 6)], **b)
    ),
    "concat,src:f32::ab src:f32::ab dst:f32::ab,,axis:1,2x3:2x4": lambda **b: tb.concat(
        [ones(2, 3), ones(2, 4)], 1, **b
    ),
    "shuffle,src:f32::ab dst:f32::ab,,axis:1 group:3,2x6": lambda **b: tb.shuffle(
        ones(2, 6), groups=2, **b
    ),
    "binary,src:f32::ab src:f32::ab dst:f32::ab,attr-post-ops:eltwise_relu:0.5+"
    "binary_mul:f32:1,alg:binary_add,2x3:1x3": lambda **b: tb.binary(
        "add",
        ones(2, 3),
        ones(3),
        post_ops=[tb.Eltwise("relu", 0.5), tb.Binary("mul", ones(2, 1))],
        **b,
    ),
    "binary,src:f32::a src:f32::a dst:f32::a,,alg:binary_sub,1:3": lambda **b: (
        tb.binary("sub", 2, ones(3), **b)
    ),
    "matmul,src:f32::ab wei:f32::ba bia:f32::ab_mask2 dst:f32::ab,"
    "attr-post-ops:eltwise_relu,,2x3:3x4": lambda **b: tb.matmul(
        ones(2, 3), ones(4, 3).T, bias=ones(4), post_ops=[RELU], **b
    ),
    "matmul,src:f32::abc wei:s8::abc dst:f32::abc,attr-scales:wei:6:f32:32x1,,"
    "2x3x64:1x64x4": lambda **b: tb.matmul(
        ones(2, 3, 64), quantized(ones(64, 4), block=(32, 1)), **b
    ),
    "matmul,src:f32::ab wei:f32::ab dst:f32::ab,,,1x3:3x1": lambda **b: tb.matmul(
        ones(3), ones(3), **b
    ),
    "brgemm,src:f32::ab wei:f32::ab dst:f32::ab,,bs:1,2x3:3x16": lambda **b: tb.brgemm(
        [ones(2, 3)], [ones(3, 16)], **b
    ),
    "convolution,src:f32::abcd wei:s8::abcde bia:f32::a dst:f32::abcd,"
    "attr-scales:wei:3:f32,alg:convolution_direct,"
    "g2mb2_ic4oc6_ih6oh2kh3sh2dh1ph1_iw5ow3kw2sw2dw1pw1": lambda **b: tb.conv(
        IMAGE,
        quantized(ones(6, 2, 3, 2), axis=0),
        bias=ones(6),
        groups=2,
        stride=2,
        padding=1,
        dilation=2,
        **b,
    ),
    "reduction,src:f32::abcd dst:f32::abcd,attr-post-ops:binary_add:f32:8,"
    "alg:reduction_mean p:2 eps:0,2x4x6x5:2x1x1x5": lambda **b: tb.reduce(
        "mean", IMAGE, (1, 2), post_ops=[tb.Binary("add", ones(5))], **b
    ),
    "softmax,src:f32::abcd dst:f32::abcd,,alg:softmax_log axis:1,2x4x6x5": lambda **b: (
        tb.softmax(IMAGE, 1, log=True, **b)
    ),
    "layer_normalization,src:f32::ab dst:f32::ab,,flags:CH,2x3": lambda **b: (
        tb.layer_norm(ones(2, 3), ones(3), ones(3), **b)
    ),
    "layer_normalization,src:f32::ab dst:f32::ab,,flags:CM,2x3": lambda **b: (
        tb.rms_norm(ones(2, 3), ones(3), **b)
    ),
    "pooling,src:f32::abcd dst:f32::abcd,,alg:pooling_avg_include_padding,"
    "mb2ic4_ih6oh3kh3sh2dh0ph1_iw5ow3kw3sw2dw0pw1": lambda **b: tb.pool(
        "avg", IMAGE, 3, stride=2, padding=1, **b
    ),
}


@pytest.mark.parametrize(("wanted", "call"), CALLS.items(), ids=range(len(CALLS)))
def test_a_line_and_the_command_that_gives_the_same_line(wanted, call, verbose):
    printed = verbose()
    call(backend="reference")
    line = printed()[-1]
    assert fields(line) == wanted
    (row,) = summary(line)["distinct_calls"]
    assert row["command"], row["why_not"]
    assert main(shlex.split(row["command"].replace("--mode=P", "--mode=R"))[1:]) == 0
    assert wanted in [fields(line) for line in printed() if ",exec," in line]


@pytest.mark.parametrize(
    "call",
    [
        lambda **b: tb.reorder(np.float64(3), dtype="f32", **b),
        lambda **b: tb.reorder(ones(0, 3), "ba", **b),
        lambda **b: tb.reorder(ones(4, 3)[::-1], "ab", **b),
        lambda **b: tb.reorder(ones(4, 3, dtype=bool), "ba", **b),
        lambda **b: tb.quantize(ones(4, 8), "u4", block=(1, 4), symmetric=False, **b),
        lambda **b: tb.matmul(ones(3), ones(5, 3, 2), bias=1.0, **b),
        lambda **b: tb.matmul(ones(5, 2, 3), ones(3), bias=ones(2), **b),
        lambda **b: tb.matmul(ones(2, 2, 3), tb.pack_weights(ones(3, 99), **b), **b),
        lambda **b: tb.brgemm(
            ones(5, 2, 3), ones(5, 3, 4), ones(2, 4), alpha=2, beta=3, bias=ones(4), **b
        ),
        lambda **b: tb.conv(
            IMAGE,
            tb.pack_weights(ones(6, 2, 1, 1), "conv", groups=2, **b),
            groups=2,
            **b,
        ),
        lambda **b: tb.reduce("sum", IMAGE, **b),
        lambda **b: tb.reduce("max", np.float32(1), **b),
        lambda **b: tb.layer_norm(IMAGE, ones(4, 6), 2.0, axis=(1, 2), **b),
        lambda **b: tb.conv(ones(1, 2, 9), ones(1, 2, 3), bias=ones(1), **b),
    ],
)
def test_calls_that_onednn_lacks_are_still_read(call, verbose):
    printed = verbose()
    call(backend="reference")
    found = summary(*printed())
    assert found["lines"]["unreadable"] == found["lines"]["other_output"] == 0
    assert found["library"]["tilebook"]
    assert found["distinct_calls"]
    assert all(len(row["tensors"]) >= 2 for row in found["distinct_calls"])


def test_offsets_are_named_and_no_command_leaves_them_out(verbose):
    printed = verbose()
    x = tb.asarray(ones(2, 3, dtype="i1"), tb.Quant([1, 2], offset=0.5, axis=0))
    tb.dequantize(x, backend="reference")
    line = printed()[-1]
    assert ",attr-scales:src0:1:f32 attr-offsets:src0:1:f32," in line
    (row,) = summary(line)["distinct_calls"]
    assert not row["command"]
    assert row["why_not"] == "not supported: the attribute offsets"


@pytest.mark.parametrize("backend", tb.available_backends())
def test_plans_and_repeated_calls_are_logged_and_otherwise_the_same(backend, verbose):
    x, out = (
        tb.asarray(np.arange(6, dtype="f4").reshape(2, 3)),
        tb.empty(tb.Layout((2, 3), "ba"), "f32"),
    )
    quiet = tb.plan(tb.reorder, x, "ba", backend=backend)
    printed = verbose()
    plan = tb.plan(tb.reorder, x, "ba", backend=backend)
    assert (repr(plan), plan.source) == (repr(quiet), quiet.source)
    for _ in range(3):
        assert np.array_equal(plan.run(), x)
        assert np.array_equal(tb.reorder(x, out=out, backend=backend), x)
    (row,) = summary(*printed())["distinct_calls"]
    assert (row["calls"], row["implementation"]) == (6, plan.impl)
    assert row["engine"] == ("gpu" if backend == "opencl" else "cpu")
    assert row["ms"] > 0


@pytest.mark.parametrize("level", ["0", ""])
def test_when_it_is_off_no_kernel_is_wrapped(level, verbose, monkeypatch):
    printed = verbose(level)
    monkeypatch.delattr(printer, "Printer")
    tb.reorder(ones(2, 3), "ba", backend="reference")
    assert printed() == []


def test_level_two_and_timestamps(verbose, monkeypatch):
    monkeypatch.setenv("ONEDNN_VERBOSE_TIMESTAMP", "1")
    printed = verbose("2")
    plan = tb.plan(tb.concat, [ones(2, 3), ones(2, 3, dtype="i1")], 1, dtype="f32")
    plan.run()
    lines = printed()
    found = summary(*lines)
    assert found["creation"]["created"]["calls"] == 1
    assert found["elapsed_ms"] == pytest.approx(found["total"]["ms"], abs=1e-3)
    reasons = read(io.StringIO("\n".join(lines))).declines.reasons("concat", "2x3:2x3")
    assert [(name, why) for why, name in reasons.items()] == list(plan.declined) != []


def test_a_value_that_means_nothing(verbose):
    verbose("yes")
    with pytest.raises(ValueError, match="TILEBOOK_VERBOSE is 'yes'"):
        tb.reorder(ones(2, 3), "ba", backend="reference")
