"""Logs of every version are added up exactly, in bounded memory, and explained."""

import json
import random
import tracemalloc

import pytest

import tilebook as tb
from tests.conftest import GOLDEN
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
)
from tests.support import THOROUGH
from tilebook.cli.log_report import report
from tilebook.formats.onednn_log import declines, reader, records, tally
from tilebook.formats.onednn_log.operands import Operand, operands
from tilebook.formats.onednn_log.summary import summarize
from tilebook.formats.onednn_log.words import alias, attribute_words


@pytest.mark.parametrize("stamp", ["", "1607393146348.667969,"])
@pytest.mark.parametrize(
    ("start", "descriptor"),
    [
        ("dnnl_verbose,{}exec", "{}_f32:p:blocked:{}:f0"),
        ("onednn_verbose,{}exec", "{}_f32:p:blocked:{}:f0"),
        ("onednn_verbose,{}primitive,exec", "{}_f32:p:blocked:{}::f0"),
        ("onednn_verbose,v1,{}primitive,exec", "{}:f32:p:blocked:{}::f0"),
        ("[1,0]<stdout>:\x1b[0m 3/9 onednn_verbose,{}exec", "{}_f32::blocked:{}:f0"),
    ],
)
def test_every_version_gives_the_same(start, descriptor, stamp):
    ends = descriptor.format("src", "abcd"), descriptor.format("dst", "aBcd16b")
    text = (
        f"{start.format(stamp)},cpu,reorder,jit:uni,undef,{' '.join(ends)},,,2x17x9x9,3"
    )
    found, wanted = summary(text, conv(1)), summary(INTO_BLOCKS, conv(1))
    assert found.pop("elapsed_ms") == (3 if stamp else None)
    unsaid = {"elapsed_ms": None, "blind_spots": None}
    assert found | unsaid == wanted | unsaid


def cost(calls, ms, share):
    return {
        "calls": calls,
        "ms": ms,
        "share": share,
        "warm_ms": ms,
        "warm_share": share,
    }


def test_sums_and_what_each_reorder_moves():
    stray = reorder("f32 ab", "bf16 ab", "5x5", 2)
    found = summary("loading", INTO_BLOCKS, PACK, conv(5), INTO_BLOCKS, conv(6), stray)
    assert found["lines"] == {"total": 7, "other_output": 1, "unreadable": 0}
    assert found["total"] == cost(6, 20, 1)
    assert found["primitives"] == [
        {"primitive": "convolution", **cost(2, 11, 0.55)},
        {"primitive": "reorder", **cost(4, 9, 0.45)},
    ]
    assert [(row["problem"], row["ms"]) for row in found["shapes"]] == [
        *((CONV, 11), ("2x17x9x9", 6), ("5x5", 2), ("32x17x3x5", 1))
    ]
    assert [tuple(pair.values())[:6] for pair in found["reorders"]["pairs"]] == [
        ("f32 abcd", "f32 aBcd16b", "layout", "activations", 2, 6),
        ("f32 ab", "bf16 ab", "type", "unknown", 1, 2),
        ("f32 abcd", "f32 ABcd16b16a", "layout", "weights", 1, 1),
    ]


def test_shapes_tell_weights_from_activations_in_one_layout():
    plain = line("convolution", "src f32 acdb, wei f32 acdb, dst f32 acdb", CONV, 1)
    moves = (reorder("f32 abcd", "f32 acdb", s, 1) for s in ("32x17x3x5", "2x17x9x9"))
    found = summary(plain, *moves)["reorders"]
    assert found["weights"]["calls"] == found["activations"]["calls"] == 1


