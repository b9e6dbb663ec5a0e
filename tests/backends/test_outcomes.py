"""Each outcome of the tool, acted out around an application that needs no Triton."""

import os
import resource
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from support.fake_cann import injection

from pytest_triton_sim.backends.msprof import faults, slots, toolchain
from pytest_triton_sim.backends.msprof.backend import MsprofBackend
from pytest_triton_sim.backends.msprof.command import ToolRun
from pytest_triton_sim.backends.protocol import Application, NoProfile, Request
from pytest_triton_sim.backends.simulator.profiler import Simulator
from pytest_triton_sim.diagnosis.notes import word_note
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.launch.spec import Function, Launch
from pytest_triton_sim.model import Note, Reason
from pytest_triton_sim.system.process import Exit

releases = pytest.mark.parametrize("release", ["26.0", "26.1"])
SHORT = 3


@pytest.fixture
def profile(cann, tmp_path_factory):
    """Profiles `symbol` in an application that launches `kernels`."""

    def run(*kernels, symbol="foo", timeout=60, soc="Ascend910B1", slots=1, folder=None, **grid):
        folder = folder or tmp_path_factory.mktemp("attempt")
        function = Function(symbol, "/src/op.py", 1, "def k():\n    pass\n")
        programs = grid.get("programs", 2)
        launch = Launch((function,), symbol, (programs, 1, 1), (), {}, {}, (), (), "cpu")
        launch = replace(launch, environment=grid.get("environment", {}))
        receipt, arguments = folder / "receipt", ("-m", injection.__name__, *(kernels or [symbol]))
        environment = {"RECEIPT": str(receipt), "BLOCKS": str(grid.get("cores", programs))}
        rerun = Application(arguments, environment, folder, symbol, receipt, lambda: None)
        tools = toolchain.Toolchain(cann.home, toolchain.find_msprof(cann.home), {})
        request = Request(launch, folder / "launch.json", folder, timeout, lambda: rerun)
        return MsprofBackend("msprof", soc, {}, "driver", Simulator(tools, soc, slots)).profile(
            request
        )

    return run


def failure(profile, *kernels, **settings):
    with pytest.raises(NoProfile) as raised:
        profile(*kernels, **settings)
    assert raised.value.log.is_file()
    return raised.value


@releases
@pytest.mark.parametrize("soc", ["Ascend910B1", "Ascend310P3", "Ascend950PR_9599"])
def test_a_good_run_keeps_its_capture_and_log(cann, profile, release, soc):
    cann.act(release=release)
    result = profile("ZerosLike", "my_foo", "foo_mix_aiv", soc=soc)
    assert (result.vector.elapsed, result.cube, result.notes) == (1000, None, ())
    assert {(row.file, row.line) for row in result.vector.rows if row.cycles} == {("/src/op.py", 2)}
    assert (Path(result.capture) / "simulator" / "trace.json").is_file()
    assert "Start profiling on kernel: foo_mix_aiv" in Path(result.log).read_text(encoding="utf-8")


def test_the_tool_gets_line_info_and_none_of_the_variables_that_would_mislead_it(
    cann, profile, monkeypatch
):
    misleading = ("TASK_QUEUE_ENABLE", "MSOPT_LOG_LEVEL", "CAMODEL_LOG_PATH", "TRITON_DEBUG")
    for name in (*misleading, "TRITON_DISABLE_LINE_INFO"):
        monkeypatch.setenv(name, "1")
    profile()
    (run,) = cann.journal("run")
    assert run["environment"].keys().isdisjoint(misleading)
    assert run["environment"]["TRITON_DISABLE_LINE_INFO"] == "0"
    assert run["environment"]["TRITON_CACHE_DIR"] != os.environ["TRITON_CACHE_DIR"]
    assert run["flags"].keys() == {"output", "soc-version", "kernel-name", "launch-count"}


