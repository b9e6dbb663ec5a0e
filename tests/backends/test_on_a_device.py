"""The simulator back end on a host with the fake NPU, where Triton's own launch code records."""

import pytest
from support import needs
from support.fake_cann.project import kernel

pytestmark = needs.compiler

TUNED = "@triton.autotune([triton.Config({'BLOCK': n}) for n in (16, 128, 32)], key=[])"
TEST_TUNED = """
    def tensors(n=128):
        source = torch.arange(n, device="npu", dtype=torch.int32)
        return source, torch.zeros_like(source)

    def test_tuned():
        source, target = (tensor.float() for tensor in tensors())
        tuned[lambda meta: (128 // meta["BLOCK"],)](source, target)
"""
TEST_WARMED = """
    def test_warmed():
        source, target = tensors()
        compiled = warmed.warmup(source, target, BLOCK=64, grid=(1,))
        entered[(2,)](source, target, BLOCK=64)
        entered[(2,)](target, source, BLOCK=64)
        compiled[(2, 1, 1)](source, target)
"""
TEST_RESULTS = """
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
GENERATED = """
    class ModelNew(torch.nn.Module):
        def forward(self, x):
            wide = x.float()
            generated[(2,)](wide, target := torch.empty_like(wide), BLOCK=64)
            return target

    class Model(torch.nn.Module):
        def forward(self, x):
            return x.float() * 3

    def get_inputs():
        return [torch.ones(128).half()]
"""
FALLBACK = "--triton-sim-fallback=board"
TEST_PLAIN = """
    def test_plain():
        for each in (slowed, always_slow):
            each[(2,)](torch.ones(128, device="npu"), torch.zeros(128, device="npu"), BLOCK=64)
"""


def write_project(project, is_edited):
    """It is one file, since on a device each file takes a new process."""
    project.write(
        "test_op.py",
        "from triton.runtime.libentry import libentry\n",
        kernel("tuned", decorator=TUNED),
        kernel("entered", "x * 10", "@libentry()"),
        kernel("warmed"),
        kernel("always_slow"),
        kernel("slowed", "x * x" if is_edited else "x + x"),
        kernel("edited", "tl.exp(x)", TUNED.replace("128", "64") if is_edited else TUNED),
        TEST_TUNED,
        TEST_TUNED.replace("tuned", "edited"),
        TEST_WARMED,
        TEST_PLAIN,
    )


@pytest.fixture(scope="module")
def runs(ascend_host):
    """A first run, and a second that is held to it after the kernels and the host have changed."""
    with ascend_host(has_npu=True) as (cann, project):
        write_project(project, is_edited=False)
        cann.act(tool="own-timeout", kernels={"always_slow": "hang"})
        first = project.run(FALLBACK, "--triton-sim-report=json:base.json")

        write_project(project, is_edited=True)
        faults = {"slowed": "hang", "always_slow": "hang"}
        cann.act(tool="own-timeout", kernels=faults, prefers_blocks=True)
        return first, project.run(FALLBACK, "--triton-sim-baseline=base.json")


def test_launches_are_recorded_as_the_device_made_them(runs):
    run, _ = runs
    run.pytest.assert_outcomes(passed=6)
    assert (run.report["soc"], run.report["drivers"]["device"]) == ("Ascend910B3", True)
    tuned, entered, warmed = map(run.case, ("tuned", "entered", "warmed"))
    trials = run.launches("tuned", simulated=False)
    assert {it["scalars"]["BLOCK"] for it in trials} == {16, 32, 128}
    assert (tuned["config"], tuned["grid"], tuned["launches"]) == ("BLOCK=128", [1, 1, 1], 1)
    assert (entered["launches"], warmed["launches"], warmed["grid"]) == (2, 1, [2, 1, 1])
    assert {case["inputs"] for case in (tuned, entered, warmed)} == {"device"}


def test_each_is_replayed_once_with_the_values_that_the_device_computed(runs):
    run, _ = runs
    (tuned,), (_,), (warmed,) = map(run.launches, ("tuned", "entered", "warmed"))
    assert tuned["scalars"] == {"BLOCK": 128}
    assert warmed["heads"]["source"] == [0, 100, 200, 300]
    assert run.journal("copy")


def test_an_autotuner_that_changes_its_mind_fails_no_baseline(runs):
    _, run = runs
    case = run.case("tuned")
    assert (case["config"], case["baseline"]["percent"]) == ("BLOCK=16", 0)
    assert run.case("edited")["baseline"]["percent"] == 0
    assert [row["name"] for row in run.report["kernels"] if row["failures"]] == ["slowed"]


def test_what_the_simulator_cannot_do_falls_back_and_is_not_compared_with_a_simulation(runs):
    first, second = runs
    assert first.case("slowed")["evidence"] == "simulator"
    case = second.case("slowed")
    assert (case["evidence"], case["shrunk"], case["baseline"]["percent"]) == ("board", False, None)
    assert [attempt["status"] for attempt in case["attempts"]] == ["timeout"]
    assert second.pytest.ret == 1  # It may have become too slow to simulate.


def test_what_the_baseline_timed_on_the_device_is_not_simulated(runs):
    _, run = runs
    assert run.case("always_slow")["baseline"]["percent"] == 0
    assert run.launches("always_slow") == []


def test_the_winner_is_pinned_in_driver_mode_and_a_failing_driver_fails_the_gate(ascend_host):
    with ascend_host(has_npu=True) as (_, project):
        failing = TEST_TUNED + "        assert target.sum() < 0\n"
        project.write("test_op.py", kernel("tuned", decorator=TUNED), failing)
        run = project.run("--triton-sim-mode=driver", "--triton-sim-soc=Ascend910B1")

    assert run.case("tuned")["config"] == "BLOCK=128"
    simulated = [it for it in run.journal("launch") if it["simulated"] and "tuned" in it["name"]]
    assert [it["scalars"] for it in simulated] == [{"BLOCK": 128}]
    assert "ran on this host's Ascend910B3" in run.case("tuned")["notes"][-1]
    assert run.pytest.ret == 1
    assert run.report["gate"]["reasons"] == ["1 driver failed on the NPU: test_op.py::test_tuned"]


def test_drivers_own_results_verify_and_the_best_schedules_are_timed(ascend_host):
    with ascend_host(has_npu=True) as (_, project):
        project.write("test_op.py", *map(kernel, ("right", "wrong", "silent")), TEST_RESULTS)
        verified = project.run("--triton-sim-verify")
        tuned = project.run("--triton-sim-tune", "test_op.py::right")

    verified.pytest.assert_outcomes(passed=2, failed=1)
    cases = map(verified.case, ("right", "wrong", "silent"))
    assert [case["verified"] for case in cases] == [True, False, None]
    assert "too large" in verified.row("wrong")["failures"][0]

    tuned.pytest.assert_outcomes(passed=1)
    assert len([it for it in tuned.launches("right") if it["scalars"]["BLOCK"] > 256]) == 3
    assert tuned.case("right")["tuned"]["evidence"] == "simulator"


def test_a_model_new_is_compared_on_the_device_and_its_total_says_that_it_is_mixed(ascend_host):
    with ascend_host(has_npu=True) as (_, project):
        project.write("op_generated.py", kernel("generated"), GENERATED)
        run = project.run("--triton-sim-verify")

    assert "its Model has 3" in run.row("generated")["failures"][0]
    (operator,) = run.report["operators"]
    assert [step["evidence"] for step in operator["steps"]] == ["estimate", "simulator"]
    assert operator["evidence"] == "mixed"
    assert "estimated cycles of torch's steps to" in " ".join(run.pytest.stdout.str().split())
