"""Which baselines a run accepts, and when it replaces one. The measurements are synthetic."""

import json
import shlex

import pytest
from support.project import driver, scale

from pytest_triton_sim.cli import main
from pytest_triton_sim.model import Driver

HELD = "--triton-sim-baseline=base.json"


@pytest.fixture
def held(project):
    """A project of three kernels with a baseline. `_c` is in a module of its own."""
    project.ops(scale("a"), scale("b"))
    project.ops(scale("c"), name="other.py")
    for name in ("test_ops.py", "test_small.py"):
        project.tests(driver("a", "b"), driver("c", module="other"), name=name)
    for name in ("_a", "_b", "_c"):
        project.measures(name, 1000)
    project.keep_as_baseline()
    return project


def stored(project):
    return (project.path / "base.json").read_bytes()


def test_only_the_slower_kernel_fails(held):
    held.measures("_b", 2000)
    held.measures("_c", 2000, shape={"M": 128})
    result = held.run(HELD, "--triton-sim-allow=uncompared")
    result.pytest.assert_outcomes(passed=2, failed=1)
    assert result.case("_a")["baseline"]["percent"] == 0
    assert "over the baseline" in result.failures["_b"][0]
    assert result.case("_c")["baseline"]["percent"] is None
    assert "shape" in result.case("_c")["baseline"]["note"]


def test_a_baseline_of_another_chip_is_refused(held):
    refused = held.run(HELD, "--triton-sim-soc=Ascend910B4")
    assert (refused.ret, refused.report) == (pytest.ExitCode.USAGE_ERROR, None)
    assert "Ascend910B1" in refused.text


@pytest.mark.parametrize("text", ['{"schema": 1, "backend"', '{"schema": 99}'])
def test_a_bad_baseline_is_refused_before_any_kernel_runs(project, text):
    project.ops(scale())
    project.write("base.json", text)
    result = project.run(HELD)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert "base.json" in result.text
    assert not (project.path / ".triton-sim").exists()


def test_a_baseline_of_another_project_fails(held):
    (held.path / "other.py").unlink()
    held.ops(scale("other", "3"))
    held.measures("_other", 1000)
    result = held.run(HELD)
    assert result.ret == 1
    assert "has no kernel in common with this project" in result.report["gate"]["reasons"][0]


def test_a_baseline_of_another_model_fails_and_says_how_to_renew_it(held, capsys):
    held.ini("triton_sim_baseline = base.json")
    held.toolchain["model"] = "3"
    held.measures("_a", 9000)
    result = held.run()
    assert (result.ret, result.case("_a")["baseline"]["percent"]) == (1, None)
    assert "base.json is from model 2" in result.text
    assert "baseline: 0 compared, 3 not compared" in result.text
    main(["compare", "base.json", "report.json"])
    assert "not compared, the estimates are from models 2 and 3" in capsys.readouterr().out
    before, rolling = stored(held), "--triton-sim-report=json:base.json"
    assert held.run("--triton-sim-allow=uncompared", rolling).ret == 0
    assert stored(held) == before

    (command,) = (line for line in result.pytest.outlines if line.startswith("    pytest "))
    assert held.run(*shlex.split(command)[1:]).ret == 0
    assert held.run("--triton-sim-fail-on=uncompared").ret == 0


def test_what_the_baselines_run_did_not_finish_is_not_compared(held):
    whole, unfinished = held.run().report, held.keep_as_baseline("--setup-plan")
    result = held.run(HELD)
    assert (result.ret, "is from a run that finished no kernel" in result.text) == (1, True)
    whole["kernels"][1] = unfinished["kernels"][1]
    held.write("base.json", json.dumps(whole))
    assert list(held.run(HELD, "--triton-sim-fail-on=uncompared").failures) == ["_b"]