def test_the_strict_release_accepts_a_shared_folder_behind_a_link(cann, profile, tmp_path):
    """https://github.com/Ascend/msopprof/commit/2c1e2bb2f84ec9e33a8b2b10976978f5060b053a"""
    cann.act(release="26.0")
    (shared := tmp_path / "算子 [a], b").mkdir()
    shared.chmod(0o777)
    (tmp_path / "link").symlink_to(shared)
    earlier = os.umask(0o002)
    try:
        capture = Path(profile(folder=tmp_path / "link").capture)
    finally:
        os.umask(earlier)
    assert capture.is_relative_to(shared)
    assert capture.parent.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    ("tool", "removed", "soc", "message"),
    [
        ("refuse-folder", None, "Ascend910B1", "writable by any other.*--triton-sim-dir"),
        ("cannot-mkdir", None, "Ascend910B1", "Mkdir.*--triton-sim-dir"),
        ("refuse", None, "Ascend910B1", "a check of a later release failed.*does not know this"),
        ("", None, "Ascend999", "--soc-version is invalid.*--triton-sim-soc"),
        ("", "tools/msopprof", "Ascend910B1", "msopprof does not exist.*Install"),
        ("", "tools/simulator", "Ascend910B1", "get simulators.*Install"),
        ("", "tools/simulator/Ascend910B1/lib", "Ascend910B1", "cannot be preloaded.*Install"),
    ],
)
def test_a_fault_of_the_environment_is_a_usage_error(cann, profile, tool, removed, soc, message):
    cann.act(tool=tool)
    if removed:
        shutil.rmtree(cann.home / removed)
    with pytest.raises(UserError, match=f"(?s){message}"):
        profile(soc=soc)


@pytest.mark.parametrize("fault", ["soft link", "is a directory", "no executable permission"])
def test_a_tool_that_the_wrapper_will_not_start_is_a_usage_error(cann, profile, fault):
    tool = cann.home / "tools/msopprof/bin/msopprof"
    moved = tool.rename(tool.with_name("moved"))
    if fault == "soft link":
        tool.symlink_to(moved)
    elif fault == "is a directory":
        tool.mkdir()
    else:
        tool.touch()
    with pytest.raises(UserError, match=fault):
        profile()


def test_without_the_wrapper_the_tool_itself_is_run(cann, profile):
    shutil.rmtree(cann.home / "bin")
    if shutil.which("msprof"):
        pytest.skip("a real msprof is on PATH")
    assert profile().vector.elapsed == 1000


def test_an_interpreter_whose_path_has_a_space(cann, profile, tmp_path, monkeypatch):
    python = Path(sys.executable)
    (tmp_path / "my env").symlink_to(python.parents[1])
    monkeypatch.setattr(
        sys, "executable", str(tmp_path / "my env" / python.parent.name / python.name)
    )
    assert profile().vector.elapsed == 1000
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "my tmp"))
    (tmp_path / "my tmp").mkdir()
    with pytest.raises(UserError, match="has a space"):
        profile()


@releases
@pytest.mark.parametrize(
    ("fault", "note"),
    [
        ("abort-at-exit", "was killed by SIGABRT after"),
        ("exit-3-at-exit", "exited with status 3 after"),
    ],
)
def test_a_crash_after_the_launch_is_a_success(cann, profile, release, fault, note):
    cann.act(release=release, kernels={"foo": fault})
    result = profile()
    assert result.vector.elapsed == 1000
    assert note in word_note(result.notes[-1])


@pytest.mark.parametrize(
    ("scenario", "reason"),
    [
        ({"kernels": {"foo": "segfault"}}, "application was killed by SIGSEGV before the launch"),
        ({"kernels": {"foo": "out-of-memory"}, "release": "26.0"}, "was killed by SIGKILL before"),
        ({"kernels": {"foo": "exit-0"}}, "the application ended before the launch returned"),
        ({"tool": "segfault"}, "msprof ended early"),
        ({"tool": "exit-0"}, "msprof ended early"),
        ({"tool": "segfault-parsing"}, "msprof died before it had written the whole capture"),
        ({"tool": "no-events"}, "recorded no instructions"),
        ({"tool": "truncate"}, "core1.veccore0_instr_exe.csv, line 3: the row is cut short"),
        ({"tool": "lose-core"}, "core1.veccore0 ran, but the capture has no table of it"),
        ({"tool": "rename:k_tiled"}, "captured k_tiled instead of foo"),
    ],
)
def test_tables_and_success_lines_prove_nothing(cann, profile, scenario, reason):
    cann.act(**scenario)
    error = failure(profile)
    assert reason in str(error)
    assert error.reason.kind != "timeout"


