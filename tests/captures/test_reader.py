"""Layouts, clocks, cores and source lines, from synthetic captures."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
from support.synthetic_capture import (
    Instr,
    core_table,
    instr_table,
    trace_events,
    trace_text,
    write_launch,
)

from pytest_triton_sim.captures import log, trace, user_files
from pytest_triton_sim.captures.limits import LIMITS
from pytest_triton_sim.cli import main
from pytest_triton_sim.launch.spec import Function

RUN = "OPPROF_20260101120000_ABCDEFGHIJKLMNOP"
CORE = "core0.veccore0"
LIBRARY = "/venv/site-packages/triton/language/standard.py:40"
LOAD = Instr("MOV_OUT_TO_UB", "MTE2", 5600, 1, ("/ci/ops/op.py:3",))
EXP = Instr(
    "VEXP", "VECTOR", 1800, 1, (LIBRARY, "/ci/ops/op.py:0", "/ci/ops/op.py:9", "/ci/ops/op.py:4")
)
ROWS = [LOAD, EXP]
END = Instr("END", "FLOWCTRL", 0)


def lines(case):
    return {it["line"]: (it["summed_cycles"], it["inclusive"]) for it in case["hot_lines"]}


def save_log(path, *said):
    path.write_text("\n".join((*said, f"Profiling results saved in /x/{RUN}")), encoding="utf-8")


def mark_ended(folder, kernel):
    (folder / "dump").mkdir(exist_ok=True)
    (folder / "dump" / "object_dump.txt").write_text(f"/old\n{kernel}", encoding="utf-8")


@pytest.mark.parametrize("address", [str, hex])
@pytest.mark.parametrize("merged_only", [False, True])
def test_rows_get_their_innermost_line_in_the_users_code(tmp_path, diagnose, address, merged_only):
    write_launch(tmp_path, {CORE: ROWS}, address=address, elapsed={CORE: 6000})
    if merged_only:
        (tmp_path / "simulator" / CORE / "trace.json").unlink()
    (case,) = diagnose(tmp_path)
    assert lines(case) == {3: (5600, False), 9: (1800, False)}
    assert (case["cycles"], case["notes"]) == (6000, [])


def test_a_capture_has_a_time_axis_and_its_lines_pipes_but_no_rates(tmp_path, diagnose):
    rows = [LOAD, EXP._replace(stack=LOAD.stack)]
    write_launch(tmp_path, {CORE: rows}, elapsed={CORE: 7400})
    (case,) = diagnose(tmp_path)
    assert case["hot_lines"][0]["pipes"] == {"MTE2": 5600, "VECTOR": 1800}
    assert case["vector"]["axis"] == {"microseconds": [n / 2 for n in range(9)], "left_out": 0}
    assert (case["throughput"], case["cold_cycles"], case["ub_map"]) == (None, None, None)


@pytest.mark.parametrize("core", [None, CORE], ids=["own trace", "merged trace"])
def test_a_pipe_is_busy_without_its_waits_and_overlaps(tmp_path, diagnose, core):
    rows = [Instr("WAIT_FLAG", "VECTOR", 1), EXP, EXP._replace(name="VADD"), LOAD]
    write_launch(tmp_path, {CORE: rows})
    _, wait, *work = trace_events(rows, core=core)
    # Both vector instructions are issued at once, and queue behind a wait for the load.
    for event, end in zip((wait, *work), (6, 8, 10, 6), strict=True):
        event |= {"ts": 0, "dur": end}
    waits = [wait | {"ph": "B", "id": 1, "dur": 0}, wait | {"ph": "E", "id": 1, "ts": 6, "dur": 0}]
    own, merged = (tmp_path / "simulator" / folder / "trace.json" for folder in (CORE, ""))
    own.unlink()
    (merged if core else own).write_text(trace_text([*(waits if core else [wait]), *work]))
    (case,) = diagnose(tmp_path)
    pipes = case["vector"]["pipes"]
    assert (pipes["VECTOR"]["busy"], pipes["MTE2"]["busy"]) == pytest.approx((0.4, 0.6))
    assert (case["vector"]["top_pipe"], pipes["VECTOR"]["activity"]) == (
        "MTE2",
        "0" * 96 + "9" * 64,
    )
    assert case["timeline"].endswith("trace.json")


def test_a_long_trace_is_thinned_and_stays_as_busy(tmp_path, diagnose, monkeypatch):
    monkeypatch.setattr(trace, "LIMITS", replace(LIMITS, trace_runs=1000))
    write_launch(tmp_path, {CORE: ROWS})
    _, load, exp = trace_events(ROWS)
    events = [load | {"ts": 0.07 * n, "dur": 0.021} for n in range(20_000)]
    events += [exp | {"ts": 0.07 * n + 0.021, "dur": 0.049} for n in range(20_000)]
    (path := tmp_path / "simulator" / CORE / "trace.json").write_text(trace_text(events))
    assert trace.read(path)[None].kept <= 1000
    pipes = diagnose(tmp_path)[0]["vector"]["pipes"]
    assert (pipes["MTE2"]["busy"], pipes["VECTOR"]["busy"]) == pytest.approx((0.3, 0.7), abs=0.05)


def test_verbose_gives_three_lines_of_each_core_with_cycles_and_calls(tmp_path, capsys):
    rows = [Instr("VADD", "VECTOR", 1000 * n, n, (f"/ci/op.py:{n}",)) for n in range(1, 6)]
    mmad = Instr("MMAD", "CUBE", 30, 2, ("/ci/op.py:9",))
    main(["diagnose", "-v", str(write_launch(tmp_path, {CORE: rows, "core0.cubecore0": [mmad]}))])
    assert re.findall(r"of (\w+) \((.*)\) at op.py:(\d)", capsys.readouterr().out) == [
        ("Cube", "30 cycles, 2 calls; on CUBE", "9"),
        *(("Vector", f"{n},000 cycles, {n} calls; on VECTOR", str(n)) for n in (5, 4, 3)),
    ]


def test_without_a_trace_lines_are_inclusive_and_time_is_unknown(tmp_path, diagnose):
    (case,) = diagnose(write_launch(tmp_path, {CORE: ROWS}, traces=False))
    assert lines(case) == {3: (5600, True), 9: (1800, True), 4: (1800, True)}
    assert case["cycles"] is None
    assert "elapsed cycles are unknown" in case["notes"][0]


@pytest.mark.parametrize("source", ["trace", "log"])
def test_the_slowest_core_is_by_elapsed_time_whatever_its_number(tmp_path, diagnose, source):
    mmad = Instr("MMAD", "CUBE", 500)
    cores = {CORE: ROWS, "core17.veccore1": [EXP], "core2.cubecore0": [mmad]}
    cores["core10.cubecore0"] = [mmad._replace(cycles=100)]
    elapsed = dict(zip(cores, (1850, 5550, 370, 740), strict=True))
    write_launch(tmp_path / RUN, cores, elapsed=elapsed, traces=source == "trace")
    if source == "log":
        save_log(tmp_path / "run.log", core_table({c: n / 1850 for c, n in elapsed.items()}))
    (case,) = diagnose(tmp_path / RUN, "--soc=ascend910b1")
    assert (case["vector"]["name"], case["vector"]["top_pipe"]) == ("core17.veccore1", "VECTOR")
    assert (case["cube"]["name"], case["cube"]["cycles"]) == ("core10.cubecore0", 740)
    assert case["cycles"] == 5550


def test_with_no_times_the_core_with_most_cycles_is_shown(tmp_path, diagnose):
    marked = [EXP, Instr("Mark 0x1", "USERMARK", 99_999)]
    (case,) = diagnose(write_launch(tmp_path, {CORE: marked, "core3.veccore0": ROWS}, traces=False))
    assert case["vector"]["name"] == "core3.veccore0"


@pytest.mark.parametrize("mhz", [1850, 1800, 1650, 1060])
def test_the_clock_of_an_unnamed_chip_follows_from_the_rows(tmp_path, diagnose, mhz):
    (case,) = diagnose(write_launch(tmp_path, {"core0": ROWS}, mhz=mhz))
    assert (case["cycles"], case["notes"]) == (7400, [])


def test_a_clock_that_is_only_assumed_says_so(tmp_path, diagnose):
    (case,) = diagnose(write_launch(tmp_path, {CORE: [LOAD._replace(calls=2)]}))
    assert "assume a clock of 1850 MHz" in case["notes"][0]


def test_an_unknown_chip_says_which_clock_it_was_given(tmp_path, diagnose):
    capture = write_launch(tmp_path, {"core0": [*ROWS, END]})
    (known,), (unknown,) = (diagnose(capture, "--soc", f"Ascend{n}") for n in ("910B1", "920A"))
    assert known["notes"] == []
    assert unknown["notes"] == [
        "Ascend920A is an unknown chip, so elapsed cycles assume a clock of 1850 MHz"
    ]


@pytest.mark.parametrize("code_exe", ["header only", "missing"])
def test_without_line_info_the_pipes_are_still_diagnosed(tmp_path, diagnose, code_exe):
    """https://github.com/Ascend/triton-ascend/issues/9"""
    write_launch(tmp_path, {CORE: [row._replace(stack=()) for row in ROWS]})
    if code_exe == "missing":
        next(tmp_path.rglob("*code_exe.csv")).unlink()
    (case,) = diagnose(tmp_path)
    assert (case["rules"], case["hot_lines"]) == (["memory-bound"], [])
    assert "TRITON_DISABLE_LINE_INFO=0" in case["notes"][0]


