"""`pytest --triton-sim` on a host with CANN and no NPU, under the stand-in for msprof."""

import itertools
import shutil
import signal
import subprocess
import sys
import time

import pytest
from support import fake_cann, needs
from support.project import heed_sigint

pytestmark = needs.compiler

LONG = "tuned_" + "x" * 44
TUNED = "@triton.autotune([triton.Config({'BLOCK': 32}), triton.Config({'BLOCK': 64})], key=[])"
TENSORS = """
    def tensors(n=128):
        return torch.arange(float(n), device="npu"), torch.empty(n, device="npu")
"""


def one_kernel(project):
    test = "def test_foo():\n    foo[(2,)](*tensors(), BLOCK=64)\n"
    project.write("test_op.py", project.kernel("foo"), TENSORS, test)


def test_a_chip_that_only_cann_knows_says_whose_figures_its_driver_got(cann, project):
    one_kernel(project)
    project.run("--triton-sim-soc=Ascend310P3").assert_outcomes(passed=1)
    note = project.case("test_op.py::foo")["notes"][-1]
    assert "does not know Ascend310P3, so its driver was told the Ascend910B1's 48 Vector" in note


@pytest.mark.parametrize("mode", ["replay", "driver"])
def test_each_kernel_gets_its_own_capture(cann, project, mode):
    """Prefixes: https://github.com/triton-lang/triton-ascend/pull/732
    Copies of one source: https://github.com/triton-lang/triton/issues/11817
    Tuning: https://github.com/triton-lang/triton-ascend/issues/1345
    """
    cann.act(release="26.0")
    project.write("a/op.py", project.kernel("foo"), project.kernel("foo_bwd", "tl.exp(x)"))
    project.write("b/op.py", project.kernel("foo"), project.kernel(LONG, "x * x", TUNED))
    test = f"""
        import a.op, b.op

        def test_all():
            a.op.foo_bwd[(2,)](*tensors(), BLOCK=64)
            a.op.foo[(2,)](*tensors(), BLOCK=64)
            b.op.foo[(2,)](*tensors(), BLOCK=64)
            b.op.{LONG}[lambda meta: (128 // meta["BLOCK"],)](*tensors())
            assert False, "with this the driver would only waste the simulator's time"
    """
    project.write("test_ops.py", TENSORS, test)

    # One process compiles both copies of `foo`; two workers contend for the simulator's slot.
    result = project.run(f"--triton-sim-mode={mode}", "-n2" if mode == "driver" else "-n0")

    result.assert_outcomes(passed=4)
    assert (project.report["backend"], project.report["toolchain"]["mode"]) == ("msprof", mode)
    cycles = {"a/op.py::foo": 701, "a/op.py::foo_bwd": 2651, "b/op.py::foo": 701}
    for kernel, expected in (cycles | {f"b/op.py::{LONG}": 701}).items():
        case, row = project.case(kernel), project.rows[kernel]
        assert case["cycles"] == expected
        assert [note.partition(":")[0] for note in case["notes"]] == [
            "the shape is too small to judge"
        ]
        assert (project.root / case["timeline"]).name == "trace.json"
        lines = {(it["file"], it["line"] - row["line"]) for it in case["hot_lines"]}
        assert lines == {(row["file"], 2), (row["file"], 3)}
        assert (project.root / case["capture"] / "simulator" / "trace.json").is_file()
        assert (project.root / case["log"]).is_file()
    assert project.case(f"b/op.py::{LONG}")["config"] == "BLOCK=32"
    result.stdout.fnmatch_lines(["*MindStudio Insight*"])

    simulated = [launch["name"] for launch in cann.launches(simulated=True)]
    assert simulated.count(LONG) == 1
    if mode == "replay":
        assert sorted(simulated) == ["foo", "foo", "foo_bwd", LONG]
        assert all(it["heads"]["source"] == [0, 1, 2, 3] for it in cann.launches(simulated=True))
    spans = list(zip(cann.journal("run"), cann.journal("end"), strict=True))
    assert len(spans) == 4
    assert all(end["at"] < run["at"] for (_, end), (run, _) in itertools.pairwise(spans))


