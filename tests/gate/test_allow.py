"""`--triton-sim-allow` accepts cases that were not compared. The measurements are synthetic."""

import pytest
from support.project import scale
from support.synthetic import overflowing

from pytest_triton_sim.cli import main

HELD = "--triton-sim-baseline=base.json"


@pytest.fixture
def resized(project):
    """Two kernels whose cases cannot be compared, and one that is as it was."""
    project.ops(scale("a"), scale("b"), scale("same"))
    for name in ("_a", "_b", "_same"):
        project.measures(name, 1000)
    project.keep_as_baseline()
    for name in ("_a", "_b"):
        project.measures(name, 1010, shape={"M": 65})
    return project


@pytest.mark.parametrize(
    ("values", "failing"),
    [
        ([], ["_a", "_b"]),
        (["uncompared"], []),
        (["uncompared:ops.py::_a"], ["_b"]),
        (["uncompared:*::_a", "uncompared:*_b"], []),
        (["uncompared:other.py::*"], ["_a", "_b"]),
    ],
)
def test_it_covers_the_kernels_that_match_and_still_reports_them(resized, values, failing):
    result = resized.run(HELD, *(f"--triton-sim-allow={value}" for value in values))
    assert (list(result.failures), result.ret) == (failing, int(bool(failing)))
    assert "1 compared, 2 not compared" in result.text
    assert result.report["gate"]["allow"] == values


def test_a_failure_names_the_option_that_accepts_it(resized):
    (failure,) = resized.run(HELD).failures["_a"]
    assert list(resized.run(HELD, failure.split()[-1]).failures) == ["_b"]


def test_the_ini_key_overrules_fail_on(resized):
    resized.ini("triton_sim_allow = uncompared")
    assert resized.run(HELD, "--triton-sim-fail-on=uncompared").ret == 0


def test_it_accepts_neither_a_slowdown_nor_a_case_that_no_longer_compiles(resized):
    resized.measures("_same", 2000)
    resized.cases["_a"] = [overflowing(id="test_ops.py::test_a")]
    assert list(resized.run(HELD, "--triton-sim-allow=uncompared").failures) == ["_a", "_same"]


@pytest.mark.parametrize(
    ("value", "said"),
    [("uncomapred", "did you mean 'uncompared'?"), ("uncompared:", "drop the colon")],
)
def test_a_value_that_would_allow_nothing_is_refused(project, value, said):
    refused = project.run(f"--triton-sim-allow={value}")
    assert (refused.ret, said in refused.text) == (pytest.ExitCode.USAGE_ERROR, True)


def test_merge_takes_it_from_the_shards_or_from_its_own_option(resized):
    resized.run(HELD, "--triton-sim-allow=uncompared:*_a")
    assert main(["merge", "report.json"]) == 1
    assert main(["merge", "report.json", "--allow=uncompared:*_b"]) == 0


def test_a_run_that_compared_nothing_does_not_replace_its_baseline(resized):
    resized.measures("_same", 1010, shape={"M": 65})
    before = (resized.path / "base.json").read_bytes()
    result = resized.run(
        HELD, "--triton-sim-allow=uncompared", "--triton-sim-report=json:base.json"
    )
    assert (result.ret, "this run compared nothing" in result.text) == (0, True)
    assert (resized.path / "base.json").read_bytes() == before
