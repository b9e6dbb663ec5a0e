"""A test that the project switches off does not run as a driver."""

import pytest
from support import needs
from support.project import driver, scale

pytestmark = needs.compiler


@pytest.mark.parametrize(
    ("addopts", "arguments"),
    [
        ('-m "not manual"', ()),
        ('-m "not manual"', ("-m", "triton_sim")),
        ("-k 'not golden'", ()),
        ("--deselect=test_ops.py::test_golden", ()),
        ("", ("--deselect", "test_ops.py::test_golden")),
        ("", ("-mnot manual",)),
    ],
)
def test_it_stays_off(project, addopts, arguments):
    project.pytester.makeini(f"[pytest]\nmarkers = manual\naddopts = {addopts}")
    project.ops(scale(), scale("other"))
    project.tests(
        driver("other"),
        """
        @pytest.mark.manual
        @pytest.mark.triton_sim("_scale", max_cycles=1)
        def test_golden(): open("NOTES/golden.txt", "w").write(str(ops.scale(torch.ones(8))))
        """,
    )
    result = project.run(*arguments)
    assert not (project.notes / "golden.txt").exists()
    assert result.statuses == {"_scale": "not-triggered", "_other": "estimated"}
    assert "test_golden is switched off" in result.row("_scale")["reason"]
    assert result.report["budgets_off"] == ["test_ops.py::test_golden"]
    assert "gate passed: 1 of 2 kernels measured (50%); 1 budget switched off" in result.text


def test_options_that_choose_kernels_leave_tests_on_and_a_driver_argument_overrides(project):
    project.pytester.makeini('[pytest]\nmarkers = manual\naddopts = -m "not manual"')
    project.ops(scale("fwd"), scale("bwd"))
    project.tests("""
        import ops

        def test_fwd_and_back(): ops.bwd(torch.ones(8))

        @pytest.mark.manual
        def test_by_hand(): ops.fwd(torch.ones(8))
    """)
    assert project.run("-k", "not fwd", "-m", "triton_sim").statuses["_bwd"] == "estimated"
    assert project.run("--triton-sim-driver-arg=-mmanual").statuses["_fwd"] == "estimated"
    assert set(project.run("--triton-sim-driver-arg=-m=").statuses.values()) == {"estimated"}


def test_a_required_plugin_that_drivers_do_without_does_not_stop_them(project):
    project.write("plugins/fake_randomly.py")
    info = "plugins/pytest_randomly-1.0.dist-info"
    project.write(f"{info}/METADATA", "Name: pytest-randomly\nVersion: 1.0")
    project.write(f"{info}/entry_points.txt", "[pytest11]\nrandomly = fake_randomly")
    project.pytester.makeini("[pytest]\nrequired_plugins = pytest-randomly\npythonpath = plugins")
    project.ops(scale())
    project.tests(driver("scale"))
    assert project.run().statuses == {"_scale": "estimated"}
