"""Advice follows from the log, fits who ran the calls, and says what it cannot know."""

import pytest

from tests.formats.log_lines import (
    CONV,
    INTO_BLOCKS,
    MATMUL,
    PACK,
    START,
    conv,
    line,
    reorder,
    summary,
    topics,
)
from tilebook.cli.log_report import report
from tilebook.formats.onednn_log.kernels import grade


def plain_conv(ms, primitive="convolution", tag="abcd", problem=CONV, **fields):
    tensors = f"src f32 {tag}, wei f32 abcd, dst f32 {tag}"
    return line(primitive, tensors, problem, ms, "x64:gemm:jit", **fields)


def advice(*lines):
    return " ".join(piece["text"] for piece in summary(*lines)["advice"])


def test_a_fallback_comes_with_the_reasons_for_it():
    slow = conv(5, kernel="ref_int8:any")
    declined = conv("bad tag, or type,a.cpp:7", op="create:dispatch,convolution")
    rnn = line("rnn", "src_layer f32 abc", "l1t5mb2", 5, kernel="ref+matmul")
    found = summary(declined, slow, rnn, conv(10, kernel="jit:prefetch"))
    assert found["fallbacks"]["share"] == 0.25
    (case,) = found["fallbacks"]["cases"]
    assert case["declined"] == [
        {"implementation": "jit:uni", "reason": "bad tag, or type"}
    ]
    assert "jit:uni declined: bad tag, or type" in report(found, 3)


def test_advice_follows_from_the_log():
    assert topics(MATMUL) == []
    assert topics(MATMUL, reorder("f32 ab", "f32 ba", "7x7", 0.1)) == []
    assert topics(MATMUL, reorder("f32 ab", "f32 ba", "7x7", 1)) == ["layout"]
    assert topics(MATMUL, reorder("f32 ab", "s8 ab", "7x7", 1)) == ["type"]
    assert topics(MATMUL, reorder("s8 ab", "s8 ab", "7x7", 1)) == ["copy"]
    assert topics(reorder("s8 a", "s8 a", "7", 1, engine="cpu2gpu")) == ["device"]
    assert topics(MATMUL, conv(1, op="create:cache_miss")) == ["creation"]
    assert topics(conv(1, op="create:cache_miss")) == ["no_calls"]
    assert topics(INTO_BLOCKS, PACK, conv(1)) == ["channels_last", "padding", "weights"]
    already_last = INTO_BLOCKS.replace(":abcd:", ":acdb:")
    assert topics(already_last, conv(1)) == ["layout", "padding"]


@pytest.mark.parametrize(
    ("calls", "words"),
    [
        ([conv(1)], "Pack them once"),
        ([conv(1), *[MATMUL.replace(",10", ",1")] * 9], "Pack them once"),
        ([conv(1)] * 9, "starting up"),
        ([conv(1, direction="backward_weights")], "Training"),
    ],
)
def test_advice_on_weights_depends_on_their_reuse(calls, words):
    (text,) = (
        a["text"] for a in summary(PACK, *calls)["advice"] if a["topic"] == "weights"
    )
    assert words in text


@pytest.mark.parametrize(
    ("primitive", "kernel", "wanted"),
    [
        ("convolution", "x64:gemm:jit", "general"),
        ("convolution", "x64:gemm_s8u8s32:jit", "general"),
        ("deconvolution", "conv:any+x64:gemm:jit", "general"),
        ("pooling", "simple_nchw:any", "general"),
        ("batch_normalization", "ncsp_bnorm:any", "general"),
        ("reorder", "numba:general", "general"),
        ("convolution", "gemm:ref", "reference"),
        ("matmul", "ocl:ref:any", "reference"),
        ("matmul", "reference:numpy", "reference"),
        ("convolution", "indirect_gemm:acl", "tuned"),
        ("convolution", "brgconv_1x1:avx2", "tuned"),
        ("convolution", "ref_fused_convolution:any+jit_1x1:avx2", "tuned"),
        ("matmul", "gemm:jit:f32", "tuned"),
        ("matmul", "jit:gemm:any", "tuned"),
        ("concat", "simple:any", "tuned"),
    ],
)
def test_grades_of_kernels(primitive, kernel, wanted):
    assert grade(primitive, kernel) == wanted


def test_a_general_kernel_comes_before_cheaper_reorders_with_the_reasons_for_it():
    unnamed = START + "create:dispatch,convolution,{},src/cpu/x64/{}.cpp:9"
    other = CONV.replace("mb2", "mb3")
    found = summary(
        unnamed.format("for another problem", "jit_dw"),
        plain_conv(0, problem=other, op="create:cache_hit"),
        unnamed.format("bad blocking, or tag", "jit_avx2_conv"),
        plain_conv(0, op="create:cache_miss"),
        *[plain_conv(30), INTO_BLOCKS] * 2,
    )
    assert [piece["topic"] for piece in found["advice"]][:2] == [
        "general",
        "channels_last",
    ]
    assert found["fallbacks"]["calls"] == 0
    assert found["general_kernels"]["cases"][0]["declined"] == [
        {"implementation": "jit_avx2_conv", "reason": "bad blocking, or tag"}
    ]