@pytest.mark.parametrize("traces", [True, False])
def test_cycles_without_a_line_are_unattributed_and_not_free(tmp_path, diagnose, traces):
    """https://github.com/triton-lang/triton-ascend/issues/323"""
    rows = [LOAD._replace(cycles=6000), Instr("VEXP", "VECTOR", 3000)]
    rows.append(Instr("VADD", "VECTOR", 1000, 1, (LIBRARY,)))
    (case,) = diagnose(write_launch(tmp_path, {CORE: rows}, traces=traces))
    assert case["vector"]["unattributed_share"] == 0.4
    assert "40% of Vector's cycles are unattributed" in case["notes"][-1]
    assert "may still cost" in case["notes"][-1]


@pytest.mark.parametrize(
    "name", ["core0.veccore0_instr_exe_20240429111143146.csv", "instr_exe.csv", "我的 表.CSV"]
)
def test_a_lone_table_is_read_under_any_name(tmp_path, diagnose, name):
    """Time stamps: the insight-trace notes in https://github.com/hw-native-sys/simpler"""
    (tmp_path / name).write_text(instr_table(ROWS), encoding="utf-8")
    (tmp_path / f"._{name}").write_bytes(b"\0\5\26\7")
    for capture in (tmp_path, tmp_path / name):
        (case,) = diagnose(capture)
        assert (case["rules"], case["cube"]) == (["memory-bound"], None)


