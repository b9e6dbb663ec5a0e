"""Output of the real tool, and the right answers for it. Skipped where that data is absent."""

import shutil

import pytest
from support import needs

from pytest_triton_sim.captures import log

pytestmark = needs.captures
TOOL = needs.CAPTURES / "tool-output"
DEVICE = TOOL / "device"


def transfers(case):
    return next(it["value"] for it in case["findings"] if it["rule"] == "memory-bound")


def test_a_scalar_prologue_is_not_scalar_lowering(diagnose):
    (case,) = diagnose(needs.CAPTURES / "910b2-vector-add-loop")
    assert case["kernel"] == "biu_native_vector_kernel"
    assert case["vector"]["summed_cycles"] == 18_470
    assert case["vector"]["pipes"]["SCALAR"]["share"] == pytest.approx(0.480, abs=5e-4)
    assert case["rules"] == []
    assert case["cycles"] == round(2.22 * 1800)  # The clock follows from the rows.
    assert all(line["inclusive"] and line["share"] <= 1 for line in case["hot_lines"])
    assert {line["file"] for line in case["hot_lines"][:5]} == {"kernel/kernel.cpp"}


def test_a_renamed_lone_table_is_a_cube_core(diagnose):
    folder = needs.CAPTURES / "a5-gemm-mte2-bound"
    for capture in (folder, *folder.rglob("*.csv")):
        (case,) = diagnose(capture)
        assert (case["rules"], case["vector"], case["cycles"]) == (["memory-bound"], None, None)
        assert transfers(case) == pytest.approx(0.925, abs=5e-4)


def test_flags_on_the_cube_and_vector_pipes_are_not_work(diagnose):
    (case,) = diagnose(needs.CAPTURES / "a5-mixed-qk-attn")
    assert case["rules"] == ["memory-bound"]
    assert transfers(case) == pytest.approx(0.851, abs=5e-4)
    assert case["cube"]["pipes"]["CUBE"]["share"] == pytest.approx(0.24, abs=5e-3)
    assert case["cube"]["wait_share"] == pytest.approx(0.122, abs=5e-4)
    assert case["vector"]["pipes"]["VECTOR"]["work_share"] == 0
    assert case["vector"]["top_pipe"] != "VECTOR"


def test_a_crash_at_exit_leaves_a_whole_capture(refusal):
    folder = needs.CAPTURES / "log-triton-a5-segv-after-run"
    said = log.read(folder / "run.log")
    assert (said.kernels, said.soc) == (("_triton_scalar_store_demo",), "Ascend950PR_9599")
    assert (said.crash, said.stopped, said.parsed_after_exit) == (
        "was killed by SIGSEGV",
        False,
        True,
    )
    assert max(said.durations.values()) == 0.91
    assert "profiled _triton_scalar_store_demo" in refusal(folder)


def test_several_tables_in_a_log_belong_to_no_kernel():
    said = log.read(needs.CAPTURES / "log-a5-four-launches" / "run.log")
    assert (len(set(said.kernels)), len(said.tables), said.durations) == (4, 4, {})


@pytest.mark.parametrize(
    ("folder", "mhz"),
    [
        *((f"scripted/{name}", 1850) for name in ("single", "dump_on", "no_line_info")),
        ("scripted/pipeutilization", 1850),
        ("scripted/soc_310P", 1060),
        ("export/triton_950", 1800),
        ("export/ut_910B", 1850),
        ("export/ut_950", 1800),
        ("export/ut_sample", 1850),
    ],
)
def test_the_trace_gives_the_duration_that_the_tool_logged(diagnose, folder, mhz):
    (case,) = diagnose(TOOL / folder)
    logged = max(log.read(TOOL / f"{folder}.log").durations.values())
    assert case["status"] == "profiled"
    assert round(case["cycles"] / mhz, 2) == logged


def test_an_inlined_instruction_is_charged_to_its_innermost_line_alone(diagnose):
    (case,) = diagnose(TOOL / "scripted/single")
    lines = {(it["file"], it["line"]): it["summed_cycles"] for it in case["hot_lines"]}
    assert lines["/src/ops/helpers.py", 7] == 400
    assert lines["/src/a,b/odd.py", 9] == 1537
    assert ("/src/ops/kern.py", 24) not in lines
    assert not any("ascend-toolkit" in file for file, _ in lines)