def test_channels_last_is_advised_only_where_it_can_help():
    assert "torch.channels_last)" in advice(plain_conv(1))
    assert "channels_last" not in advice(plain_conv(1, tag="acdb"))
    assert "channels_last" not in advice(plain_conv(1, "deconvolution"))
    assert "Conv1d" not in advice(plain_conv(1))
    assert "Conv1d" in advice(
        plain_conv(1, problem=CONV.replace("ih9oh7kh3", "ih1oh1kh1"))
    )


def test_a_first_call_does_not_make_advice():
    assert topics(plain_conv(50), plain_conv(0.1), *[MATMUL] * 2) == []


@pytest.mark.parametrize(
    ("weights", "problem", "fields", "ms"),
    [
        ("bf16 ba", "64x9:9x9", {"kernel": "brg_matmul:avx512_core_amx"}, 5),
        ("bf16 ab", "32x9:9x9", {}, 2),
        ("f32 ba", "32x9:9x9", {}, 2),
        ("bf16 acb", "4x8x9:1x9x9", {}, 2),
        ("f32 ab", "32x9:9x9", {}, None),  # read where it lies
        ("f32 ba", "1x9:9x9", {}, None),
        ("bf16 ba", "9999x9:9x9", {}, None),  # too little, beside so many rows
        ("bf16 BA16a64b2a", "32x64:64x64", {}, None),
        ("bf16 acb", "4x8x9:4x9x9", {}, None),  # attention's keys
        ("bf16 ba", "32x9:9x9", {"engine": "gpu"}, None),
    ],
)
def test_weights_that_a_matmul_packs_at_every_call(weights, problem, fields, ms):
    plain = "f32 " + "abc"[: problem.partition(":")[0].count("x") + 1]
    tensors = f"src {plain}, wei {weights}, dst {plain}"
    found = summary(line("matmul", tensors, problem, 10, **fields))["advice"]
    assert [(p["topic"], p["ms"]) for p in found] == [("plain_weights", ms)] * bool(ms)


def test_advice_fits_the_engine():
    def slow(engine, kernel):
        tensors = "src f16 ab, wei u4 ba, dst f16 ab"
        return line("matmul", tensors, "4x64:64x32", 9, kernel, engine=engine)

    on_cpu, on_gpu = slow("cpu", "ref:any"), slow("gpu:1", "ocl:ref:any")
    assert "CPUs" in advice(on_cpu)
    assert "GPU" not in advice(on_cpu)
    assert "GPU" in advice(on_gpu)
    assert "CPU" not in report(summary(on_gpu), 9)
    assert topics(on_cpu, on_gpu) == ["fallback", "fallback"]
    ours = advice(slow("cpu", "reference:numpy"))
    assert 'backend="numba"' in ours
    assert "oneDNN" not in ours


@pytest.mark.parametrize(("read", "withheld"), [(2, True), (200, False)])
def test_calls_that_were_not_read_come_first(read, withheld):
    found = summary(*[INTO_BLOCKS] * read, conv(1)[:90], START + "info,template:a")
    assert found["unread_calls"]["calls"] == 1
    assert found["unread_calls"]["advice_withheld"] == withheld
    text = report(found, 3)
    assert text.startswith(
        f"1 OF {read + 1} LOGGED CALLS COULD NOT BE READ\n  1 x no time"
    )
    assert (
        bool(found["advice"])
        == ("TAKES" in text)
        == ("What to try" in text)
        != withheld
    )


def test_what_a_log_cannot_show():
    def unseen(*lines):
        return " ".join(summary(*lines)["blind_spots"])

    twice = unseen(MATMUL, MATMUL, conv(1, op="create:cache_miss"))
    assert "outside oneDNN" in twice
    assert "20.0 ms" in twice
    for words, lines in {
        "only once": [MATMUL],
        "Creating primitives": [MATMUL],
        "autocast": [MATMUL.replace("f32", "bf16")],
        "GPU": [MATMUL.replace("cpu", "gpu")],
        "but these: matmul": [
            "onednn_verbose,v1,common,info,filter format is enabled, "
            "hit components: matmul",
            MATMUL,
        ],
        "fill 25% of the 80.0 ms": [
            MATMUL.replace("v1,", f"v1,{start},") for start in (1000.5, 1070.5)
        ],
    }.items():
        assert words in unseen(*lines)
        assert words not in twice