def test_a_kernel_that_moved_into_the_chosen_folder_has_not_vanished(held):
    held.ops(scale("b"))
    held.ops(scale("a"), name="lib/kernels.py")
    result = held.run(HELD, "lib")
    assert (result.statuses, result.report["vanished"]) == ({"_a": "estimated"}, [])


@pytest.mark.parametrize("part", ["-k_a", "other.py", "test_small.py"])
def test_a_part_of_a_run_does_not_replace_its_baseline(held, part):
    (held.path / "link.json").symlink_to("base.json")
    before = stored(held)
    result = held.run(HELD, "--triton-sim-report=json:link.json", part)
    assert (result.ret, result.report["vanished"]) == (0, [])
    assert "was left as it is: this run left out" in result.text
    assert stored(held) == before


def test_a_run_that_excludes_a_kernel_does_not_replace_its_baseline(held):
    hook = "def pytest_runtest_setup(item): item.name == '_b' and pytest.skip('old')"
    held.write("conftest.py", "import pytest", hook)
    result = held.run(HELD, "--triton-sim-report=json:base.json")
    assert (result.ret, result.statuses["_b"]) == (0, "excluded")
    assert "was left as it is: this run left out ops.py::_b" in result.text


def test_only_a_run_that_passes_replaces_its_baseline(held):
    before, rolling = stored(held), (HELD, "--triton-sim-report=json:base.json")
    held.measures("_b", 2000)
    for options in ((), ("-x",)):
        result = held.run(*rolling, *options)
        assert (result.ret, "was left as it is" in result.text) == (1, True)
    assert held.run(HELD, "--triton-sim-report=html:base.json").ret == pytest.ExitCode.USAGE_ERROR
    assert stored(held) == before
    assert held.run(*rolling, "--triton-sim-max-regression=1e6").ret == 0
    assert stored(held) != before


def test_merge_does_not_erase_part_of_its_shards_baseline(held, capsys):
    before = stored(held)
    held.run(HELD, "-k_a")
    assert main(["merge", "report.json", "--report=json:base.json"]) == 0
    assert "was left as it is: this run left out ops.py::_b" in capsys.readouterr().err
    assert main(["merge", "report.json", "--report=html:base.json"]) == 2
    assert stored(held) == before


def test_shards_that_split_the_drivers_merge_to_the_verdict_of_the_whole(project, capsys):
    def merged(*shards):
        capsys.readouterr()
        return main(["merge", *shards]), " ".join(capsys.readouterr().out.split())

    project.ops(scale(), scale("other"))
    project.tests(driver("scale", size=16384), name="test_big.py")
    project.tests(driver("scale", "other"), name="test_small.py")
    project.measures("_scale", 9000, test="test_big.py::test_scale", shape={"n": 16384})
    project.measures("_other", 1000, test="test_small.py::test_other")
    project.keep_as_baseline()
    project.measures("_scale", 1000, test="test_small.py::test_scale", shape={"n": 256})
    project.run(HELD, "test_small.py", "--triton-sim-report=json:small.json")
    project.cases.clear()
    project.measures("_scale", 9000, test="test_big.py::test_scale", shape={"n": 16384})
    project.run(HELD, "test_big.py", "--triton-sim-report=json:big.json")

    status, out = merged("big.json", "small.json", "--fail-on=uncompared,new-unmeasured")
    assert (status, "baseline: 2 compared" in out) == (0, True)
    status, out = merged("small.json")
    assert (status, "no shard ran test_big.py::test_scale" in out) == (1, True)


def test_the_second_case_of_a_chosen_test_is_not_left_to_another_shard(project):
    project.ops(scale())
    project.tests(driver("scale"))
    test = "test_ops.py::test_scale"
    project.measures(
        "_scale", 1000, test=f"{test}#2", numbered_from=test, driver=Driver(test, "test")
    )
    project.keep_as_baseline()
    (kernel,) = project.run(HELD, test).report["baseline"]["kernels"]
    assert kernel["elsewhere"] == []
