"""The board back end, under the stand-in for `msprof op` on a device."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from support import needs
from support.fake_cann import injection
from support.fake_cann.project import kernel

from pytest_triton_sim.backends import board
from pytest_triton_sim.backends.protocol import Application, NoProfile, Request
from pytest_triton_sim.cli import main
from pytest_triton_sim.cli.tiny_kernel import tiny_launch
from pytest_triton_sim.diagnosis.notes import word_note
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.launch import spec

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

    def test_slowed():
        slowed[(400,)](*tensors(400 * 64), BLOCK=64)

    def test_updates():
        both = torch.arange(64.0, device="npu")
        updates[(1,)](both, both, BLOCK=64)
"""


@pytest.fixture(scope="module")
def runs(ascend_host):
    """A noisy run, and a second that is held to it, in which two kernels take longer."""
    with ascend_host(has_npu=True) as (cann, project):
        project.write("test_op.py", *map(kernel, ("foo", "slowed", "updates")), TESTS)
        cann.act(times={"foo": NOISY, "slowed": NOISY}, mutates=True)
        reports = ("--triton-sim-report=json:base.json", "--triton-sim-report=html:r.html")
        first = project.run(BOARD, *reports)
        cann.act(times={"foo": [1.15], "slowed": [1.3]}, mutates=True)
        return first, project.run(BOARD, "--triton-sim-baseline=base.json", "-k", "not updates")


@pytest.fixture
def drive(cann, tmp_path_factory):
    """Times `foo` in a driver that needs no Triton."""

    def run(launched="foo", timeout=60, symbol="foo"):
        folder, numbers = tmp_path_factory.mktemp("attempt"), itertools.count()

        def rerun():
            receipt, arguments = folder / f"receipt-{next(numbers)}", ("-m", injection.__name__)
            added = {"RECEIPT": str(receipt)}
            return Application((*arguments, launched), added, folder, symbol, receipt)

        launch = replace(tiny_launch(folder), symbol=symbol)
        request = Request(launch, folder / "launch.json", folder, timeout, rerun)
        return board.create(None, CHIP, "driver").profile(request)

    return run


def test_a_launch_is_timed_by_the_median_of_its_repeats(runs):
    run, _ = runs
    run.pytest.assert_outcomes(passed=3)
    run.pytest.stdout.fnmatch_lines(["*median of 11 launches; spread 19.8% (71.1 to 86.7 us)"])
    case = run.case("foo")
    assert (run.report["backend"], run.report["soc"]) == ("board", CHIP)
    assert (case["evidence"], case["grid"], case["hot_lines"]) == ("board", [400, 1, 1], [])
    assert (case["microseconds"], case["cycles"]) == (78.889, 142_000)
    assert (case["vector"]["top_pipe"], case["findings"][0]["rule"]) == ("MTE2", "memory-bound")
    assert run.tool_runs("foo")[0]["flags"]["warm-up"] == "5"
    assert "78.9 us" in (run.root / "r.html").read_text(encoding="utf-8")


def test_only_one_launch_pays_for_counters_and_keeps_its_large_files(runs):
    _, run = runs
    assert [it["runs"] for it in run.journal("replay") if it["name"] == "foo"] == [7] * 13 + [17]
    case = run.case("foo")
    capture, attempt = run.root / case["capture"], (run.root / case["log"]).parents[1]
    assert (capture / "PipeUtilization.csv").is_file()
    kept = {capture / "visualize_data.bin", capture / "dump" / "DeviceProf1.bin"}
    assert (set(attempt.rglob("*.bin")), case["notes"]) == (kept, [])


def test_a_time_stands_if_the_counters_fail(cann, warm_torch, tmp_path):
    cann.act(tool="counters-fail")
    spec.save(launch := tiny_launch(tmp_path), path := tmp_path / "launch.json")
    profile = board.create(None, CHIP).profile(Request(launch, path, tmp_path, 120))
    assert (profile.timing.spread.runs, profile.timing.counters) == (11, {})
    assert ["No. 3 time failed" in word_note(note) for note in profile.notes] == [True]


def test_a_change_within_the_spread_is_no_regression(runs, capsys):
    _, run = runs
    assert (run.row("foo")["failures"], run.case("foo")["cached"]) == ([], False)
    run.pytest.stdout.fnmatch_lines(["*up 14.8%, within the spread*"])
    assert main(["compare", str(run.root / "base.json"), str(run.root / "run.json"), "--json"]) == 0
    outcomes = {it["id"]: it["outcome"] for it in json.loads(capsys.readouterr().out)["kernels"]}
    assert outcomes["test_op.py::foo"] == "unchanged"


def test_a_change_beyond_the_spread_fails(runs):
    _, run = runs
    assert run.pytest.ret == 1
    assert "the spread is 19.8%" in run.row("slowed")["failures"][0]


def test_a_kernel_that_updates_its_input_gets_the_same_values_each_time(runs):
    run, _ = runs
    launches = run.launches("updates", simulated=False)
    assert [it["heads"]["source"] for it in launches if it["timed"]] == [[0, 1, 2, 3]] * 14
    assert {each["flags"]["warm-up"] for each in run.tool_runs("updates")} == {"0"}


def test_a_driver_is_started_for_each_time(cann, drive):
    cann.act(tool="throttled")
    profile = drive()
    assert (profile.timing.spread.runs, len(cann.journal("run"))) == (3, 3)
    assert sum(it["runs"] for it in cann.journal("replay")) == 7 + 7 + 17
    assert profile.timing.counters["vector"].busy["MTE2"] == 1
    assert "800 of its 1800 MHz" in word_note(profile.notes[0])


@pytest.mark.parametrize(
    ("scenario", "reason"),
    [
        ({"on_board": {"foo": "segfault"}}, "was killed by SIGSEGV before the launch returned"),
        ({"on_board": {"foo": "hang"}}, "no result in 3 s"),
        ({"tool": "hang-parsing"}, "had not finished 3 s later"),
        ({"tool": "lose-launch"}, "msprof wrote 0 of 1 launches"),
        ({"tool": "restore-fails"}, "Replay data restore failed"),
        ({"tool": "no-duration"}, "as happens after an AI Core timeout"),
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


@pytest.mark.parametrize("name", ["k_Z2d_fwd", "_Z2d_fwd"])
def test_a_name_that_the_tool_takes_for_a_mangled_one(drive, name):
    assert drive(name, symbol=name).timing.spread.runs == 3


def test_a_sibling_with_the_same_cut_name_never_passes(drive):
    with pytest.raises(NoProfile, match="captured k_Z2d_fwd instead of k_Z2d_"):
        drive("k_Z2d_fwd", symbol="k_Z2d_")


def test_a_refused_profiling_channel_ends_the_run(cann, drive):
    cann.act(tool="channel-refused")
    with pytest.raises(UserError, match=r"(?s)channel start failed.*another profiler.*container"):
        drive()
    assert len(cann.journal("run")) == 1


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
