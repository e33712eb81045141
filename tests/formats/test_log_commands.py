"""A call's command repeats it, and runs. Where none would run, a reason is given."""

import shlex

import pytest

from tests.conftest import GOLDEN
from tests.formats.log_lines import CONV, line, summary
from tilebook.cli import main

MATRICES = "src u8 ab, wei s8 ba, dst f32 ab"
IMAGES = "src u8 acdb, wei s8 abcd, dst s8 acdb"


def only_call(text):
    (call,) = summary(text)["distinct_calls"]
    return call


def passes(command, capsys):
    """The reference runs it, since compiling each case would take minutes."""
    _, *words = shlex.split(command.replace("--mode=P", "--backend=reference --mode=R"))
    return main(words) == 0 and "tests:1 passed:1 " in capsys.readouterr().out


CALLS = {
    "--reorder --sdt=f32 --ddt=s8 --stag=abcd --dtag=aBcd16b "
    "--attr-scales=dst:common:0.5:f32 "
    "--attr-zero-points=dst:common:1:s32 2x17x3x3": line(
        "reorder",
        "src f32 abcd, dst s8 aBcd16b",
        "2x17x3x3",
        1,
        attrs="attr-scratchpad:user attr-scales:dst:0:f32 attr-zero-points:dst:0:s32",
    ),
    "--reorder --sdt=f32 --ddt=f32 --dtag=ab --strides=16x2: 3x5": line(
        "reorder", "src f32 ab, dst f32 ab", "3x5", 1
    ).replace("ab::", "ab:16x2:", 1),
    "--concat --sdt=s8 --ddt=s8 --stag=ab:ba --dtag=ab --axis=1 2x3:2x4": line(
        "concat",
        "src s8 ab, src s8 ba, dst s8 ab",
        "2x3:2x4 2x7",
        1,
        aux="axis:1 batch:log",
    ),
    "--shuffle --dir=BWD_D --dt=f32 --tag=abc --axis=2 --group=3 2x3x12": line(
        "shuffle",
        "data f32 abc",
        "2x3x12",
        1,
        aux="axis:2 group:3",
        direction="backward_data",
    ),
    "--binary --sdt=f32:s8 --ddt=f32 --stag=ab:ab --dtag=ba --alg=max "
    "--attr-post-ops=eltwise_linear:2:1+binary_add:f32:2 4x8:1x8": line(
        "binary",
        "src f32 ab, src s8 ab, dst f32 ba",
        "4x8:1x8",
        1,
        aux="alg:binary_max",
        attrs="attr-post-ops:eltwise_linear:2:1+binary_add:f32:2",
    ),
    "--matmul --dt=u8:s8:f32 --stag=ab --wtag=ba --dtag=ab "
    "--attr-scales=src:per_dim_0+wei:per_ocic:f16:32x1 4x64:64x8": line(
        "matmul", MATRICES, "4x64:64x8", 1, attrs="attr-scales:src0:1+wei:3:f16:32x1"
    ),
    "--matmul --dt=u8:s8:f32 --stag=ab --wtag=ba --dtag=ab --attr-scales=wei:per_oc "
    "--attr-zero-points=src:common:3 --attr-post-ops=sum+eltwise_relu 4x64:64x8": line(
        "matmul",
        MATRICES,
        "m4n8k64",
        1,
        attrs="oscale:2;zero_points:'src:0:3';post_ops:'sum;eltwise_relu;';",
    ),
    "--matmul --dt=f32:f32:f32 --stag=abc --wtag=any --dtag=abc --bia-dt=f32 "
    "--bia_mask=4 --attr-scales=wei:per_oc:f32 2x3x4:1x4x5": line(
        "matmul",
        "src f32 abc, wei f32 aCB16b64c, bia f32 abc, dst f32 abc",
        "2x3x4:1x4x5:2x3x5",
        1,
        attrs="attr-scales:wei:4:f32",
    )
    .replace("wei:f32:", "wei:f32:ap")
    .replace("f0 dst", "f0_mask4 dst"),
    "--conv --dir=FWD_I --dt=u8:s8:s8 --stag=acdb --wtag=abcd --dtag=acdb "
    f"--attr-scales=src:common:0.5:f32+wei:per_oc:f32 {CONV}": line(
        "convolution",
        IMAGES,
        CONV,
        1,
        direction="forward_inference",
        attrs="attr-scales:src0:0:f32:host_scalar+wei:1:f32",
    ),
    "--ip --dir=FWD_I --dt=bf16:bf16:bf16 --stag=ab --wtag=AB16b64a2b --dtag=ab "
    "--bia-dt=bf16 mb8ic32oc64": line(
        "inner_product",
        "src bf16 ab, wei bf16 AB16b64a2b, bia bf16 a, dst bf16 ab",
        "mb8ic32oc64",
        1,
        direction="forward_inference",
    ),
    "--eltwise --dir=FWD_D --dt=f32 --tag=ab --alg=elu_dst "
    "--alpha=2 --beta=0 2x8": line(
        "eltwise",
        "data f32 ab",
        "2x8",
        1,
        direction="forward_training",
        aux="alg:eltwise_elu_use_dst_for_bwd alpha:2 beta:0",
    ),
    "--brgemm --dt=bf16:bf16:f32 --ld=768:: --bs=1 --beta=0 32x64:64x16": line(
        "brgemm",
        "src bf16 ab, wei bf16 ab, dst f32 ab",
        "32x64:64x16",
        1,
        aux="bs:1 beta:0",
    ).replace("ab::", "ab:768x1:", 1),
}


