"""`pytest --triton-sim` on a host with CANN and no NPU, under the stand-in for msprof."""

import itertools
import signal
import subprocess
import time

import pytest
from support import fake_cann, needs
from support.fake_cann.project import kernel
from support.project import heed_sigint

pytestmark = needs.compiler

LONG = "tuned_" + "x" * 44
TUNED = "@triton.autotune([triton.Config({'BLOCK': 32}), triton.Config({'BLOCK': 64})], key=[])"
MANY_CONFIGS = "@triton.autotune([triton.Config({{'BLOCK': {} + n}}) for n in range(72)], key=[])"
TENSORS = """
    def tensors(n=128):
        return torch.arange(float(n), device="npu"), torch.empty(n, device="npu")
"""
NAMESAKES = f"""
    import a.op, b.op

    def test_all():
        a.op.foo_bwd[(2,)](*tensors(), BLOCK=64)
        a.op.foo[(2,)](*tensors(), BLOCK=64)
        b.op.foo[(2,)](*tensors(), BLOCK=64)
        b.op.{LONG}[lambda meta: (128 // meta["BLOCK"],)](*tensors())
        assert False, "with this the driver would only waste the simulator's time"
"""
CYCLES = {"a/op.py::foo": 701, "a/op.py::foo_bwd": 2651, "b/op.py::foo": 701, LONG: 701}
TROUBLE = """
    @triton.jit
    def through_pointers(addresses, BLOCK: tl.constexpr):
        pointer = addresses.to(tl.pointer_type(tl.float32))
        tl.store(pointer + tl.arange(0, BLOCK), 1.0)

    def test_crashes():
        crashes[(2,)](*tensors())

    def test_too_big():
        too_big[(1,)](*tensors(65536), BLOCK=65536)

    def test_never_fits():
        never_fits[(1,)](*tensors())

    def test_unruly():
        unruly[(2,)](*tensors(), BLOCK=64, an_option_of_a_later_release=True)

    def test_no_replay():
        fragile[(2,)](*tensors(), BLOCK=64)
        through_pointers[(1,)](tensors()[1], BLOCK=64)

    @pytest.mark.triton_sim("slow", shape={"n": 256})
    def test_slow(n):
        slow[(n // 64,)](*tensors(n), BLOCK=64)

    @pytest.mark.triton_sim("wide_marked", shape={"rows": 512})
    def test_wide_marked(rows):
        wide_marked[(rows,)](*tensors(rows * 64), BLOCK=64)

    @pytest.mark.triton_sim("deadlocks", shape={"rows": 6})
    def test_deadlocks(rows):
        deadlocks[(rows,)](*tensors(rows * 64), BLOCK=64)

    def test_wide():
        wide[(64,)](*tensors(64 * 64), BLOCK=64)
"""
FAULTS = {
    "crashes": "segfault",
    "unruly": "hang-at-exit flood chdir grandchild",
    "fragile": {"faults": "raise", "only_in": "msprof.replay"},
    "slow": {"faults": "hang", "from_blocks": 4},
    "wide_marked": {"faults": "segfault", "from_blocks": 49},
    "wide": {"faults": "segfault", "from_blocks": 49},
}


def write_namesakes(project):
    project.write("a/op.py", kernel("foo"), kernel("foo_bwd", "tl.exp(x)"))
    project.write("b/op.py", kernel("foo"), kernel(LONG, "x * x", TUNED))
    project.write("test_namesakes.py", TENSORS, NAMESAKES)


def write_one_kernel(project):
    test = "def test_foo():\n    foo[(2,)](*tensors(), BLOCK=64)\n"
    project.write("test_op.py", kernel("foo"), TENSORS, test)


@pytest.fixture(scope="module")
def replay_runs(ascend_host):
    """One process compiles both copies of `foo`. A second run then takes some of the kernels."""
    with ascend_host() as (cann, project):
        cann.act(release="26.0", tool="own-timeout", kernels=FAULTS, cpus=10)
        write_namesakes(project)
        names = ["too_big", "unruly", "fragile", "slow", "wide_marked", "wide", "deadlocks"]
        plain = map(kernel, names)
        crashes = kernel("crashes", decorator=MANY_CONFIGS.format(32))
        never_fits = kernel("never_fits", decorator=MANY_CONFIGS.format(2**16))
        project.write("test_trouble.py", *plain, crashes, never_fits, TENSORS, TROUBLE)
        return project.run(), project.run("-k", "foo")


@pytest.fixture(scope="module")
def replayed(replay_runs):
    return replay_runs[0]