def test_an_unchanged_second_run_starts_no_simulator(cann, project):
    """https://github.com/huawei-csl/pto-kernels/pull/172"""
    one_kernel(project)
    project.run()
    first = project.case("test_op.py::foo")
    assert project.run().ret == 0
    assert project.case("test_op.py::foo") == first | {"cached": True}
    assert len(cann.journal("run")) == 1


def test_a_bad_day_costs_one_row(cann, project):
    """Trouble after the launch: the simulator notes in https://github.com/hicann/cannbot-skills"""
    faults = {"aborts": "hang-at-exit flood chdir grandchild", "crashes": "segfault"}
    cann.act(kernels=faults)
    tests = """
        def test_crashes():
            crashes[(2,)](*tensors(), BLOCK=64)

        def test_too_big():
            too_big[(1,)](*tensors(65536), BLOCK=65536)

        def test_aborts():
            aborts[(2,)](*tensors(), BLOCK=64, an_option_of_a_later_release=True)
    """
    project.write(
        "test_op.py", *map(project.kernel, ["crashes", "too_big", "aborts"]), TENSORS, tests
    )

    project.run().assert_outcomes(passed=1, xfailed=2)

    # The application leaves at once, so a teardown that spins costs nothing.
    assert "an_option_of_a_later_release" in project.case("test_op.py::aborts")["notes"][0]
    reason = project.case("test_op.py::crashes", "failed")["reason"]
    assert reason.startswith("failed: simulating: the application was killed by SIGSEGV")
    assert "then in driver mode" in reason
    (overflow,) = project.case("test_op.py::too_big", "failed")["findings"]
    assert (overflow["rule"], overflow["value"]) == ("ub-overflow", 65536 * 4)
    assert overflow["text"] == "x = tl.load(source + offsets)"
    assert len(cann.journal("run")) == 4


def test_the_driver_runs_where_replay_cannot(cann, project):
    cann.act(kernels={"fragile": "raise"}, only_in="msprof.replay")
    source = """
        @triton.jit
        def through_pointers(addresses, BLOCK: tl.constexpr):
            pointer = addresses.to(tl.pointer_type(tl.float32))
            tl.store(pointer + tl.arange(0, BLOCK), 1.0)

        def test_both():
            fragile[(2,)](*tensors(), BLOCK=64)
            through_pointers[(1,)](tensors()[1], BLOCK=64)
    """
    project.write("test_op.py", project.kernel("fragile"), TENSORS, source)

    project.run().assert_outcomes(passed=2)

    assert "507015" in project.case("test_op.py::fragile")["notes"][0]
    assert "pointers from values" in project.case("test_op.py::through_pointers")["notes"][0]
    programs = [run["application"][-1].rpartition(".")[2] for run in cann.journal("run")]
    assert programs == ["replay", "child", "child"]


def test_a_timeout_is_retried_at_a_smaller_shape(cann, project):
    cann.act(tool="own-timeout", kernels={"foo": "hang"}, from_blocks=4)
    test = """
        @pytest.mark.triton_sim("foo", shape={"n": 256})
        def test_foo(n):
            foo[(n // 64,)](*tensors(n), BLOCK=64)
    """
    project.write("test_op.py", project.kernel("foo"), TENSORS, test)

    project.run()

    case = project.case("test_op.py::foo")
    assert (case["shape"], case["shrunk"]) == ({"n": 128}, True)
    assert [(it["status"], it["shape"]) for it in case["attempts"]] == [("timeout", {"n": 256})]


@pytest.mark.parametrize(
    ("fault", "fix"),
    [
        ("library", "*libruntime_camodel.so of Ascend910B1 is not in*"),
        ("chip", "*Set --triton-sim-soc to one of*"),
        ("folder", "*Set --triton-sim-dir to a folder of your own*"),
        ("torch_npu", "*no kernel can run under msprof*libhccl.so*"),
    ],
)
def test_a_broken_toolchain_is_a_usage_error_and_not_a_column_of_xfails(
    cann, project, monkeypatch, fault, fix
):
    one_kernel(project)
    if fault == "library":
        shutil.rmtree(cann.home / "tools/simulator/Ascend910B1/lib")
    cann.act(tool="refuse-folder" if fault == "folder" else "")
    if fault == "torch_npu":
        fake_cann.break_torch_npu(cann.home, monkeypatch)
    soc = "Ascend999" if fault == "chip" else "Ascend910B1"
    result = project.run(f"--triton-sim-soc={soc}", "--triton-sim-mode=driver")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    printed = pytest.LineMatcher(result.outlines + result.errlines)
    printed.fnmatch_lines([fix])
    for wrong in ("*xfailed*", "*not-triggered*", "*Traceback*"):
        printed.no_fnmatch_line(wrong)