@pytest.mark.parametrize(("wanted", "text"), CALLS.items(), ids=range(len(CALLS)))
def test_a_command_repeats_its_call(wanted, text, capsys):
    driver, _, rest = wanted.partition(" ")
    command = only_call(text)["command"]
    assert command == f"tilebook benchdnn {driver} --mode=P {rest}"
    assert passes(command, capsys)


def test_a_command_times_its_call_as_it_is_printed(capsys):
    command = only_call(line("reorder", "src f32 ab, dst f32 ba", "8x8", 1))["command"]
    assert main(shlex.split(command)[1:]) == 0
    assert "perf,numba:" in capsys.readouterr().out


def test_a_call_on_a_gpu_is_repeated_on_one():
    call = only_call(line("matmul", MATRICES, "4x64:64x8", 1, engine="gpu:2"))
    assert " --engine=gpu " in call["command"]


def test_the_json_has_what_the_command_needs():
    call = only_call(
        line("matmul", MATRICES, "4x64:64x8", 1, attrs="attr-scales:wei:2")
    )
    assert call["attributes"] == "attr-scales:wei:2"
    assert call["tensors"][1] == {
        "name": "wei",
        "dtype": "s8",
        "tag": "ba",
        "shape": (64, 8),
        "strides": None,
        "chosen": False,
    }


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (line("lrn", "data f32 abcd", "mb2ic3ih4iw5ls5beta0.75", 1), "lrn"),
        (line("convolution", IMAGES, CONV, 1, direction="backward_data"), "backward"),
        (
            line("convolution", IMAGES, CONV, 1, attrs="attr-post-ops:dw:k3s1p1"),
            "depthwise",
        ),
        (line("matmul", MATRICES, "*x64:64x8", 1), "sizes"),
        (line("matmul", MATRICES, "4x64:64x8", 1, attrs="attr-dropout:ab"), "dropout"),
        (
            line(
                "matmul",
                MATRICES,
                "4x64:64x8",
                1,
                attrs="attr-scales:dst:3:e8m0:1x32:dynamic_mx",
            ),
            "dynamic_mx",
        ),
        (line("matmul", MATRICES, "99999x99999:99999x8", 1), "elements"),
        (line("reorder", "src f32 a, dst f32 a", "7", 1, engine="cpu2gpu"), "devices"),
        (line("reorder", "src f32 a, dst f32 a", "--batch=log", 1), "sizes"),
        (line("reorder", "src f32 a, dst f32 a", "7;ls", 1), "sizes"),
    ],
)
def test_no_command_is_given_that_would_not_run(text, reason):
    call = only_call(text)
    assert call["command"] is None
    assert reason in call["why_not"]


def test_commands_for_lines_of_the_real_library(capsys):
    if not (path := GOLDEN / "verbose.txt").exists():
        pytest.skip(f"no golden data at {path}; set TILEBOOK_GOLDEN")
    calls = summary(*path.read_text().splitlines())["distinct_calls"]
    commands = [call["command"] for call in calls if call["command"]]
    assert len(commands) >= len(calls) - 2
    assert [command for command in commands if not passes(command, capsys)] == []