def test_only_executions_count_as_time():
    partition = "exec,cpu,100002,sdp,a;b,,in0_f32:0:strided:undef:1:1,fpm:strict,dnnl,7"
    found = summary(
        "onednn_verbose,v1,info,oneDNN v3.7.1 (commit N/A)",
        "onednn_verbose,v1,info,cpu,runtime:OpenMP,nthr:8",
        "onednn_verbose,v1,info,cpu,isa:Intel AVX-512 with AVX512BW, and more",
        "onednn_graph_verbose,info,oneDNN Graph v0.9.0 (commit N/A)",
        f"dnnl_verbose,info,prim_template:timestamp,{reader.TEMPLATE}",
        conv(4, op="create:cache_miss"),
        conv(0.5, op="create:cache_hit"),
        conv(3, op="create_nested:cache_miss"),
        conv(2),
        START + "exec:external,CpuGemmKernel,1.5",
        START + "error,runtime,out of memory,src/a.cpp:1",
        "onednn_verbose,v1,17.5,graph," + partition,
        "onednn_graph_verbose," + partition,
        f"onednn_graph_verbose,{partition},1,140,640,320",  # a debug build
        "ov_cpu_verbose,exec,cpu,another program's,1",
    )
    assert found["lines"] == {"total": 15, "other_output": 1, "unreadable": 0}
    assert found["total"]["ms"] == 2
    assert found["creation"] == {
        "created": {"calls": 1, "ms": 4},
        "cache_hits": {"calls": 1, "ms": 0.5},
    }
    assert found["partitions"] == [{"kind": "sdp", **cost(3, 21, 1)}]
    assert "out of memory" in found["messages"][0]["text"]
    assert list(found["library"].values()) == [
        *("3.7.1", "Intel AVX-512 with AVX512BW, and more", "OpenMP", 8, None)
    ]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (INTO_BLOCKS[:70], "no time"),
        (INTO_BLOCKS + "Epoch 2", "no time"),
        *((conv(ms), "no time") for ms in ("nan", "inf", -1, "")),
        (conv("0,25"), "decimal comma"),
        (INTO_BLOCKS.replace(",,,", ",,"), "not the fields"),
        (
            "mkldnn_verbose,exec,reorder,jit:uni,undef,in:f32_nc out:f32_nc,,2x3,1",
            "too old",
        ),
        ("onednn_graph_verbose,exec,cpu,1,7", "graph"),
        (INTO_BLOCKS.replace(",", ";"), "spreadsheet"),
        (START + "info,template:operation,exec_time,engine", "template"),
        (START + "sing,cpu", "unknown operation"),
    ],
)
def test_a_bad_line_is_counted_and_shown(text, reason):
    found = summary(MATMUL, text, text)
    assert (found["total"]["ms"], found["lines"]["unreadable"]) == (10, 2)
    example = found["unreadable"]["examples"][0]
    assert (example["line"], example["text"]) == (2, text)
    assert reason in example["reason"]
    assert f"line 2: {text}" in report(found, 10)


def test_two_records_on_one_line():
    found = summary(INTO_BLOCKS + MATMUL, MATMUL[:50] + INTO_BLOCKS)
    assert (found["total"]["ms"], found["lines"]["unreadable"]) == (16, 1)


@pytest.mark.parametrize(
    ("primitive", "tensors", "auxiliary", "problem", "shapes"),
    [
        (
            "convolution",
            "src abcd,wei abcd,bia a,dst abcd",
            "",
            CONV,
            "2x17x9x9 32x17x3x5 32 2x32x7x5",
        ),
        (
            "convolution",
            "wei Abcd8a",
            "",
            "g4mb1_ic8oc12_iw9ow7kw3sw1dw0pw0",
            "4x3x2x3",
        ),
        (
            "inner_product",
            "src abcd,wei abcd,dst ab",
            "",
            "mb2ic3ih4iw5oc6",
            "2x3x4x5 6x3x4x5 2x6",
        ),
        ("pooling", "src abc,dst abc", "", "mb2ic3_iw8ow4kw2sw2dw0pw0", "2x3x8 2x3x4"),
        ("matmul", "src abc,wei abc,dst abc", "", "1x2x3:5x3x4", "1x2x3 5x3x4 5x2x4"),
        ("matmul", "src ab,wei ab,dst ab", "", "2x3:3x4:2x4", "2x3 3x4 2x4"),
        ("matmul", "src abc,wei abc,dst abc", "", "b5m2n4k3", "5x2x3 5x3x4 5x2x4"),
        ("matmul", "src ab,wei ab", "", "*x3:3x4", "? ?"),
        ("concat", "src ab,src ab,dst ab", "axis:1", "2x3:2x4", "2x3 2x4 2x7"),
        ("concat", "src ab,src ab,dst ab", "axis:1", "2x3:2x4 2x7", "2x3 2x4 2x7"),
        ("binary", "src ab,src ab,dst ab", "", "2x1:1x4", "2x1 1x4 2x4"),
    ],
)
def test_shapes_of_operands(primitive, tensors, auxiliary, problem, shapes):
    pairs = (tensor.split() for tensor in tensors.split(","))
    descriptors = " ".join(f"{name}_f8_e4m3::blocked:{tag}:f0" for name, tag in pairs)
    case = tally.Case("cpu", primitive, "", "", descriptors, "", auxiliary, problem)
    found = operands(case)
    assert " ".join("x".join(map(str, o.shape or "?")) for o in found) == shapes
    assert {operand.dtype for operand in found} == {"f8_e4m3"}


