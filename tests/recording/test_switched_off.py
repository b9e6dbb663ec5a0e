"""A test that the project switches off does not run as a driver."""

from types import SimpleNamespace

import pytest
from support import needs
from support.project import SharedProject, driver, scale

pytestmark = needs.compiler

#: Each of these kernels has a test with a budget, and each test is switched off in another way.
WAYS = ("by_ini_mark", "by_ini_keyword", "by_ini_id", "by_mark", "by_id")
BUDGET = """
    @pytest.mark.{mark}
    @pytest.mark.triton_sim("_k{n}", max_cycles=1)
    def test_{way}(): open("NOTES/{way}", "w").write(str(ops.k{n}(torch.ones(8))))
"""
#: It breaks before the launch, which shows that it ran and leaves nothing to compile.
BY_HAND = """
    import ops

    @pytest.mark.manual
    def test_by_hand(): ops.by_hand(1 / 0)
"""


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    project = SharedProject(tmp_path_factory)
    project.ini(
        "markers =\n    manual\n    slow\n    quick",
        "addopts = -m 'not manual' -k 'not keyword' --deselect=test_ops.py::test_by_ini_id",
        "required_plugins = pytest-randomly",
        "pythonpath = plugins",
    )
    project.write("plugins/fake_randomly.py")
    info = "plugins/pytest_randomly-1.0.dist-info"
    project.write(f"{info}/METADATA", "Name: pytest-randomly\nVersion: 1.0")
    project.write(f"{info}/entry_points.txt", "[pytest11]\nrandomly = fake_randomly")
    marks = {"by_ini_mark": "manual", "by_mark": "slow"}
    tests = [
        BUDGET.format(mark=marks.get(way, "quick"), n=n, way=way) for n, way in enumerate(WAYS)
    ]
    project.ops(scale("other"), *(scale(f"k{n}") for n in range(len(WAYS))))
    project.tests(driver("other"), *tests)
    result = project.run("-mnot slow", "--deselect", "test_ops.py::test_by_id")
    return SimpleNamespace(result=result, notes=project.notes)


@pytest.mark.parametrize("way", WAYS)
def test_it_stays_off(ran, way):
    row = ran.result.row(f"_k{WAYS.index(way)}")
    assert not (ran.notes / way).exists()
    assert row["status"] == "not-triggered"
    assert f"test_{way} is switched off" in row["reason"]


def test_the_budgets_that_are_off_are_counted(ran):
    expected = [f"test_ops.py::test_{way}" for way in WAYS]
    assert sorted(ran.result.report["budgets_off"]) == sorted(expected)
    assert "gate passed: 1 of 6 kernels measured (16.6%); 5 budgets switched off" in ran.result.text


def test_a_required_plugin_that_drivers_do_without_does_not_stop_them(ran):
    assert ran.result.statuses["_other"] == "estimated"


def test_options_that_choose_kernels_switch_no_test_off_or_on(project):
    project.ini("markers = manual", "addopts = -m 'not manual'")
    project.ops(scale("bwd"), scale("by_hand"))
    project.tests(BY_HAND, "def test_fwd_and_back(): ops.bwd(1 / 0)")
    result = project.run("-k", "not fwd", "-m", "triton_sim")
    assert "test_fwd_and_back broke" in result.row("_bwd")["reason"]
    assert "test_by_hand is switched off" in result.row("_by_hand")["reason"]


@pytest.mark.parametrize("argument", ["-mmanual", "-m="])
def test_a_driver_argument_overrides_the_projects_choice(project, argument):
    project.ini("markers = manual", "addopts = -m 'not manual'")
    project.ops(scale("by_hand"))
    project.tests(BY_HAND)
    result = project.run(f"--triton-sim-driver-arg={argument}")
    assert "test_by_hand broke" in result.row("_by_hand")["reason"]
