"""The timer, on a clock that the tests drive: nothing here depends on real time."""

import dataclasses

import numpy as np
import pytest

from tilebook.testing import _probes, timing
from tilebook.testing.timing import Limits, Timing, bench, race


class Clock:
    """Stands in for the wall clock, the CPU clock and `sleep`."""

    def __init__(self):
        self.now = self.cpu = self.spin_until = 0.0

    def sleep(self, seconds):
        self.cpu += max(0.0, min(seconds, self.spin_until - self.now))
        self.now += seconds

    def work(self, seconds, then_spin=0.0):
        self.now += seconds
        self.spin_until = max(self.spin_until, self.now + then_spin)


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(timing, "perf_counter", lambda: clock.now)
    monkeypatch.setattr(timing, "process_time", lambda: clock.cpu)
    monkeypatch.setattr(timing, "sleep", clock.sleep)
    return clock


@pytest.mark.parametrize("seconds", [1e-6, 1e-3, 2.0])
def test_bench_gives_the_time_of_one_call(clock, seconds):
    result = bench(lambda: clock.work(seconds), bytes=4000, flops=6000)
    assert result.seconds == pytest.approx(seconds)
    assert result.gb_per_s == pytest.approx(4e-6 / seconds)
    assert result.gflops == pytest.approx(6e-6 / seconds)


def test_compilation_and_a_slow_moment_are_left_out(clock):
    costs = iter([30.0, 0.01, 0.01, 5.0])
    assert bench(lambda: clock.work(next(costs, 0.01))).seconds == pytest.approx(0.01)


def test_rivals_take_turns(clock):
    """A machine that slows down steadily slows both alike."""

    def rival():
        clock.work(0.01 * (1 + clock.now))

    times = race({"a": rival, "b": rival}, rounds=21)
    assert times["b"].seconds / times["a"].seconds == pytest.approx(1, abs=0.05)


def test_a_rivals_spinning_threads_cost_the_other_nothing(clock):
    times = race(
        {
            "spinner": lambda: clock.work(0.002, then_spin=0.05),
            "victim": lambda: clock.work(
                0.002 if clock.now < clock.spin_until else 1e-3
            ),
        }
    )
    assert times["victim"].seconds == pytest.approx(1e-3)


def test_a_slow_rival_does_not_hold_up_the_race(clock):
    rivals = {"slow": lambda: clock.work(1.0), "fast": lambda: clock.work(1e-3)}
    assert race(rivals, rounds=50)["slow"].seconds == pytest.approx(1)
    assert clock.now < 10


def test_threads_that_never_sleep_do_not_hang_a_race(clock):
    def rival():
        clock.work(0.01, then_spin=1e9)

    race({"a": rival, "b": rival})
    assert clock.now < 10


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (Timing(999.9e-9), "1 µs"),
        (Timing(12.345e-9), "12.3 ns"),
        (Timing(1500.0), "1500 s"),
        (Timing(1e-3, bytes=10**6, flops=1234 * 10**6), "1 ms, 1 GB/s, 1230 GFLOP/s"),
    ],
)
def test_repr(value, text):
    assert repr(value) == text


def test_misuse_is_explained():
    with pytest.raises(ValueError, match="pass bytes="):
        _ = Timing(1.0).gb_per_s
    with pytest.raises(TypeError, match="not its result"):
        bench(np.ones(3))
    with pytest.raises(ValueError, match="rounds is 0"):
        bench(int, rounds=0)
    with pytest.raises(dataclasses.FrozenInstanceError):
        Timing(1.0).seconds = 2.0


def test_the_ceiling_is_flat_beyond_the_measured_sizes():
    limits = Limits((2**10, 2**20), (100.0, 20.0), 1.0)
    assert [limits.copy_gb_per_s(n) for n in (0, 2**15, 2**40)] == [100, 60, 20]


def test_limits_count_bytes_read_plus_written(clock, monkeypatch):
    def copy_at(gb_per_s):
        return lambda src, dst, repeats: clock.work(
            repeats * (src.nbytes + dst.nbytes) / gb_per_s / 1e9
        )

    monkeypatch.setattr(timing, "_WORKING_SETS", (2**12, 2**16))
    monkeypatch.setattr(_probes, "copy_by_library", copy_at(10))
    monkeypatch.setattr(_probes, "copy_by_loop", copy_at(30))
    monkeypatch.setattr(_probes, "multiply_add", lambda n, k, _: clock.work(k * 1e-9))
    limits = timing.machine_limits.__wrapped__()
    assert limits.bandwidths == pytest.approx((30, 30))
    assert limits.gflops == pytest.approx(2 * 12 * 16)


def test_the_peak_is_that_of_a_quiet_moment(clock, monkeypatch):
    """The core has half its speed, but for 5 ms in every 200."""

    def multiply_add(lanes, steps, factor):
        is_quiet = clock.now % 0.2 > 0.195
        clock.work(steps * (1e-9 if is_quiet else 2e-9))

    monkeypatch.setattr(_probes, "multiply_add", multiply_add)
    assert timing.peak_gflops() == pytest.approx(2 * 12 * 16)


@pytest.mark.parametrize("copy", [_probes.copy_by_library, _probes.copy_by_loop])
def test_the_copy_probes_move_every_byte(copy):
    memory = np.arange(300, dtype=np.uint64)
    copy(memory[:100], memory[100:200], 2)
    assert memory.tolist() == [*range(100), *range(100), *range(200, 300)]


@pytest.mark.parametrize("width", _probes.WIDTHS)
def test_the_arithmetic_probes_work_on_every_lane(width):
    values = np.arange(_probes.REGISTERS * width)
    for _ in range(3):
        values = values * 0.5 + 0.5
    assert _probes.multiply_add(width, 3, 0.5) == values.sum()
