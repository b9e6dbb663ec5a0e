"""The board back end, under the stand-in for `msprof op` on a device."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from support import needs
from support.fake_cann import injection

from pytest_triton_sim.backends import board, host
from pytest_triton_sim.backends.protocol import Application, NoProfile, Request
from pytest_triton_sim.cli import main
from pytest_triton_sim.cli.tiny_kernel import tiny_launch
from pytest_triton_sim.diagnosis.notes import word_note
from pytest_triton_sim.errors import UserError

pytestmark = needs.compiler
CHIP, BOARD = "Ascend910B3", "--triton-sim-backend=board"
#: Two cold launches, then eleven, of which one is disturbed.
NOISY = [9, 9, 1, 0.9, 1.1, 1, 0.95, 1.05, 1, 0.9, 1.1, 1, 7]
TESTS = """
    def tensors(n):
        return torch.arange(float(n), device="npu"), torch.zeros(n, device="npu")

    @pytest.mark.parametrize("rows", [2, 400])
    def test_foo(rows):
        foo[(rows,)](*tensors(rows * 64), BLOCK=64)
"""


@pytest.fixture(autouse=True)
def device(cann, monkeypatch):
    monkeypatch.setenv(host.NPU_VARIABLE, "1")


@pytest.fixture
def drive(cann, tmp_path_factory):
    """Times `foo` in a driver that needs no Triton."""

    def run(launched="foo", timeout=60):
        folder, numbers = tmp_path_factory.mktemp("attempt"), itertools.count()

        def rerun():
            receipt, arguments = folder / f"receipt-{next(numbers)}", ("-m", injection.__name__)
            added = {"RECEIPT": str(receipt)}
            return Application((*arguments, launched), added, folder, "foo", receipt)

        launch = replace(tiny_launch(folder), symbol="foo")
        request = Request(launch, folder / "launch.json", folder, timeout, rerun)
        return board.create(None, CHIP, "driver").profile(request)

    return run


def test_a_launch_is_timed_and_a_baseline_fails_only_beyond_the_spread(cann, project, capsys):
    cann.act(times=NOISY)
    project.write("test_op.py", project.kernel("foo"), TESTS)

    result = project.run(
        BOARD, "--triton-sim-report=json:base.json", "--triton-sim-report=html:r.html"
    )

    result.stdout.fnmatch_lines(["*median of 11 launches; spread 19.8% (71.1 to 86.7 us)"])
    case = project.case("test_op.py::foo")
    assert (project.report["backend"], project.report["soc"]) == ("board", CHIP)
    assert (case["evidence"], case["grid"], case["hot_lines"]) == ("board", [400, 1, 1], [])
    assert (case["microseconds"], case["cycles"]) == (78.889, 142_000)
    assert (case["vector"]["top_pipe"], case["findings"][0]["rule"]) == ("MTE2", "memory-bound")
    assert cann.journal("run")[0]["flags"]["warm-up"] == "5"
    assert "78.9 us" in (project.root / "r.html").read_text(encoding="utf-8")

    cann.act(times=[1.15])
    result = project.run(BOARD, "--triton-sim-baseline=base.json")
    assert (result.ret, project.case("test_op.py::foo")["cached"]) == (0, False)
    result.stdout.fnmatch_lines(["*up 14.8%, within the spread*"])
    capsys.readouterr()
    assert main(["compare", "base.json", "report.json", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["kernels"][0]["outcome"] == "unchanged"

    cann.act(times=[1.3])
    assert project.run(BOARD, "--triton-sim-baseline=base.json").ret == 1
    assert "the spread is 19.8%" in project.rows["test_op.py::foo"]["failures"][0]


def test_a_kernel_that_updates_its_input_gets_the_same_values_each_time(cann, project):
    cann.act(mutates=True)
    test = """
        def test_foo():
            both = torch.arange(64.0, device="npu")
            foo[(1,)](both, both, BLOCK=64)
    """
    project.write("test_op.py", project.kernel("foo"), test)

    project.run(BOARD).assert_outcomes(passed=1)

    timed = [launch["heads"]["source"] for launch in cann.journal("launch") if launch["timed"]]
    assert timed == [[0, 1, 2, 3]] * 13
    assert cann.journal("run")[0]["flags"]["warm-up"] == "0"


def test_what_the_simulator_cannot_do_falls_back_and_compares_only_with_its_like(cann, project):
    project.write("test_op.py", project.kernel("foo"), TESTS)
    fallback = "--triton-sim-fallback=board"
    project.run(fallback, "--triton-sim-report=json:simulated.json")
    assert project.case("test_op.py::foo")["evidence"] == "simulator"

    cann.act(tool="own-timeout", kernels={"foo": "hang"})
    held = ("--triton-sim-no-cache", "--triton-sim-baseline=simulated.json")
    result = project.run(fallback, *held, "--triton-sim-report=json:timed.json")
    case = project.case("test_op.py::foo")
    assert (case["evidence"], case["shrunk"], case["baseline"]["percent"]) == ("board", False, None)
    assert [attempt["status"] for attempt in case["attempts"]] == ["timeout"]
    assert result.ret == 1  # It may have become too slow to simulate.

    simulations = len(cann.launches(simulated=True))
    assert project.run(fallback, "--triton-sim-baseline=timed.json").ret == 0
    assert project.case("test_op.py::foo")["baseline"]["percent"] == 0
    assert len(cann.launches(simulated=True)) == simulations


def test_a_driver_is_started_for_each_time(cann, drive):
    cann.act(tool="throttled")
    profile = drive()
    assert (profile.timing.spread.runs, len(cann.journal("run"))) == (3, 3)
    assert "800 of its 1800 MHz" in word_note(profile.notes[0])


@pytest.mark.parametrize(
    ("scenario", "reason"),
    [
        ({"on_board": {"foo": "segfault"}}, "was killed by SIGSEGV before the launch returned"),
        ({"on_board": {"foo": "hang"}}, "no result in 3 s"),
        ({"tool": "hang-parsing"}, "had not finished 3 s later"),
        ({"tool": "lose-launch"}, "msprof wrote 0 of 1 launches"),
        ({"tool": "restore-fails"}, "Replay data restore failed"),
        ({"tool": "truncate"}, "PipeUtilization.csv, line 2: the row is cut short"),
        ({"tool": "rename:foo_bwd"}, "captured foo_bwd instead of foo"),
    ],
)
def test_each_failure_of_the_tool_is_a_reason(cann, drive, scenario, reason):
    cann.act(**scenario)
    with pytest.raises(NoProfile) as raised:
        drive(timeout=3 if "3 s" in reason else 60)
    assert reason in str(raised.value)
    assert raised.value.log.is_file()


def test_a_kernel_that_the_tool_never_saw(drive):
    with pytest.raises(NoProfile, match="no kernel named foo; it saw only bar"):
        drive("bar")


def test_a_device_that_cannot_be_used_ends_the_run(cann, drive):
    with pytest.raises(UserError, match="needs an NPU"):
        board.create(None, None)
    with pytest.raises(UserError, match="cannot stand in for Ascend910B1"):
        board.create("Ascend910B1", CHIP)
    cann.act(tool="no-device")
    with pytest.raises(UserError, match=r"(?s)not supported on current chip.*libascend_hal"):
        drive()


def test_one_run_at_a_time_has_the_device(cann, drive):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: drive(), range(2)))
    spans = list(zip(cann.journal("run"), cann.journal("end"), strict=True))
    assert len(spans) == 6
    assert all(end["at"] < run["at"] for (_, end), (run, _) in itertools.pairwise(spans))