@pytest.mark.parametrize("tag", ["acdb", "aBcd16b", "ABcd8b16a2b", "Acdb24a"])
def test_padding_and_aliases_agree_with_layout(tag):
    shape = 33, 17, 5, 4
    layout = tb.Layout(shape, tag)
    assert Operand("src", "f32", tag, shape=shape).padded_shape == layout.padded_shape
    assert tb.Layout(shape, alias(tag, "oihw")) == layout


def test_padding_counts_a_call_once():
    (row,) = summary(conv(8))["padding"]
    assert (row["tensor"], row["padded_shape"]) == ("wei", (32, 32, 3, 5))
    assert (row["waste"], row["ms"]) == (15 / 32, 8)


@pytest.mark.parametrize(
    ("attribute", "meaning"),
    [
        (
            "attr-scales:wei:3:f16:32x1",
            "the weights: one f16 scale for each index of axes 0 and 1, "
            "shared by groups of 32x1",
        ),
        (
            "attr-zero-points:src0:0:s32",
            "the source: one s32 zero point for the whole tensor",
        ),
        ("attr-oscale:2", "the result: one scale for each index of axis 1"),
        ("oscale:0:0.5", "the result: one scale for the whole tensor, equal to 0.5"),
        (
            "zero_points:'src:0:3_dst:2'",
            "the source: one zero point for the whole tensor, equal to 3; "
            "the result: one zero point for each index of axis 1",
        ),
        (
            "post_ops:'sum;eltwise_relu;'",
            "then add what the destination held; then relu",
        ),
        (
            "attr-post-ops:eltwise_clip:0:1e+06+binary_mul:f32:4:abc",
            "then clip (alpha 0, beta 1e+06); "
            "then mul with one f32 value for each index of axis 2",
        ),
    ],
)
def test_attributes_in_words(attribute, meaning):
    for field in (f"{attribute} attr-new:1 ", f"{attribute};"):
        assert attribute_words(field) == {attribute: meaning}


@pytest.mark.parametrize(
    "engine", ["cpu", "gpu", "gpu:2", "cpu:1", "gpu:12", "cpu2gpu", "gpu2cpu"]
)
def test_every_engine(engine):
    found = summary(reorder("f32 ab", "f16 ab", "4x64", 0.5, engine=engine))
    (pair,) = found["reorders"]["pairs"]
    assert pair["change"] == ("device" if "u2" in engine else "type")
    assert found["distinct_calls"][0]["engine"] == engine


@pytest.mark.parametrize("fields", ["lda:70 ,", "lda:70 ,,"])
def test_the_blas_like_call_with_and_without_its_auxiliary_field(fields):
    tensors = " ".join(f"{n}_f32::blocked:ab:f0" for n in ("src", "wei", "dst"))
    text = f"onednn_verbose,exec,cpu,gemm_api,,undef,{tensors},{fields}4x64:64x32,1.5"
    (call,) = summary(text, text)["distinct_calls"]
    assert (call["calls"], call["ms"], call["problem"]) == (2, 3, "4x64:64x32")
    assert call["tensors"][0]["strides"] == "70x1"