def test_either_table_of_a_core_leads_to_the_other(tmp_path, diagnose):
    write_launch(tmp_path, {CORE: ROWS, "core1.veccore0": [EXP]}, stamp="_20260101120000123")
    for table in (tmp_path / "simulator" / "core1.veccore0").glob("*.csv"):
        (case,) = diagnose(table)
        assert (case["vector"]["name"], lines(case)) == ("core1.veccore0", {9: (1800, False)})


def test_a_timeout_spoils_only_the_last_of_several_launches(tmp_path, diagnose):
    for folder in ("foo_mix_aic/0", "foo_mix_aic/1", "bar/0"):
        write_launch(tmp_path / RUN / folder, {CORE: ROWS}, stamp="_20260101120000123")
    order = ("foo_mix_aic", "bar", "foo_mix_aic")
    started = [f"[INFO] <ProfInit> Start profiling on kernel: {name}" for name in order]
    save_log(tmp_path / "run.log", *started, "The timeout has reached")
    assert [(case["kernel"], case["status"]) for case in diagnose(tmp_path / RUN)] == [
        ("bar", "profiled"),
        ("foo", "profiled"),
        ("foo", "timeout"),
    ]


@pytest.mark.parametrize(("ended", "status"), [(True, "profiled"), (False, "failed")])
def test_a_crash_spoils_a_launch_unless_it_had_ended(tmp_path, diagnose, ended, status):
    capture = write_launch(tmp_path / RUN, {CORE: ROWS})
    if ended:
        mark_ended(capture, "foo")
    save_log(elsewhere := tmp_path / "stdout", "[WARN]  Child process exited with status 134")
    (case,) = diagnose(capture, "--log", elsewhere)
    assert case["status"] == status
    assert "killed by SIGABRT" in case["reason"] + "".join(case["notes"])