@releases
def test_no_match_is_a_failure_though_the_tool_reports_success(cann, profile, release):
    cann.act(release=release)
    assert "captured no kernel named foo; it saw only bar" in str(failure(profile, "bar"))


@pytest.mark.parametrize("lost", ["cores", "tails", "all"])
def test_a_stream_that_lost_events_is_simulated_again_through_files(cann, profile, lost):
    cann.act(streamed=lost)
    result = profile(programs=40, soc="Ascend910B3")
    assert (result.vector.elapsed, len(result.vector.peers)) == (1000, 40)
    assert (result.reliable, result.notes) == (True, ())
    assert [run["flags"].get("dump") for run in cann.journal("run")] == [None, "on"]
    assert not list(Path(result.capture).rglob("*.dump"))


@pytest.mark.parametrize(
    ("streamed", "dumped", "note"),
    [
        ("cores", "cores", "5 of the 40 Vector cores"),
        ("cores", "all", "5 of the 40 Vector cores"),
        ("tails", "tails", "40 of its 40 cores stop before the kernel's end"),
    ],
)
def test_a_capture_that_stays_partial_is_unreliable(cann, profile, streamed, dumped, note):
    cann.act(streamed=streamed, dumped=dumped)
    result = profile(programs=40, soc="Ascend910B3")
    assert (result.reliable, len(cann.journal("run"))) == (False, 2)
    assert note in word_note(result.notes[0])


@pytest.mark.parametrize(("cores", "environment"), [(40, {}), (28, {"NPU_DEVICE_LIMIT": "14,28"})])
def test_a_large_grid_needs_only_the_cores_that_there_are(cann, profile, cores, environment):
    result = profile(programs=500, cores=cores, soc="Ascend910B3", environment=environment)
    assert (result.reliable, len(cann.journal("run"))) == (True, 1)


def test_a_mixed_kernel_needs_its_cube_cores(profile):
    assert "0 of the 2 Cube cores" in word_note(profile("foo_mix_aic").notes[0])


@pytest.mark.parametrize(("faults", "cores"), [("segfault", None), ("whole-grid segfault", 48)])
def test_a_grid_outnumbers_the_cores_if_triton_says_that_it_made_no_loop(
    cann, profile, faults, cores
):
    cann.act(kernels={"foo": faults})
    assert failure(profile, programs=64, cores=2).reason.cores == cores


def test_a_sibling_matched_by_prefix_never_passes(profile):
    """https://github.com/triton-lang/triton-ascend/pull/732"""
    assert "captured k_tiled instead of k" in str(failure(profile, "k_tiled", "k", symbol="k"))


@pytest.mark.parametrize(
    "symbol", ["k" * 49 + "z", "k" * 300, "核_kernel"], ids=["50", "300", "cjk"]
)
def test_long_and_foreign_names(profile, symbol):
    assert profile(symbol=symbol).vector.elapsed == 1000


@pytest.mark.parametrize(
    "scenario", [{"tool": "unruly"}, {"kernels": {"foo": "flood read-stdin chdir grandchild"}}]
)
def test_unruly_processes_cost_nothing_and_do_not_survive(cann, profile, scenario):
    cann.act(**scenario)
    assert profile().vector.elapsed == 1000


@pytest.mark.parametrize("fault", ["grandchild hang", "hang-natively"])
def test_a_hang_is_a_timeout_whatever_tables_it_leaves(cann, profile, fault):
    """https://github.com/tenstorrent/tt-metal/pull/56252"""
    cann.act(kernels={"foo": fault})
    error = failure(profile, timeout=SHORT)
    assert error.reason.kind == "timeout"
    assert "no result in 3 s" in str(error)


