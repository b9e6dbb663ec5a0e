"""The tuner's search, on a synthetic cost in place of the compiler."""

import math
from dataclasses import replace

import pytest

from pytest_triton_sim.diagnosis.diagnose import Diagnosis, analyse_failure
from pytest_triton_sim.launch import spec
from pytest_triton_sim.measure.measurement import LaunchFile, Measurement
from pytest_triton_sim.model import Finding, Footprint, Overflow, Profile, Reason, Work
from pytest_triton_sim.tuner import moves
from pytest_triton_sim.tuner.limits import LIMITS
from pytest_triton_sim.tuner.sameness import Sameness
from pytest_triton_sim.tuner.search import Search, Trial
from pytest_triton_sim.tuner.space import space_of

N, CORES = 2**20, 48
SOURCE = """\
def double(X, Y, n, B: tl.constexpr):
    at = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(Y + at, tl.load(X + at, mask=at < n) * 2, mask=at < n)
"""
SAME = Sameness(True, "whole")


def work(read=100):
    return Work(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, footprints={"X": Footprint(100, read, 0)})


@pytest.fixture
def space(tmp_path):
    def space(block):
        tensors = {
            name: spec.Tensor(at, 0, (N,), (1,), "float32", 4) for at, name in enumerate("XY")
        }
        launch = spec.Launch(
            (spec.Function("double", "ops.py", 1, SOURCE),),
            "double",
            (N // block, 1, 1),
            ("X", "Y", "n", "B"),
            tensors,
            {"n": N, "B": block},
            ("B",),
            (spec.Storage(4 * N, None),) * 2,
            "cpu",
        )
        spec.save(launch, tmp_path / "launch.json")
        return space_of(LaunchFile(tmp_path / "launch.json"))

    return space


def estimate(space, launch, cost, fits):
    """`cost` gives the cycles of a tile size. Tiles over `fits` overflow."""
    file, block = space.save(launch), launch.scalars["B"]
    if block > fits:
        reason = Reason("compiling", overflow=Overflow(block, fits))
        return Measurement(file, reason, analyse_failure(reason, None))
    return Measurement(file, Profile("estimate", None, None, work()), Diagnosis(cost(block)))


def search(space, cost, fits=N, compare=lambda trial: SAME, confirm=None):
    start = Trial(space.origin, space.launch, estimate(space, space.launch, cost, fits))
    return Search(
        space,
        start,
        CORES,
        lambda launch: estimate(space, launch, cost, fits),
        compare,
        confirm or compare,
    )


def valley(block):
    return round(1000 * (1 + abs(math.log2(block / 4096))))


def sizes(finalists):
    return [trial.point["B"] for trial, _ in finalists]


@pytest.mark.parametrize("start", [128, 65536])
def test_it_climbs_near_the_fastest_size_from_either_side(space, start):
    found = search(space(start), valley).finalists()
    best = found[0][0]
    assert 4096 / 2 < best.point["B"] < 4096 * 2
    assert best.launch.grid == (math.ceil(N / best.point["B"]), 1, 1)
    assert [trial.cycles for trial, _ in found] == sorted({trial.cycles for trial, _ in found})


def test_nothing_is_offered_where_nothing_is_faster(space):
    assert search(space(4096), valley).finalists() == []


def test_a_schedule_that_does_another_job_is_never_offered(space):
    def compare(trial):
        return SAME if trial.point["B"] <= 512 else Sameness(False, "whole", "other values")

    assert sizes(search(space(128), valley, compare=compare).finalists())[0] == 512


def test_no_tile_larger_than_one_that_overflowed_is_compiled(space):
    climb = search(space(128), lambda block: N // block, fits=1024)
    assert sizes(climb.finalists())[0] == 1024
    plain = [trial for trial in climb.trials if not trial.launch.options]
    overflowed = [trial.point["B"] for trial in plain if trial.measurement.failure]
    assert overflowed == sorted(set(overflowed), reverse=True)


def test_a_start_that_overflows_is_shrunk_to_fit_in_one_step(space):
    climb = search(space(65536), valley, fits=4096)
    assert sizes(climb.finalists())[0] == climb.trials[0].point["B"] == 4096


def test_the_compiles_are_bounded(space, monkeypatch):
    monkeypatch.setattr("pytest_triton_sim.tuner.search.LIMITS", replace(LIMITS, compiles=3))
    climb = search(space(16), valley)
    climb.finalists()
    assert len(climb.trials) == 3


@pytest.mark.parametrize(
    "finding, first",
    [
        (Finding("small-transfers", figures={"factor": 16}), 4096),
        (Finding("masked-work"), 128),
        (Finding("near-limit"), 512),
    ],
)
def test_the_first_finding_chooses_the_first_move(space, finding, first):
    found = space(256)
    measurement = estimate(found, found.launch, valley, N)
    measurement = replace(measurement, diagnosis=Diagnosis(1000, findings=(finding,)))
    assert next(moves.neighbours(found, found.origin, measurement, CORES)) == {"B": first}


def test_a_winner_that_fails_at_another_shape_gives_way_to_the_next(space):
    def confirm(trial):
        return SAME if trial.point["B"] < 4096 else Sameness(False, why="at another shape")

    assert sizes(search(space(256), valley).finalists())[0] == 4096
    found = sizes(search(space(256), valley, confirm=confirm).finalists())
    assert found
    assert max(found) < 4096
