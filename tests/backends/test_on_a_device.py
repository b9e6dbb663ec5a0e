"""Recording on the fake NPU, where Triton's own launch code runs."""

import pytest
from support import needs

pytestmark = needs.compiler

TUNED = "@triton.autotune([triton.Config({'BLOCK': n}) for n in (16, 128, 32)], key=[])"
DRIVERS = """
    def tensors(n=128):
        source = torch.arange(n, device="npu", dtype=torch.int32)
        return source, torch.zeros_like(source)

    def test_tuned():
        source, target = (tensor.float() for tensor in tensors())
        tuned[lambda meta: (128 // meta["BLOCK"],)](source, target)

    def test_warmed():
        source, target = tensors()
        compiled = warmed.warmup(source, target, BLOCK=64, grid=(1,))
        entered[(2,)](source, target, BLOCK=64)
        entered[(2,)](target, source, BLOCK=64)
        compiled[(2, 1, 1)](source, target)
"""


@pytest.fixture(autouse=True)
def device(cann, monkeypatch):
    monkeypatch.setenv("TRITON_SIM_NPU", "1")


def test_launches_are_recorded_as_the_device_made_them(cann, project):
    kernels = [
        "from triton.runtime.libentry import libentry\n",
        project.kernel("tuned", decorator=TUNED),
        project.kernel("entered", "x * 10", "@libentry()"),
        project.kernel("warmed"),
    ]
    project.write("test_op.py", *kernels, DRIVERS)

    project.run().assert_outcomes(passed=3)

    assert (project.report["soc"], project.report["drivers"]["device"]) == ("Ascend910B3", True)
    tuned, entered, warmed = (
        project.case(f"test_op.py::{n}") for n in ("tuned", "entered", "warmed")
    )
    trials = [it for it in cann.launches(simulated=False) if it["name"] == "tuned"]
    assert {it["scalars"]["BLOCK"] for it in trials} == {16, 32, 128}
    assert (tuned["config"], tuned["grid"], tuned["launches"]) == ("BLOCK=128", [1, 1, 1], 1)
    assert (entered["launches"], warmed["launches"], warmed["grid"]) == (2, 1, [2, 1, 1])
    assert {case["inputs"] for case in (tuned, entered, warmed)} == {"device"}

    replayed = {it["name"]: it for it in cann.launches(simulated=True)}
    assert len(cann.launches(simulated=True)) == 3
    assert replayed["tuned"]["scalars"] == {"BLOCK": 128}
    assert replayed["warmed"]["heads"]["source"] == [0, 100, 200, 300]  # Computed on the device.
    assert cann.journal("copy")


def test_the_winner_is_pinned_in_driver_mode_and_a_failing_driver_fails_the_gate(cann, project):
    drivers = DRIVERS[: DRIVERS.index("    def test_warmed")] + "        assert target.sum() < 0\n"
    project.write("test_op.py", project.kernel("tuned", decorator=TUNED), drivers)

    result = project.run("--triton-sim-mode=driver", "--triton-sim-soc=Ascend910B1")

    assert project.case("test_op.py::tuned")["config"] == "BLOCK=128"
    simulated = [it for it in cann.launches(simulated=True) if it["name"].startswith("tuned")]
    assert [it["scalars"] for it in simulated] == [{"BLOCK": 128}]
    assert "ran on this host's Ascend910B3" in project.case("test_op.py::tuned")["notes"][-1]
    assert result.ret == 1
    assert project.report["gate"]["reasons"] == [
        "1 driver failed on the NPU: test_op.py::test_tuned"
    ]


def test_a_tuner_that_changes_its_mind_fails_no_baseline(cann, project):
    drivers = DRIVERS[: DRIVERS.index("    def test_warmed")]
    project.write("test_op.py", project.kernel("tuned", decorator=TUNED), drivers)
    project.run("--triton-sim-report=json:base.json")
    cann.act(prefers_blocks=True)

    assert project.run("--triton-sim-baseline=base.json").ret == 0
    case = project.case("test_op.py::tuned")
    assert (case["config"], case["cached"], case["baseline"]["percent"]) == ("BLOCK=128", True, 0)

    slower = project.kernel("tuned", "tl.exp(x)", TUNED.replace("128", "64"))
    project.write("test_op.py", slower, drivers)
    assert project.run("--triton-sim-baseline=base.json").ret == 0
    (why,) = project.rows["test_op.py::tuned"]["uncompared"]
    assert why == "the tuner's config changed from BLOCK=128 to BLOCK=16"


def test_drivers_own_results_verify_and_the_best_schedules_are_timed(cann, project):
    drivers = """
        def launched(kernel):
            source = torch.ones(2**16, device="npu")
            kernel[(256,)](source, target := torch.zeros_like(source), BLOCK=256)
            return target

        def check(result):
            assert result.min() >= 0

        def test_right():
            check(launched(right))

        def test_wrong():
            assert launched(wrong).sum() < 0, "too large"

        def test_silent():
            assert launched(silent).shape == (2**16,)
    """
    project.write("test_op.py", *map(project.kernel, ("right", "wrong", "silent")), drivers)

    project.run("--triton-sim-verify").assert_outcomes(passed=2, failed=1)
    cases = [project.case(f"test_op.py::{name}") for name in ("right", "wrong", "silent")]
    assert [case["verified"] for case in cases] == [True, False, None]
    assert "too large" in project.rows["test_op.py::wrong"]["failures"][0]

    before = len(cann.launches(simulated=True))
    project.run("--triton-sim-tune", "test_op.py::right").assert_outcomes(passed=1)
    sizes = [it["scalars"]["BLOCK"] for it in cann.launches(simulated=True)[before:]]
    assert len([size for size in sizes if size > 256]) == 3
    assert project.case("test_op.py::right")["tuned"]["evidence"] == "simulator"
