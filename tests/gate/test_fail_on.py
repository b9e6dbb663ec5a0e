"""`--triton-sim-fail-on` refuses what a pull request adds, at any coverage."""

import json

import pytest
from support import needs
from support.project import driver, scale

pytestmark = needs.compiler


def test_each_kind_fails_its_own_kernels(project):
    resized = "@pytest.mark.parametrize('n', [{}])\ndef test_resized(n): ops.resized(torch.ones(n))"
    old = (scale("fine"), scale("resized"), scale("never_tested"))
    project.ops(*old, scale("gone", "3"))
    project.tests(driver("fine", "gone"), resized.format(256))
    project.write("base.json", json.dumps(project.run().report))
    project.ops(*old, scale("untested"), scale("overflows", block=131072), scale("added"))
    project.tests(driver("fine", "overflows", "added"), resized.format(257))

    def failing(*kinds):
        options = (f"--triton-sim-fail-on={kind}" for kind in kinds)
        result = project.run("--triton-sim-baseline=base.json", *options)
        reasons = result.report["gate"]["reasons"]
        assert result.ret == int(bool(reasons))
        assert result.pytest.parseoutcomes().get("failed", 0) == len(result.failures)
        return sorted({reason.split("::_")[1].split()[0].rstrip(":") for reason in reasons})

    assert failing() == []
    assert failing("failed") == ["overflows"]
    assert failing("new-unmeasured") == ["overflows", "untested"]
    assert failing("uncompared, vanished") == ["gone", "resized"]
    assert failing("ub-overflow", "compute-bound") == ["overflows"]


def test_a_kind_that_could_never_fail_is_pointed_out(project):
    project.ops(scale(), scale("untested"))
    project.tests(driver("scale"))
    refused = project.run("--triton-sim-fail-on=failed,new-unmesured")
    assert refused.ret == pytest.ExitCode.USAGE_ERROR
    assert "did you mean 'new-unmeasured'?" in refused.text

    hook = "def pytest_triton_sim_findings(): return [{'rule': 'own-rule'}]"
    project.write("conftest.py", hook)
    project.pytester.makeini("[pytest]\ntriton_sim_fail_on = own-rule\n  vanished,new-unmeasured")
    result = project.run()
    assert list(result.failures) == ["_scale", "_untested"]
    assert "fail-on=vanished has no baseline to check" in result.text