@pytest.fixture(scope="module")
def driven(ascend_host):
    """Two workers contend for the simulator's slot, on a chip that only CANN knows."""
    with ascend_host() as (cann, project):
        cann.act(release="26.0")
        write_namesakes(project)
        return project.run("--triton-sim-mode=driver", "--triton-sim-soc=Ascend310P3", "-n2")


@pytest.mark.parametrize(("fixture", "mode"), [("replayed", "replay"), ("driven", "driver")])
def test_each_kernel_gets_its_own_capture(request, fixture, mode):
    """Prefixes: https://github.com/triton-lang/triton-ascend/pull/732
    Copies of one source: https://github.com/triton-lang/triton/issues/11817
    Tuning: https://github.com/triton-lang/triton-ascend/issues/1345
    """
    run = request.getfixturevalue(fixture)
    assert (run.report["backend"], run.report["toolchain"]["mode"]) == ("msprof", mode)
    for name, cycles in CYCLES.items():
        case, row = run.case(name), run.row(name)
        assert case["cycles"] == cycles
        notes = [note.partition(":")[0] for note in case["notes"] if "Ascend310P3" not in note]
        assert notes == ["the shape is too small to judge"]
        assert (run.root / case["timeline"]).name == "trace.json"
        lines = {(it["file"], it["line"] - row["line"]) for it in case["hot_lines"]}
        assert lines == {(row["file"], 2), (row["file"], 3)}
        assert (run.root / case["capture"] / "simulator" / "trace.json").is_file()
        assert (run.root / case["log"]).is_file()
    assert run.case(LONG)["config"] == "BLOCK=32"
    assert len(run.launches(LONG)) == 1
    run.pytest.stdout.fnmatch_lines(["*MindStudio Insight*"])


def test_a_replay_launches_only_its_kernel_with_the_recorded_values(replayed):
    launches = [*replayed.launches("foo"), *replayed.launches("foo_bwd"), *replayed.launches(LONG)]
    assert [it["heads"]["source"] for it in launches] == [[0, 1, 2, 3]] * 4
    for entry in replayed.entries:
        if entry["kind"] == "run":
            is_replay = entry["application"][-1].endswith(".replay")
            wanted = entry["flags"]["kernel-name"]
        elif entry["kind"] == "launch" and entry["simulated"] and is_replay:
            assert entry["name"] == wanted


def test_workers_take_turns_at_the_simulator(driven):
    driven.pytest.assert_outcomes(passed=4)
    spans = list(zip(driven.journal("run"), driven.journal("end"), strict=True))
    assert len(spans) == 4
    assert all(end["at"] < run["at"] for (_, end), (run, _) in itertools.pairwise(spans))


def test_a_chip_that_only_cann_knows_says_whose_figures_its_driver_got(driven):
    note = driven.case("foo_bwd")["notes"][-1]
    assert "does not know Ascend310P3, so its driver was told the Ascend910B1's 48 Vector" in note


def test_an_unchanged_second_run_starts_no_simulator(replay_runs):
    """https://github.com/huawei-csl/pto-kernels/pull/172"""
    first, second = replay_runs
    assert (second.pytest.ret, second.journal("run")) == (0, [])
    assert second.case("foo_bwd") == first.case("foo_bwd") | {"cached": True}


def test_each_kernel_that_fails_costs_one_row(replayed):
    replayed.pytest.assert_outcomes(passed=9, xfailed=5)


def test_trouble_after_the_launch_costs_nothing(replayed):
    """The simulator notes in https://github.com/hicann/cannbot-skills"""
    assert "an_option_of_a_later_release" in replayed.case("unruly")["notes"][0]
    assert len(replayed.tool_runs("unruly")) == 1


def test_a_crash_is_tried_in_both_modes_and_with_no_other_config(replayed):
    reason = replayed.case("crashes", "failed")["reason"]
    assert reason.startswith("failed: simulating: the application was killed by SIGSEGV")
    assert "then in driver mode" in reason
    assert len(replayed.tool_runs("crashes")) == 2


def test_an_overflow_is_a_finding_on_its_line(replayed):
    (overflow,) = replayed.case("too_big", "failed")["findings"]
    assert (overflow["rule"], overflow["value"]) == ("ub-overflow", 65536 * 4)
    assert overflow["text"] == "x = tl.load(source + offsets)"
    assert len(replayed.tool_runs("too_big")) == 1
    assert "the simulator logged" not in replayed.row("too_big")["reason"]


def test_only_a_few_other_configs_are_tried_after_a_compile_error(replayed):
    assert "8 of 72 autotune configs failed" in replayed.row("never_fits")["reason"]
    assert len(replayed.tool_runs("never_fits")) == 8