def test_the_log_of_another_run_is_not_used(tmp_path, diagnose):
    capture = write_launch(tmp_path / RUN.replace("ABC", "XYZ"), {CORE: ROWS})
    save_log(tmp_path / "earlier.log", "The timeout has reached")
    assert [(case["status"], case["log"]) for case in diagnose(tmp_path)] == [("profiled", None)]
    assert diagnose(capture)[0]["status"] == "profiled"


def test_what_a_killed_tool_left_is_not_whole(tmp_path, capsys):
    write_launch(tmp_path / RUN / "device0/foo/0", {CORE: ROWS})
    assert main(["diagnose", str(tmp_path)]) == 1
    assert "msprof was killed" in capsys.readouterr().out


def test_a_missing_or_doubled_core_is_refused(tmp_path, refusal):
    write_launch(tmp_path, {CORE: ROWS, "core1.veccore0": ROWS})
    first, second = sorted(tmp_path.rglob("*instr_exe.csv"))
    second.unlink()
    assert "core1.veccore0 has no instr_exe table" in refusal(tmp_path)
    shutil.copy(first, first.with_name(f"{first.stem} - Copy.csv"))
    assert f"both tables of {CORE}" in refusal(tmp_path)


def test_what_is_no_capture_is_refused(tmp_path, refusal):
    assert "holds no instr_exe table" in refusal(tmp_path)
    assert "No such file" in refusal(tmp_path / "absent")
    write_launch(tmp_path, {CORE: ROWS})
    assert "absent.log" in refusal(tmp_path, "--log", tmp_path / "absent.log")
    assert "full name" in refusal(tmp_path, "--soc=910B3")


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:-40],
        lambda text: "",
        lambda text: '{"traceEvents":[1,2]}',
        lambda text: text.replace('"ts":', '"ts":"soon","was":'),
        lambda text: text.replace('"dur":', '"dur":Infinity,"was":'),
    ],
)
def test_a_damaged_trace_is_left_out_whole(tmp_path, diagnose, damage):
    for path in write_launch(tmp_path, {CORE: ROWS}).rglob("trace.json"):
        path.write_text(damage(path.read_text(encoding="utf-8")), encoding="utf-8")
    (case,) = diagnose(tmp_path)
    assert (case["cycles"], lines(case)[3]) == (None, (5600, True))
    assert "trace.json" in case["notes"][0]


@pytest.mark.parametrize("bare", [False, True])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_trace_reads_the_same_however_it_is_saved(tmp_path, bare, encoding):
    rows = [LOAD._replace(stack=("/算子/},{/op.py:3",)), EXP]
    path = write_launch(tmp_path, {CORE: rows}) / "simulator" / CORE / "trace.json"
    expected = trace.read(path)
    saved = json.loads(path.read_bytes()) | {"after": [{"a": 1}, {"b": 2}]}
    saved = saved["traceEvents"] if bare else saved
    path.write_text(json.dumps(saved, indent=2, ensure_ascii=False), encoding=encoding)
    assert trace.read(path) == expected
    assert "/算子/},{/op.py:3" in expected[None].stacks.values()