def test_each_of_several_launches_is_a_case(diagnose):
    cases = diagnose(TOOL / "scripted/multi")
    assert [(case["kernel"], bool(case["hot_lines"])) for case in cases] == [
        ("bar", False),
        ("foo", True),
        ("foo", True),
    ]


@pytest.mark.parametrize(
    ("name", "status"), [("timeout", "timeout"), ("crash_mid_kernel", "failed")]
)
def test_partial_captures_get_no_diagnosis(diagnose, name, status):
    (case,) = diagnose(TOOL / "scripted" / name)
    assert (case["status"], case["cycles"], case["rules"]) == (status, None, [])


def test_a_table_cut_between_two_rows_is_caught_by_its_trace(tmp_path, refusal):
    shutil.copytree(TOOL / "export/triton_950", tmp_path / "copy", copy_function=shutil.copyfile)
    (table,) = tmp_path.rglob("*instr_exe*.csv")
    table.write_bytes(b"".join(table.read_bytes().splitlines(keepends=True)[:20]))
    assert f"{table}, line 20: the table is cut short" in refusal(tmp_path)


def test_every_log_is_read_for_its_outcome():
    logs = {path.stem: log.read(path) for path in TOOL.glob("*/*.log")}

    def those(holds):
        return {name for name, said in logs.items() if holds(said)}

    assert those(lambda said: said.stopped) == {"timeout", "sigint_group", "sigint_tool_only"}
    assert those(lambda said: said.timed_out) == {"timeout"}
    assert those(lambda said: said.deadlocked) == {"thread_pool_hang"}
    assert {name: said.crash for name, said in logs.items() if said.crash and said.kernels} == {
        "abort_after_kernel": "was killed by SIGABRT",
        "crash_mid_kernel": "was killed by SIGABRT",
        "dump_on_crash_mid_kernel": "was killed by SIGABRT",
        "exit3_after_kernel": "exited with status 3",
    }
    assert those(lambda said: said.kernels and not said.finished) == {
        "sigterm_group",
        "sigterm_tool_only",
    }
    assert logs["prefix_trap"].kernels == ("foo_bwd",)
    assert (logs["no_match"].kernels, logs["no_match"].skipped) == ((), ("bar",))
    assert logs["no_events"].tables == logs["core_id_absent"].tables == ()


@pytest.mark.parametrize(
    ("folder", "multiplying", "rules"),
    [
        ("mixed_cube_ends_early", 0.75, ["vector-bound"]),
        ("mixed_under_2us", 0.41, []),
        ("mixed_two_waves", 0.82, ["compute-bound"]),
    ],
)
def test_a_mixed_kernel_on_a_device(diagnose, folder, multiplying, rules):
    (case,) = diagnose(DEVICE / folder, "--soc", "Ascend910B3")
    assert case["cube"]["pipes"]["CUBE"]["busy"] == pytest.approx(multiplying, abs=5e-3)
    assert (case["kernel"], case["rules"]) == ("k", rules)


def test_a_950_leaves_48_of_its_72_cores_idle(diagnose):
    (case,) = diagnose(DEVICE / "950_72_cores", "--soc", "Ascend950PR_9599")
    assert case["findings"][0]["figures"] == {"programs": 24, "cores": 72, "unit": "Vector"}
    assert case["notes"] == []


@pytest.mark.parametrize(
    ("folder", "kernel", "microseconds", "pipe"),
    [
        ("310p", "k", 38.72, "VECTOR"),
        ("basic_info_only", "k", 2.1, None),
        ("name_with_z2", "k_Z2d_fwd", 2.1, "VECTOR"),
    ],
)
def test_a_launch_on_a_device(diagnose, folder, kernel, microseconds, pipe):
    (case,) = diagnose(DEVICE / folder)
    assert (case["kernel"], case["microseconds"]) == (kernel, microseconds)
    assert (case["vector"] and case["vector"]["top_pipe"]) == pipe


@pytest.mark.parametrize(
    ("folder", "cause"),
    [("channel_refused", "another profiler"), ("no_duration", "AI Core timeout")],
)
def test_a_launch_that_the_device_did_not_time(refusal, folder, cause):
    for capture in (DEVICE / folder, *(DEVICE / folder).glob("OPPROF_*")):
        assert cause in refusal(capture)