def test_the_tools_own_timeout_leaves_no_profile(cann, profile):
    cann.act(tool="own-timeout", kernels={"foo": "hang"})
    error = failure(profile)
    assert error.reason.kind == "timeout"
    assert "partial" in str(error)
    assert list(error.log.parent.rglob("*_instr_exe.csv"))


def test_a_hang_after_the_launch_is_a_success(cann, profile):
    cann.act(kernels={"foo": "hang-at-exit"})
    assert profile(timeout=SHORT).notes[-1] == Note("unclean-exit", {"how": "hung"})


def test_the_parser_deadlock_ends_the_tool_at_once(cann, profile, monkeypatch):
    cann.act(cpus=80)
    monkeypatch.setattr(os, "cpu_count", lambda: 80)
    error = failure(profile, programs=48, timeout=20)
    assert (error.reason.kind, error.reason.deadlocked) == ("timeout", True)
    assert "parser deadlocked. It hangs when the cores of a launch number exactly 48" in str(error)
    assert b"\r" not in error.log.read_bytes()


def test_a_host_without_terminals_still_profiles_and_suspects_the_deadlock(
    cann, profile, monkeypatch
):
    def refuse():
        raise OSError("out of pty devices")

    monkeypatch.setattr(os, "openpty", refuse)
    assert profile().vector.elapsed == 1000
    cann.act(cpus=4)
    assert "may be its parser's deadlock" in str(failure(profile, timeout=SHORT))


@pytest.mark.parametrize("count", [1, 2])
def test_slots_limit_the_simulators_at_once(cann, profile, count, tmp_path):
    cann.act(tool="slow-parse")
    folders = [tmp_path / name for name in "ab"]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda it: it.mkdir() or profile(slots=count, folder=it), folders))
    second_start, first_end = cann.journal("run")[1]["at"], cann.journal("end")[0]["at"]
    assert (second_start < first_end) == (count == 2)


def test_waiting_for_a_slot_is_not_timed_and_a_killed_holder_frees_it(cann, profile):
    program = f"import {slots.__name__} as s\nwith s.hold(1): print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        ThreadPoolExecutor() as pool,
        subprocess.Popen([sys.executable, "-c", program], **pipes) as holder,
    ):
        holder.stdout.readline()
        waiting = pool.submit(profile, timeout=3)
        time.sleep(3.2)
        started_early = cann.journal("run")
        holder.kill()
        assert waiting.result().vector.elapsed == 1000
    assert started_early == []


def test_every_user_can_take_a_slot(cann):
    with slots.hold(1):
        modes = [
            path.stat().st_mode & 0o7777
            for path in (cann.home / "slots", *cann.home.glob("slots/*"))
        ]
    assert modes == [0o777, 0o666]


def test_a_broken_line_lookup_is_no_fault_of_the_whole_run(tmp_path):
    def check(program):
        said = f"{program}: error while loading shared libraries: libtinfo.so.5"
        simulation = ToolRun(Exit(0, True, said), False, tmp_path, tmp_path / "log")
        faults.check(simulation, NoProfile(Reason("simulating", kind="timeout")), in_set_up=False)

    check("llvm-objdump")
    with pytest.raises(UserError, match="Install the full CANN toolkit"):
        check("msopprof")


def test_the_models_own_error_is_quoted_beside_a_profile_and_a_timeout(cann, profile):
    cann.act(kernels={"foo": "model-error"})
    assert "already has same set_flag" in word_note(profile().notes[-1])
    cann.act(kernels={"foo": "model-error hang"})
    assert "logged: [ERROR] [0000004711] pem_ccu.cc" in str(failure(profile, timeout=SHORT))


def test_tritons_banner_is_no_error_of_the_model(cann, profile):
    cann.act(kernels={"foo": "triton-banner"})
    assert profile().notes == ()


def test_the_simulator_may_open_as_many_files_as_the_host_allows(cann, profile):
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, before[1]))
    try:
        profile()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)
    assert cann.journal("run")[0]["open_files"] == before[1]
