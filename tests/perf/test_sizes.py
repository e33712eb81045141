"""The suite that races all back ends by size, and the records of two machines."""

import pytest

import tilebook as tb
from perf import __main__ as command
from perf import entrants, report, sizes, suites
from perf.cases import Case
from perf.contest import Mismatch
from perf.sizes import Sized
from tests.support import THOROUGH
from tilebook.viz import load_results
from tilebook.viz.results import Result, Results
from tilebook.viz.sizes import by_primitive

SMALLEST = {sized.case.primitive: sized for sized in reversed(sizes.CASES)}
PRODUCTS = "matmul", "brgemm", "conv"


pytestmark = pytest.mark.usefixtures("restored_threads")


@pytest.fixture
def no_device(monkeypatch):
    monkeypatch.setattr(tb, "available_backends", lambda: ["reference", "numba"])


def test_every_primitive_has_five_sizes_or_more():
    moves = "reorder", "concat", "shuffle", "binary", "quantize"
    assert set(SMALLEST) == {*moves, *PRODUCTS, "reduce", "pool"}
    for primitive in SMALLEST:
        assert len({x.name for x in sizes.CASES if x.case.primitive == primitive}) >= 5


@pytest.mark.usefixtures("no_device")
@pytest.mark.parametrize("primitive", SMALLEST)
def test_the_entrants_agree_without_onednn_and_opencl(primitive):
    rivals = suites.contest(SMALLEST[primitive], 1, with_onednn=False).rivals
    limit = [] if primitive in PRODUCTS else ["copy"]
    assert list(rivals) == ["tilebook", "NumPy", *limit, "reference"]
    assert list(rivals["reference"]) == ["reference:numpy"]


@pytest.mark.parametrize("primitive", SMALLEST if THOROUGH else ["concat", "brgemm"])
def test_all_entrants_agree(onednn, opencl, primitive):
    rivals = suites.contest(SMALLEST[primitive], 1, with_onednn=True).rivals
    assert list(rivals)[:3] == ["tilebook", "oneDNN", "NumPy"]
    assert next(iter(rivals["OpenCL"])).startswith("opencl:")
    assert next(iter(rivals["oneDNN"])).endswith("joined") == (primitive == "brgemm")


@pytest.mark.usefixtures("no_device")
def test_the_reference_stops_at_its_size(monkeypatch):
    monkeypatch.setattr(entrants, "REFERENCE_BYTES", 1000)
    assert "reference" not in suites.contest(SMALLEST["concat"], 1, False).rivals


@pytest.mark.parametrize("idler", ["NumPy", "reference", "OpenCL"])
def test_an_entrant_that_does_no_work_is_caught(idler, monkeypatch, request):
    def idle(*args, **options):
        return {"idle": lambda: None}

    if idler == "OpenCL":
        request.getfixturevalue("opencl")
    where = {"NumPy": "entrants._numpy", "reference": "entrants.ours"}
    monkeypatch.setattr(f"perf.{where.get(idler, 'on_device.ours')}", idle)
    with pytest.raises(Mismatch, match=rf"sizes concat .*{idler} \(idle\) is wrong"):
        suites.contest(SMALLEST["concat"], 1, with_onednn=False)


def test_a_recording_says_what_threads_the_libraries_had(opencl, monkeypatch, tmp_path):
    case = Sized(Case("concat", ((1, 8, 2, 2),) * 2, "nhwc", "nhwc"))
    monkeypatch.setattr(command, "SUITES", {"sizes": [case]})
    monkeypatch.setattr(command, "FOLDER", tmp_path)
    monkeypatch.setattr(command, "peak_gflops", lambda: 50.0)
    tb.set_num_threads(1)
    assert command.main(["-r", "1"]) == 0
    results = load_results(tmp_path / "results")
    about = results.about("sizes")
    assert about["BLAS threads"] in ("1", "unknown")
    if about["driver"].startswith("Portable") and about["device type"] != "GPU":
        assert about["compute units"] == "1"
    header, _, row = report.by_size(by_primitive(results)["concat"]).splitlines()
    assert {"Numba", "OpenCL", "reference", "NumPy", "copy"} < set(header.split())
    assert "1x(8+8)x2x2" in row
    plots = {plot.name for plot in (tmp_path / "plots").rglob("*.png")}
    assert plots == {"summary.png", "sizes_concat.png"}


def test_a_second_machine_is_added_and_told_whose_summary_it_is(
    monkeypatch, tmp_path, capsys
):
    monkeypatch.setattr(command, "FOLDER", tmp_path)
    monkeypatch.setattr(command, "SUITES", {"concat": [], "shuffle": []})

    def record(name, date, suite):
        case = Result(suite, "a", 1, 1, {"tilebook": 1, "NumPy": 2}, {})
        run = Results(date, name, "avx2", {}, "NumPy", (case,), {})
        command._record(run, suite, tmp_path / "results" / f"{name}.json")
        files = (file for file in tmp_path.rglob("*") if file.is_file())
        found = {file.relative_to(tmp_path).as_posix(): file for file in files}
        return {k: file.read_bytes() for k, file in found.items()}

    record("ours", "2001", "concat")
    before = record("ours", "2001", "shuffle")
    assert "summary.png" not in capsys.readouterr().out
    assert before.items() < record("yours", "2002", "concat").items()
    assert "summary.png shows ours, until" in capsys.readouterr().out
    after = record("yours", "2002", "shuffle")
    assert [name for name in before if after[name] != before[name]] == [
        "plots/summary.png"
    ]
    assert "now shows this machine, not ours" in capsys.readouterr().out