@pytest.mark.parametrize(
    ("state", "counted_as"),
    [
        ("cache_miss", "created"),
        ("cache_hit", "cache_hits"),
        ("kernel_cache_hit", "cache_hits"),
        ("persistent_cache_hit", "cache_hits"),
        ("nested_primitive_cache_hit", "cache_hits"),
        ("from_cache_blob", "cache_hits"),
    ],
)
def test_every_cache(state, counted_as):
    found = summary(conv(2, op=f"create:{state}"))["creation"]
    assert [key for key, cost in found.items() if cost["calls"]] == [counted_as]


@pytest.mark.parametrize(
    ("text", "is_message"),
    [
        ("cpu,acl,unsupported: in validate src/a.cpp:1: bad shape", True),
        ("gpu,error,cannot find symbol: zeInit", True),
        ("gpu,ocl_error,-5", True),
        ("gpu,sycl_exception,out of memory", True),
        ("jit_perf,error,cannot open jitdump file 'a' (denied)", True),
        ("v1,common,error,filter format is ill-formed", True),
        ("v1,graph,warn,pattern,ignore config file for missing json filed", True),
        ("v1,[WARNING] matmul grf modes are inconsistent", True),
        ("v1,ukernel,create:check,brgemm,bad flags,src/a.cpp:1", True),
        ("v1,graph,create:dispatch,pattern_matcher,sdp,dnnl_backend", False),
        ("v1,graph,compile:compiled_partition_cache_hit,cpu,1,sdp,a,,in0,f,d,1", False),
        ("v1,cpu,debuginfo,platform,per_core_cache(min),L1d:48KB", False),
        ("v1,prb : @@@ type:f32:f32 ndims:2", False),
        ("v1,split: @@@ type:f32:f32 ndims:2", False),
        ("v1,ndims_ker_max = 2", False),
        ("info,gpu,gemm,consider:16x16,4x4x1,score:1.0", False),
    ],
)
def test_lines_that_are_no_calls(text, is_message):
    found = summary(f"onednn_verbose,{text}")
    assert found["lines"] == {"total": 1, "other_output": 0, "unreadable": 0}
    assert (len(found["messages"]), found["total"]["calls"]) == (is_message, 0)


def test_a_slow_first_call_is_set_apart_and_still_counts_in_the_total():
    found = summary(conv(100), MATMUL, conv(3), MATMUL, conv(5))
    assert found["first_calls"] == {"calls": 1, "extra_ms": 96}
    assert (found["total"]["ms"], found["total"]["warm_ms"]) == (128, 32)
    first = found["primitives"][0]
    assert (first["primitive"], first["ms"], first["warm_ms"]) == (
        "convolution",
        108,
        12,
    )
    assert "MATMUL TAKES 62% OF" in report(found, 1)
    assert "1 first call took 96.000 ms more" in report(found, 1)
    for times in (
        (7, 4),
        (1, 100),
        (100,),
    ):  # noise, a slow later call, and no way to tell
        assert summary(*map(conv, times))["first_calls"]["extra_ms"] == 0


def test_lines_from_the_real_library():
    if not (path := GOLDEN / "verbose.txt").exists():
        pytest.skip(f"no golden data at {path}; set TILEBOOK_GOLDEN")
    lines = path.read_text().splitlines()
    times = [float(text.split(",")[-1]) for text in lines if ",exec,cpu," in text]
    found = summary(*lines)
    assert found["lines"] == {"total": len(lines), "other_output": 0, "unreadable": 0}
    assert found["total"]["ms"] == pytest.approx(sum(times))
    assert found["fallbacks"]["calls"] == sum(
        ",exec," in text and ",ref:any," in text for text in lines
    )


def peak_and_log(path):
    with open(path) as stream:
        tracemalloc.start()
        try:
            log = reader.read(stream)
            return tracemalloc.get_traced_memory()[1], log
        finally:
            tracemalloc.stop()