def test_the_driver_runs_where_replay_cannot(replayed):
    def programs(name):
        return [run["application"][-1].rpartition(".")[2] for run in replayed.tool_runs(name)]

    assert "507015" in replayed.case("fragile")["notes"][0]
    assert "pointers from values" in replayed.case("through_pointers")["notes"][0]
    assert (programs("fragile"), programs("through_pointers")) == (["replay", "child"], ["child"])


def test_a_timeout_is_retried_at_a_smaller_shape(replayed):
    case = replayed.case("slow")
    assert (case["shape"], case["shrunk"]) == ({"n": 128}, True)
    assert [(it["status"], it["shape"]) for it in case["attempts"]] == [("timeout", {"n": 256})]


def test_a_deadlock_is_not_retried_at_a_smaller_shape(replayed):
    assert "parser deadlocked" in replayed.case("deadlocks", "timeout")["reason"]
    assert [launch["blocks"] for launch in replayed.launches("deadlocks")] == [6]


def test_a_grid_larger_than_the_chip_that_crashes_is_retried_with_one_that_fits(replayed):
    replayed.pytest.stdout.fnmatch_lines(["*shrunk to rows=32 after a failure*"])
    assert replayed.case("wide_marked")["shrunk"]
    assert [launch["blocks"] for launch in replayed.launches("wide_marked")] == [512, 32]
    reason = replayed.case("wide", "failed")["reason"]
    assert "its 64 programs outnumber the 48 cores" in reason
    assert "core_ostd_num" in reason
    assert [launch["blocks"] for launch in replayed.launches("wide")] == [64]


@pytest.mark.parametrize(
    ("soc", "fix"),
    [
        ("Ascend999", "*Set --triton-sim-soc to one of*"),
        ("Ascend910B1", "*no kernel can run under msprof*libhccl.so*"),
    ],
    ids=["found at the start", "found by the first kernel"],
)
def test_a_broken_toolchain_is_a_usage_error_and_not_a_column_of_xfails(
    cann, warm_torch, monkeypatch, request, soc, fix
):
    fake_cann.break_torch_npu(cann.home, monkeypatch)
    project = request.getfixturevalue("project")
    write_one_kernel(project)
    result = project.run(f"--triton-sim-soc={soc}", "--triton-sim-mode=driver").pytest
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    printed = pytest.LineMatcher(result.outlines + result.errlines)
    printed.fnmatch_lines([fix])
    for wrong in ("*xfailed*", "*not-triggered*", "*Traceback*"):
        printed.no_fnmatch_line(wrong)


def test_no_process_outlives_an_interrupt_or_a_timeout_of_pytest(cann, project):
    """https://github.com/tenstorrent/tt-metal/pull/56252"""
    pytest.importorskip("pytest_timeout")
    cann.act(tool="hang")
    write_one_kernel(project)
    # SIGALRM is how pytest-timeout's clock runs out. The second run reuses the recording.
    for ending, code in ((signal.SIGALRM, 1), (signal.SIGINT, 2)):
        (project.root / "run.json").unlink(missing_ok=True)
        expected = len(cann.journal("pid")) + 2
        with subprocess.Popen(
            [*project.command, "--timeout=600", "--timeout-method=signal"],
            cwd=project.root,
            env=project.environment(),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            preexec_fn=heed_sigint,
        ) as run:
            while len(cann.journal("pid")) < expected and run.poll() is None:
                time.sleep(0.05)
            run.send_signal(ending)
            printed = run.communicate(timeout=60)[0].decode()
        assert len(cann.journal("pid")) == expected, printed
        assert (run.returncode, cann.survivors()) == (code, [])
        assert not project.report()["gate"]["passed"]


def test_driver_mode_makes_a_tiling_autotuners_configs_and_compiles_for_the_simulated_chip(
    cann, project
):
    """It takes no warm torch, as the order of the driver's imports matters here."""
    cann.act(asks_the_host=True, kernels={"tiled": "hang-at-exit"})
    source = """
        @triton.autotune([], ["n"], hints={"enable_ascend_autotune": True})
        @triton.jit
        def tiled(X, n, BLOCK: tl.constexpr):
            offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            tl.store(X + offsets, tl.load(X + offsets, offsets < n) * 2, offsets < n)

        def test_tiled():
            tiled[lambda meta: (triton.cdiv(4096, meta["BLOCK"]),)](tensors(4096)[0], 4096)
    """
    project.write("test_op.py", TENSORS, source)

    run = project.run("--triton-sim-mode=driver", "--triton-sim-soc=Ascend950PR_9599")

    assert [launch["for_950"] for launch in run.launches("tiled")] == [True]
    assert "compiles for a 950 as for a 910B" in run.case("tiled")["notes"][0]
