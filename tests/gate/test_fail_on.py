"""`--triton-sim-fail-on` refuses what a pull request adds. The measurements are synthetic."""

import pytest
from support.project import scale
from support.synthetic import overflowing

from pytest_triton_sim.model import Finding


@pytest.mark.parametrize(
    ("kinds", "failing"),
    [
        ([], ["resized"]),
        (["failed"], ["overflows", "resized"]),
        (["new-unmeasured"], ["overflows", "resized", "untested"]),
        (["uncompared, vanished"], ["gone", "resized"]),
        (["ub-overflow", "compute-bound"], ["overflows", "resized"]),
    ],
)
def test_each_kind_fails_its_own_kernels(project, kinds, failing):
    """Nothing shows that the operator of `resized` is unchanged, so it always fails."""
    old = (scale("fine"), scale("resized"), scale("never_tested"))
    project.ops(*old, scale("gone", "3"))
    for name in ("_fine", "_resized", "_gone", "_added"):
        project.measures(name, 1000)
    project.keep_as_baseline()
    project.ops(*old, scale("untested"), scale("overflows"), scale("added"))
    project.measures("_resized", 1010, shape={"M": 65})
    project.cases["_overflows"] = [overflowing()]

    options = (f"--triton-sim-fail-on={kind}" for kind in kinds)
    result = project.run("--triton-sim-baseline=base.json", *options)
    reasons = result.report["gate"]["reasons"]
    assert sorted({each.split("::_")[1].split()[0].rstrip(":") for each in reasons}) == failing
    assert result.ret == int(bool(failing))
    assert result.pytest.parseoutcomes().get("failed", 0) == len(result.failures)


def test_a_misspelt_kind_is_refused(project):
    refused = project.run("--triton-sim-fail-on=failed,new-unmesured")
    assert refused.ret == pytest.ExitCode.USAGE_ERROR
    assert "did you mean 'new-unmeasured'?" in refused.text


def test_a_hook_may_bring_a_rule_and_a_kind_that_cannot_fail_is_pointed_out(project):
    project.ops(scale(), scale("untested"))
    project.measures("_scale", 1000, findings=(Finding("own-rule"),))
    project.write("conftest.py", "def pytest_triton_sim_findings(): return [{'rule': 'own-rule'}]")
    project.ini("triton_sim_fail_on = own-rule\n  vanished,new-unmeasured")
    result = project.run()
    assert list(result.failures) == ["_scale", "_untested"]
    assert "fail-on=vanished has no baseline to check" in result.text