@pytest.mark.parametrize("ending", ["ctrl-c", "pytest-timeout"])
def test_no_process_outlives_the_run(cann, project, ending):
    """https://github.com/tenstorrent/tt-metal/pull/56252"""
    cann.act(tool="hang")
    one_kernel(project)
    command = [sys.executable, "-m", "pytest", *project.options]
    if ending == "pytest-timeout":
        pytest.importorskip("pytest_timeout")
        command += ["--timeout=600", "--timeout-method=signal"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        preexec_fn=heed_sigint,
    ) as run:
        while len(cann.journal("pid")) < 2 and run.poll() is None:
            time.sleep(0.05)
        # SIGALRM is how pytest-timeout's clock runs out.
        run.send_signal(signal.SIGINT if ending == "ctrl-c" else signal.SIGALRM)
        printed = run.communicate(timeout=60)[0].decode()
    assert len(cann.journal("pid")) == 2, printed
    assert (run.returncode, cann.survivors()) == (2 if ending == "ctrl-c" else 1, [])
    assert not project.report["gate"]["passed"]


def test_a_grid_larger_than_the_chip_that_crashes_is_retried_with_one_that_fits(cann, project):
    cann.act(kernels={"marked": "segfault", "plain": "segfault"}, from_blocks=49)
    tests = """
        @pytest.mark.triton_sim("marked", shape={"rows": 512})
        def test_marked(rows):
            marked[(rows,)](*tensors(rows * 64), BLOCK=64)

        def test_plain():
            plain[(64,)](*tensors(64 * 64), BLOCK=64)
    """
    project.write("test_op.py", project.kernel("marked"), project.kernel("plain"), TENSORS, tests)

    project.run().stdout.fnmatch_lines(["*shrunk to rows=32 after a failure*"])

    assert project.case("test_op.py::marked")["shrunk"]
    reason = project.case("test_op.py::plain", "failed")["reason"]
    assert "its 64 programs outnumber the 48 cores" in reason
    assert "core_ostd_num" in reason
    assert [launch["blocks"] for launch in cann.launches(simulated=True)] == [512, 32, 64]


def test_another_config_is_tried_only_after_a_compile_error_and_only_a_few(cann, project):
    cann.act(kernels={"crashes": "segfault"})
    many = "@triton.autotune([triton.Config({{'BLOCK': {} + n}}) for n in range(72)], key=[])"
    tests = """
        def test_both():
            crashes[(1,)](*tensors())
            too_big[(1,)](*tensors())
    """
    kernels = [
        project.kernel(name, decorator=many.format(size))
        for name, size in (("crashes", 32), ("too_big", 2**16))
    ]
    project.write("test_op.py", *kernels, TENSORS, tests)

    project.run().assert_outcomes(xfailed=2)

    assert "8 of 72 autotune configs failed" in project.rows["test_op.py::too_big"]["reason"]
    starts = [run["flags"]["kernel-name"] for run in cann.journal("run")]
    assert starts == ["crashes"] * 2 + ["too_big"] * 8


def test_driver_mode_makes_a_tiling_tuners_configs_and_compiles_for_the_simulated_chip(
    cann, project
):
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

    project.run("--triton-sim-mode=driver", "--triton-sim-soc=Ascend950PR_9599")

    notes = project.case("test_op.py::tiled")["notes"]
    assert [it["for_950"] for it in cann.launches(simulated=True) if it["name"] == "tiled"] == [
        True
    ]
    assert "compiles for a 950 as for a 910B" in notes[0]
