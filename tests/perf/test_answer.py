"""The words follow the records."""

import json

import pytest

from perf import answer
from tilebook.viz.results import Result, Results


def record(*cases, isa="avx2", **versions):
    return Results("2026-01-01", "Z80", isa, versions, "oneDNN", cases, {})


def case(suite, threads, ratio, **more):
    seconds = {"tilebook": 1.0, "oneDNN": ratio}
    return Result(suite, f"at {ratio}", threads, 100, seconds, {}, **more)


def test_the_readme_says_what_is_recorded():
    text = answer.README.read_text(encoding="utf-8")
    assert answer.table(answer.all_records()[0]) in text
    assert text == answer.readme()


def test_the_readme_may_say_faster_than_llama_cpp():
    race = json.loads(
        (answer.README.parent / "book/speak/race.json").read_text("utf-8")
    )
    assert race["speed"]["cpu"] == answer.all_records()[0].cpu
    for file in race["speed"]["files"].values():
        for seconds in (x[job] for x in file["races"] for job in ("prompt", "token")):
            assert min(seconds, key=seconds.get) == "tilebook"


@pytest.mark.parametrize(
    ("ratios", "words"),
    [
        ((1.2, 1.3), "**Faster** than"),
        ((2.0, 1.0), "**Level** with"),
        ((2.0, 0.9), "**Slower** than"),
    ],
)
def test_the_weaker_thread_count_decides(ratios, words):
    results = record(*(case("conv", n, x) for n, x in enumerate(ratios, 1)))
    assert answer.verdicts(results).startswith(f"- {words} oneDNN: f32 conv.\n")


def test_fallbacks_hide_no_loss():
    easy = case("matmul_int8", 1, 50.0, fallback=True)
    text = answer.verdicts(record(easy, case("matmul_int8", 1, 0.5, peer_wrong=0.1)))
    assert "**Slower** than oneDNN: int8 matmul." in text
    assert "loses 1 of 1. Its weakest is `at 0.5` in int8 matmul, at 0.50" in text
    assert "no VNNI" in text
    lost_to_one = record(case("conv", 1, 2.0), case("conv", 1, 0.7, fallback=True))
    assert "loses 1 of 2" in answer.verdicts(lost_to_one)


def test_one_large_win_hides_no_losses():
    results = record(*(case("conv", 1, x) for x in (9.0, 0.8, 0.7)))
    assert "most cases lose in f32 conv (2 of 3)" in answer.verdicts(results)


def test_what_is_unmeasured():
    one = case("conv", 1, 1.0)
    assert "AMX, an Arm CPU or a GPU" in answer.unmeasured([record(one)])
    both = record(one, isa="neon"), record(one, oneDNN="3.13 (avx512_core_amx)")
    assert answer.unmeasured(both) == "No speed has been recorded on a GPU."
