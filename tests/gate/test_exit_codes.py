"""Outcomes and exit codes of whole runs. The measurements are synthetic."""

import json
import sys
from xml.etree import ElementTree

import pytest
from support.project import scale
from support.synthetic import unmeasured


def test_a_run_that_measured_nothing_fails_unless_that_is_allowed(project):
    project.ops(scale())
    result = project.run()
    result.pytest.assert_outcomes(skipped=1)
    assert result.ret == 1
    assert result.report["gate"]["reasons"] == ["nothing was measured"]
    assert project.run("--triton-sim-fail-under=0").ret == 0


def test_a_run_in_which_every_kernel_times_out_is_not_green(project):
    project.ops(scale())
    project.cases["_scale"] = [unmeasured("timeout")]
    result = project.run("--junitxml=junit.xml")
    result.pytest.assert_outcomes(xfailed=1)
    assert result.ret == 1
    skipped = ElementTree.parse(project.path / "junit.xml").find(".//skipped")
    assert skipped.get("message") == "timeout: why"


def test_many_rows_are_cut_short_unless_the_user_asks_for_all(project):
    project.ops(*(scale(f"op{index}") for index in range(60)))
    assert "see -v" in project.run("-o", "log_cli=true").text
    assert "see -v" not in project.run("-v").text


def test_a_run_of_some_kernels_passes_and_withholds_its_conclusion(project):
    project.ops(scale("a"), scale("b"))
    project.ops(scale("c"), name="other.py")
    project.measures("_a", 1000)
    result = project.run("-k", "_a")
    assert result.ret == 0
    assert result.statuses == {"_a": "estimated", "_b": "deselected", "_c": "deselected"}
    assert "_b" in result.report["conclusions"][0]["withheld"]
    assert result.case("_a")["hot_lines"]


def test_a_kernel_that_a_conftest_skips_is_excluded_from_the_coverage(project):
    project.ops(scale("a"), scale("b"))
    project.ops(scale("c"), name="other.py")
    hook = "def pytest_runtest_setup(item): item.name == '_c' and pytest.skip('old')"
    project.write("conftest.py", "import pytest", hook)
    project.measures("_a", 1000)
    result = project.run("--triton-sim-fail-under=51")
    assert result.statuses == {"_a": "estimated", "_b": "not-triggered", "_c": "excluded"}
    assert (result.ret, result.report["gate"]["total"]) == (1, 2)
    assert result.report["conclusions"][0]["unmeasured"] == ["ops.py::_b"]
    assert project.run("--triton-sim-fail-under=50").ret == 0


def test_a_module_that_does_not_parse_fails_the_run(project):
    project.write("broken.py", "import triton\n\ndef f(:\n")
    assert project.run().ret == 1
    project.ops(scale())
    project.measures("_scale", 1000)
    result = project.run()
    assert (result.ret, result.statuses) == (1, {"_scale": "estimated"})
    assert "broken.py:3" in result.text


@pytest.fixture
def budgeted(project):
    project.ops(scale("cheap"), scale("dear"), scale("idle"))
    project.measures("_cheap", 1000, max_cycles=10**9)
    project.measures("_dear", 1000, max_cycles=10)
    project.cases["_idle"] = [unmeasured("not-triggered", max_cycles=10**9)]
    return project


def test_a_broken_budget_fails_its_item_and_last_failed_runs_it_again(budgeted):
    result = budgeted.run()
    result.pytest.assert_outcomes(passed=1, failed=2)
    assert (result.ret, list(result.failures)) == (1, ["_dear", "_idle"])
    assert budgeted.run("--lf").statuses["_cheap"] == "deselected"


def test_kernels_after_the_first_failure_are_missing(budgeted):
    stopped = budgeted.run("-x")
    assert stopped.statuses["_idle"] == "missing"
    assert stopped.report["conclusions"][0]["withheld"]


def test_options_that_select_nothing_are_pointed_out(project):
    project.ops(scale())
    text = project.run("-k", "test_scale", "--triton-sim-exclude=_scale").text
    assert "--triton-sim-exclude=_scale matches no item id" in text
    assert "-k and -m select kernels, not tests" in text


def test_shards_merge_into_the_whole(project):
    project.ops(scale("a"), scale("b"))
    for name in "ab":
        project.measures(f"_{name}", 1000)
        project.run(f"ops.py::_{name}", f"--triton-sim-report=json:{name}.json")
    command = sys.executable, "-m", "pytest_triton_sim", "merge", "a.json", "b.json", "--json"
    merged = project.execute(*command)
    report = json.loads(merged.stdout.str())
    assert merged.ret == 0
    assert [row["status"] for row in report["kernels"]] == ["estimated", "estimated"]
    assert report["conclusions"][0]["withheld"] is None
