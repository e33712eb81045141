"""`tilebook benchdnn`: its report and status, and oneDNN's own batch files."""

import random
import shlex
from collections import Counter
from pathlib import Path

import pytest

from tests.conftest import GOLDEN
from tests.support import THOROUGH
from tilebook import dispatch
from tilebook.cli import main
from tilebook.core.extras import UnavailableError
from tilebook.formats.benchdnn import check
from tilebook.formats.benchdnn.cases import Batch
from tilebook.formats.benchdnn.drivers import describe
from tilebook.formats.benchdnn.options import DRIVERS


@pytest.fixture
def run(capsys):
    def run(line):
        status = main(["benchdnn", *shlex.split(line)])
        out, err = capsys.readouterr()
        return status, out.splitlines(), err

    return run


def counts(lines):
    pairs = (item.split(":") for item in lines[-1].split())
    return {key: int(number) for key, number in pairs if int(number)}


def test_the_report(run):
    status, lines, err = run(
        "--backend reference --matmul --skip-impl=ref --dt=f64,s8 "
        "--attr-fpmath=,bf16 2x3:3x4"
    )
    start = "__REPRO: tilebook benchdnn --backend=reference --matmul"
    skipped = f"SKIPPED (not supported: arithmetic on f64) {start} --dt=f64"
    assert (status, err) == (0, "No effect here: --skip-impl\n")
    assert lines == [
        "cases:4 distinct runs:1",
        f"0:{skipped} 2x3:3x4",
        f"1:{skipped} --attr-fpmath=bf16 2x3:3x4",
        f"2:PASSED {start} --dt=s8 2x3:3x4",
        f"3:PASSED {start} --dt=s8 --attr-fpmath=bf16 2x3:3x4",
        "Skips by reason:",
        "      2 not supported: arithmetic on f64",
        "tests:4 passed:2 skipped:2 mistrusted:0 unimplemented:0 invalid_arguments:0 "
        "failed:0 listed:0",
    ]


def test_a_failure_prints_the_command_that_repeats_it(run, monkeypatch):
    real = check.planned

    def forgets_s8_scales(data, dst, backend):
        if backend == "numba" and data.job.dst.dtype == "s8":
            dst = dst._replace(quant=None)
        return real(data, dst, "reference")

    monkeypatch.setattr(check, "planned", forgets_s8_scales)
    status, lines, _ = run(
        """--reorder --ddt=s8,u8 --attr-scales=dst:common:2 '4x4_n"a*$b"'"""
    )
    assert (status, counts(lines)) == (1, {"tests": 2, "passed": 1, "failed": 1})
    assert lines[1].startswith("0:FAILED (errors:")
    assert lines[-3:-1] == ["The first failures:", lines[1]]
    status, again, _ = run(lines[1].partition("__REPRO: tilebook benchdnn ")[2])
    assert (status, again[1]) == (1, lines[1])


def test_a_case_that_the_library_refuses_counts_as_failed(run):
    status, lines, _ = run("--backend=reference --reorder --strides=:1x1 4x4")
    assert status == 1
    assert counts(lines) == {"tests": 1, "invalid_arguments": 1, "failed": 1}


def test_a_bad_line_stops_the_run_before_it_starts(run, tmp_path):
    (path := tmp_path / "cases").write_text("2x3\n--dtag=abc\n\n4x5\n")
    status, lines, err = run(f"--reorder --batch={shlex.quote(str(path))}")
    assert (status, lines) == (2, [])
    assert f"{path}:4: '4x5': tag 'abc' does not fit" in err


def test_a_missing_back_end_is_bad_input(run, monkeypatch):
    def load(name):
        raise UnavailableError(f"no {name}")

    monkeypatch.setattr(dispatch, "load", load)
    assert run("--engine=gpu --reorder 2") == (2, [], "tilebook benchdnn: no opencl\n")


@pytest.mark.parametrize(
    ("options", "state", "counted"),
    [
        ("--mode=L", "LISTED", "listed"),
        ("--mode=I", "INITIALIZED", "passed"),
        ("--mode=r", "EXECUTED", "passed"),
        ("--mode=CP --repeats-per-prb=2 -v1", "PASSED (reference:numpy)", "passed"),
    ],
)
def test_modes_and_start(run, options, state, counted):
    status, lines, _ = run(f"--backend=reference {options} --start=1 --reorder 2 3")
    assert (status, counts(lines)) == (0, {"tests": 1, counted: 1})
    assert any(line.startswith(f"1:{state} __REPRO") for line in lines)


def test_timing(run, backend):
    status, lines, _ = run(f"--backend={backend} --mode=P --matmul 4x8:8x16")
    kind, impl, *figures, case = lines[2].split(",")
    assert (status, kind, case) == (0, "perf", "--matmul 4x8:8x16")
    assert impl.startswith(f"{backend}:")
    ms, gflops, gb = (float(figure.split()[0]) for figure in figures)
    assert gflops * ms * 1e6 == pytest.approx(2 * 4 * 8 * 16, rel=0.01)
    assert gb * ms * 1e6 == pytest.approx(4 * (32 + 128 + 64), rel=0.01)


@pytest.mark.parametrize(
    "line",
    [
        "--matmul --dt=u8:u8:s8 --attr-scales=dst:host_scalar:2 1x8:8x4",
        "--matmul --attr-scales=src:common:0.25* 1x8:8x4",
        "--ip --cfg=u8s8f32 mb2ic8oc4",
        "--conv --cfg=f32 ic2oc2ih3kh3",
    ],
)
def test_commands_from_onednns_issues_pass(run, line):
    status, lines, _ = run(f"--backend=reference ./benchdnn {line}")
    assert (status, counts(lines)) == (0, {"tests": 1, "passed": 1})