def test_paths_from_another_machine_lead_to_the_local_files(tmp_path, diagnose, monkeypatch):
    for folder in (tmp_path, tmp_path / "ops"):
        folder.mkdir(exist_ok=True)
        (folder / "op.py").write_text(f"\n\n    x = tl.load({folder.name})\n", encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    (finding,) = diagnose(write_launch(tmp_path / RUN, {CORE: ROWS}))[0]["findings"]
    assert (finding["file"], finding["text"]) == ("ops/op.py", "x = tl.load(ops)")


def test_frames_map_to_the_launchs_own_functions(tmp_path):
    one, two, copy = (tmp_path / name / "op.py" for name in ("a", "b", "copy"))
    for path in (one, two, copy):
        path.parent.mkdir()
        path.touch()
    (tmp_path / "link").symlink_to(one.parent)
    user_file = user_files.within(
        [Function("k", str(p), 5, "def k():\n  pass\n") for p in (one, two)]
    )
    assert user_file(str(tmp_path / "link/op.py"), 6) == str(one)
    assert user_file("./b/op.py", 5) == user_file("/build/b/op.py", 5) == str(two)
    assert user_file("op.py", 5) is user_file(str(copy), 5) is user_file(str(one), 7) is None


@pytest.mark.parametrize(
    ("ended", "soc", "reliable", "note"),
    [
        (2, "Ascend910B1", True, None),
        (1, "Ascend910B1", False, "1 of its 2 cores stop before the kernel's end"),
        (0, "Ascend910B1", True, "no core's table has the kernel's END"),
        (1, "Ascend950PR_9599", True, None),
    ],
)
def test_a_streamed_table_without_its_end(diagnose, tmp_path, ended, soc, reliable, note):
    cores = {f"core{n}.veccore0": ROWS + ([END] if n < ended else []) for n in range(2)}
    (case,) = diagnose(write_launch(tmp_path / RUN, cores), "--soc", soc)
    assert case["reliable"] == reliable
    assert [note in each for each in case["notes"]] == ([True] if note else [])


@pytest.mark.parametrize(
    ("said", "crash"),
    [
        (
            "2026-01-01 12:00:00 [WARN]  Child process exited with status 256",
            "exited with status 1",
        ),
        ("[WARN]  Child process exited with status 6", "was killed by SIGABRT"),
        ("[WARN]  Child process exited with status 12, The process is manually stopped.", None),
        ("[ERROR] Child process exited with status 256\nGet pc set failed", None),
    ],
)
def test_wait_statuses_in_the_log(said, crash):
    assert log.parse(said).crash == crash


def test_diagnose_needs_no_triton_and_the_back_end_is_light_to_import(tmp_path):
    program = """
import sys
sys.modules.update(dict.fromkeys(["triton", "torch", "torch_npu"]))
import pytest_triton_sim.backends.msprof.backend, pytest_triton_sim.cli.diagnose
assert "pandas" not in sys.modules
sys.exit(pytest_triton_sim.cli.main(["diagnose", sys.argv[1]]))
"""
    capture = write_launch(tmp_path / "算子 [1], a", {CORE: ROWS})
    command = [sys.executable, "-c", program, capture]
    done = subprocess.run(command, capture_output=True, env={"LANG": "C"}, check=False)
    assert (done.returncode, done.stderr) == (0, b"")
    assert b"memory-bound" in done.stdout


def test_a_trace_over_the_limit_is_left_out_unread(tmp_path, diagnose):
    for path in write_launch(tmp_path, {CORE: ROWS}).rglob("trace.json"):
        with path.open("r+b") as sparse:
            sparse.truncate(LIMITS.trace_bytes + 1)
    (case,) = diagnose(tmp_path)
    assert "over the limit" in case["notes"][0]