@pytest.mark.parametrize(
    "make",
    [
        lambda n: reorder("f32 ab", "f32 ba", f"{n}x3", 1),
        lambda n: reorder("f32 ab", f"f32 aB{n}b", f"{n}x3", 1, kernel=f"ref:{n}"),
        lambda n: line(f"new{n}", "src f32 a", n, 1),
        lambda n: (
            f"{START}error,{n}\n{START}{n}\nonednn_graph_verbose,exec,c,1,{n},b,1"
        ),
        lambda n: line("x", "src f32 a", n, "why,a:1", op="create:dispatch,x"),
        lambda n: f"{START}create:dispatch,x{n % 99},why {n},a.cpp:1",
    ],
)
def test_memory_does_not_grow_when_every_line_is_new(make, tmp_path, monkeypatch):
    monkeypatch.setattr(tally, "MAX_CASES", 64)
    for module in (tally, reader, declines):
        monkeypatch.setattr(module, "MAX_GROUPS", 16)
    peaks = []
    for count in (500, 2000):
        lines = [MATMUL, *map(make, range(1, count)), MATMUL]
        (tmp_path / "log").write_text("\n".join(lines))
        peak, log = peak_and_log(tmp_path / "log")
        peaks.append(peak)
    assert peaks[1] < peaks[0] + 40_000
    found = summarize(log)
    calls = sum(text.startswith(START + "exec,") for text in lines)
    assert (found["total"]["calls"], found["total"]["ms"]) == (calls, calls + 18)
    assert found["reorders"]["calls"] == sum(",reorder," in text for text in lines)
    assert found["fallbacks"]["calls"] == sum(",ref:" in text for text in lines)
    assert (found["shapes"][0]["problem"], found["shapes"][0]["ms"]) == ("2x3:3x4", 20)
    kept = sum(row["calls"] for row in found["shapes"])
    assert kept + found["without_shape"]["calls"] == calls
    assert ("too many shapes" in report(found, 3)) == (calls > 64)


def test_long_and_huge_lines_take_little_memory(tmp_path):
    with open(tmp_path / "log", "w") as file:
        print("x" * 12_000_000 + MATMUL, file=file)
        print(conv("1" + " " * 12_000_000), file=file)
        print(MATMUL * 3000, file=file)
        for n in range(120):
            print(reorder("f32 a", "f32 a", f"{n}" + "x1" * 50_000, 1), file=file)
    peak, log = peak_and_log(tmp_path / "log")
    assert peak < 8_000_000
    assert (log.lines, log.unreadable.total()) == (123, 2)
    assert sum(cost.ms for _, cost in log.cases) == 130


def test_a_record_across_the_edge_of_a_read():
    for before in range(records.MAX_LINE - len(MATMUL) - 2, records.MAX_LINE + 2, 3):
        assert summary("x" * before + MATMUL, MATMUL)["total"]["ms"] == 20


def test_damaged_logs_raise_nothing():
    rng = random.Random(7)
    attrs = "attr-scales:wei:3:f32:32x1 attr-post-ops:sum:2+binary_add:f32:2+prelu:1"
    concat = line("concat", "src s8 aB8b, src s8 ab, dst s8 aB8b", "2x3:2x4", 1)
    seeds = [
        *(INTO_BLOCKS, PACK, MATMUL, conv(1, attrs=attrs, kernel="ref:any")),
        concat.replace(",,,", ",,axis:1,"),
        conv("why,a.cpp:1", op="create:dispatch,convolution"),
        conv(1, op="create:cache_miss"),
        "onednn_verbose,info,cpu,runtime:OpenMP,nthr:8",
        "onednn_graph_verbose,exec,cpu,1,sdp,a,,in0,fpm,dnnl,7",
    ]
    bits = [*",:x+_ 0*'\0\x1b\u00b2\u0663", "", "g0", "9" * 5000, "1e309", "_mask", "A"]
    for _ in range(20_000 if THOROUGH else 500):
        lines = []
        for text in rng.choices(seeds, k=4):
            for _ in range(rng.randrange(4)):
                at = rng.randrange(len(text))
                text = text[:at] + rng.choice(bits) + text[at + rng.randrange(4) :]
            lines.append(text)
        found = summary(*lines)
        json.dumps(found, allow_nan=False)
        assert report(found, 3).replace("\n", "").isprintable()
        assert found["total"]["calls"] + found["lines"]["unreadable"] <= 4