def test_a_report_can_be_run_again(run, tmp_path):
    _, lines, _ = run("""--backend=reference --reorder --ddt=s8,f32 '2x3_n"a"'""")
    (path := tmp_path / "report").write_text("\n".join(lines))
    assert run(shlex.quote(f"--batch={path}")) == (0, lines, "")


def test_help(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["benchdnn", "--help"])
    words = set(capsys.readouterr().out.split())
    assert {"--batch=FILE", "--stag", "--attr-scales", "--cold-cache"} <= words


EACH_DRIVER = Path(__file__).with_name("each_driver.txt")


def test_each_driver_on_each_fast_back_end(run, fast_backend):
    status, lines, _ = run(
        shlex.join([f"--backend={fast_backend}", f"--batch={EACH_DRIVER}"])
    )
    count = len(DRIVERS)
    assert (status, counts(lines)) == (0, {"tests": count, "passed": count}), lines


# The cases in each of oneDNN's files, and those that are skipped.
FLOAT_POINT = "invalid case: a zero point on a float type"
IN_PLACE = "invalid case: in place, but src0 and dst differ"
BACKWARD, F64 = "not supported: backward", "not supported: arithmetic on f64"
STATISTICS = "not supported: a mean and a variance that are given (--flags=G)"
NO_MAXIMUM = "not supported: the maximum of a window that lies wholly in the padding"
NO_AVERAGE = "invalid case: the average of no elements"
OUTSIDE = {
    "reorder_smoke": (1152, {FLOAT_POINT: 432}),
    "concat_smoke": (150, {}),
    "shuffle_smoke": (20, {}),
    "binary_smoke": (250, {}),
    "matmul_smoke": (208, {}),
    "brgemm_smoke": (704, {}),
    "conv_smoke": (252, {"not supported: backward convolution": 72}),
    "reorder_ci": (
        9903,
        {
            FLOAT_POINT: 3960,
            "not supported: compensation sums (--oflag)": 6,
            "not supported: the type f4_e3m0": 72,
        },
    ),
    "concat_ci": (2880, {}),
    "shuffle_ci": (96, {}),
    "binary_ci": (
        6040,
        {
            IN_PLACE: 576,
            "not supported: the select operation": 280,
        },
    ),
    "matmul_ci": (
        8979,
        {
            "invalid case: a sum whose type is not as wide as the destination's": 16,
            F64: 411,
            "not supported: dropout": 64,
            "not supported: stochastic rounding": 66,
            "not supported: the type f4_e3m0": 64,
        },
    ),
    "brgemm_ci": (56448, {}),
    "eltwise_smoke": (210, {f"{BACKWARD} eltwise": 102}),
    "eltwise_ci": (4768, {f"{BACKWARD} eltwise": 1632, F64: 272}),
    "ip_smoke": (42, {f"{BACKWARD} inner product": 12}),
    "ip_ci": (30360, {f"{BACKWARD} inner product": 1080}),
    "softmax_smoke": (104, {f"{BACKWARD} softmax": 36}),
    "softmax_ci": (12288, {f"{BACKWARD} softmax": 2048, F64: 512, IN_PLACE: 4352}),
    "lnorm_smoke": (128, {f"{BACKWARD} layer normalization": 60, STATISTICS: 12}),
    "lnorm_ci": (
        10464,
        {f"{BACKWARD} layer normalization": 1632, STATISTICS: 1152, IN_PLACE: 288},
    ),
    "pool_smoke": (396, {f"{BACKWARD} pooling": 99, NO_MAXIMUM: 18, NO_AVERAGE: 18}),
    "pool_ci": (3840, {f"{BACKWARD} pooling": 576, NO_MAXIMUM: 204, NO_AVERAGE: 204}),
    "reduction_smoke": (784, {}),
    "reduction_ci": (9120, {}),
}


def arguments(name):
    driver = name.partition("_")[0]
    if not (path := GOLDEN / "benchdnn" / driver / f"test_{name}").exists():
        pytest.skip(f"no golden data at {path}; set TILEBOOK_GOLDEN")
    return [f"--{driver}", f"--batch={path}"]


@pytest.mark.parametrize("name", OUTSIDE)
def test_onednns_files_are_read_and_a_sample_passes(name):
    found = [describe(case) for case in Batch(arguments(name))]
    skips = Counter(x for x in found if isinstance(x, str))
    assert (len(found), skips) == OUTSIDE[name]
    jobs = (x for x in random.Random(0).sample(found, 20) if not isinstance(x, str))
    job = min(jobs, key=lambda job: sum(x.nbytes for x in job.operands))
    backend = "numba" if name.endswith("smoke") else "reference"
    assert check.run(job, backend)[:2] == ("PASSED", "")


@pytest.mark.skipif(not THOROUGH, reason="it compiles thousands of kernels")
@pytest.mark.parametrize("name", OUTSIDE)
def test_onednns_files_pass(run, fast_backend, name):
    if fast_backend == "opencl" and name.endswith("ci"):
        pytest.skip("OpenCL is held to the smoke files")
    status, lines, _ = run(shlex.join([f"--backend={fast_backend}", *arguments(name)]))
    assert status == 0, lines[-20:]
