"""`triton-sim diagnose` on a device's tables. They are synthetic, but for the last tests'."""

import re

import pandas as pd
import pytest
from support import needs
from support.synthetic_device import task, write_310p_launch, write_launch, write_summary

from pytest_triton_sim.cli import main

VECTOR = {"vec": 0.7, "scalar": 0.2, "mte2": 0.1}
MOVING = {"mte2": 0.6, "mte3": 0.3}


@pytest.fixture
def summary(tmp_path):
    tasks = [task("often", time, vector=VECTOR) for time in (90, 100, 130)]
    tasks += [task("once", 250, 8192, MOVING), task("often", 20, vector=VECTOR, shape="8,128")]
    return write_summary(tmp_path / "op_summary_20260101.csv", tasks)


@pytest.fixture
def launch(tmp_path):
    blocks = [90.0] * 47 + [100.0]
    return write_launch(tmp_path / "OPPROF_1", "foo", 101.5, blocks, VECTOR)


@pytest.mark.parametrize("name", ["op_summary_1.csv", "kernel_details.csv", "renamed.csv"])
def test_a_row_for_each_kernel_and_a_case_for_each_shape_heaviest_first(diagnose, tmp_path, name):
    tasks = [task("light", 100, vector=VECTOR), task("heavy", 5, vector=VECTOR, shape="2,2")]
    tasks += [task("heavy", time, vector=VECTOR) for time in (30, 40, 80)]
    table = write_summary(tmp_path / name, tasks)
    for capture in (table, tmp_path):
        found = [(c["kernel"], c["microseconds"], c["launches"]) for c in diagnose(capture)]
        assert found == [("heavy", 40, 3), ("heavy", 5, 1), ("light", 100, 1)]
    case, second, _ = diagnose(table)
    assert (second["id"], second["numbered_from"]) == (f"{case['id']}#2", case["id"])
    assert case["tensors"] == {"input0": {"shape": [64, 128], "dtype": "bfloat16"}}
    assert case["spread"] == {"runs": 3, "low": 30, "high": 80, "percent": 125, "mean": 50}
    assert (case["evidence"], case["cycles"], case["hot_lines"]) == ("board", 72_000, [])


@pytest.mark.parametrize(
    ("fields", "rules"),
    [
        ({"vector": VECTOR}, ["vector-bound"]),
        ({"vector": MOVING}, ["memory-bound"]),
        ({"vector": {"scalar": 0.2, "mte2": 0.2}}, []),
        ({"vector": {"scalar": 0.9}}, ["scalar-lowering"]),
        ({"vector": {"scalar": 0.6}, "programs": 8192}, ["program-overhead"]),
        ({"vector": {"scalar": 0.4, "vec": 0.95}, "programs": 8192}, ["vector-bound"]),
        ({"vector": VECTOR, "programs": 4}, ["idle-cores", "vector-bound"]),
        ({"cube": {"mac": 0.6}, "programs": 40}, ["compute-bound"]),
        ({"cube": {"mac": 0.9}, "programs": 120}, ["near-limit"]),
        # Two waves on 20 cores or on 24, of which four would be idle in the second.
        ({"cube": {"mac": 0.9}, "programs": 40}, ["compute-bound"]),
        ({"cube": {"mac": 0.9}, "programs": 2}, ["idle-cores", "compute-bound"]),
        ({"cube": {"mac": 0.01}, "vector": VECTOR}, ["vector-bound", "cube-waits-for-vector"]),
    ],
)
def test_the_rules_that_counters_support(diagnose, tmp_path, fields, rules):
    (case,) = diagnose(write_summary(tmp_path / "op_summary.csv", [task("k", 300, **fields)]))
    assert case["rules"] == rules


@pytest.mark.parametrize("cores", [20, 24])
def test_the_chips_cores_follow_from_the_counters(diagnose, tmp_path, cores):
    row = task("k", 300, 8192, {"scalar": 0.6}, cores=cores)
    (case,) = diagnose(write_summary(tmp_path / "op_summary.csv", [row]))
    assert case["findings"][0]["advice"].startswith(f"launch {2 * cores} programs")


def test_a_core_that_is_done_early_decides_nothing(diagnose, tmp_path):
    row = task("k", 300, vector={"scalar": 0.99}, cube={"mac": 0.6}, **{"aiv_time(us)": "3.0"})
    assert diagnose(write_summary(tmp_path / "op_summary.csv", [row]))[0]["rules"] == [
        "compute-bound"
    ]


def test_times_without_counters_and_with_impossible_ones(diagnose, tmp_path):
    bare = {"Op Name": "k", "Task Type": "N/A", "Task Duration(us)": "12.500"}
    (case,) = diagnose(write_summary(tmp_path / "kernel_details.csv", [bare]))
    assert (case["microseconds"], case["cycles"], case["vector"]) == (12.5, None, None)
    assert "only its time was recorded" in case["notes"][0]
    corrupt = task("k", 10, vector=MOVING, **{"aiv_time(us)": "99999999.0"})
    (case,) = diagnose(write_summary(tmp_path / "kernel_details.csv", [corrupt]))
    assert (case["rules"], "impossible" in case["notes"][0]) == ([], True)


def test_totals_add_up_the_launches_and_the_conclusion_follows_the_time(tmp_path, capsys):
    tasks = [task("stalls", time, vector={"mte2": 0.3}) for time in (100, 100, 9000)]
    table = write_summary(tmp_path / "op_summary.csv", [*tasks, task("k", 400, vector=MOVING)])
    assert main(["diagnose", str(table)]) == 0
    pytest.LineMatcher(capsys.readouterr().out.splitlines()).fnmatch_lines(
        [
            "stalls *100.0 us x3*",
            "k *400.0 us*",
            "*96% stalls: 16,560,0?? cycles in 3 launches",
            "*stalls takes 9,200.0 us in 3 launches: no rule fires*",
        ]
    )


def test_cube_stores_through_fixpipe(diagnose, tmp_path):
    row = task("k", 300, 120, cube={"mte2": 0.2, "fixpipe": 0.9})
    (case,) = diagnose(write_summary(tmp_path / "op_summary.csv", [row]))
    assert "loads for 20% of the time and stores for 90%" in case["findings"][0]["message"]


def test_a_pipe_without_a_ratio_is_taken_from_its_time(diagnose, tmp_path):
    row = task("k", 300, vector={"scalar": 0.9, "vec": 0.2})
    del row["aiv_scalar_ratio"]
    (case,) = diagnose(write_summary(tmp_path / "op_summary.csv", [row]))
    assert case["rules"] == ["scalar-lowering"]


def test_junk_types_canns_own_names_and_another_chip(tmp_path, capsys):
    row = task("RmsNorm", 300, 120, MOVING, cores=24, **{"Input Data Types": "65535"})
    rows = [row, task("k", 9, 8192, MOVING, cores=24)]
    table = write_summary(tmp_path / "op_summary.csv", rows)
    assert main(["diagnose", str(table), "--soc", "Ascend910B3"]) == 0
    pytest.LineMatcher(capsys.readouterr().out.splitlines()).fnmatch_lines(
        ["*RmsNorm (input0 unknown*", "*one of CANN's operators*", "*do not fit Ascend910B3*"]
    )


def test_a_row_of_sums_is_no_launch(summary, launch, capsys):
    for table in (summary, launch / "PipeUtilization.csv"):
        text = table.read_text(encoding="utf-8")
        cells = text.splitlines()[-1].split(",")
        table.write_text(text + ",".join(["Total", "", *cells[2:]]) + "\n", encoding="utf-8")
        assert main(["diagnose", str(table)]) == 2
        assert f"line {len(text.splitlines()) + 1}" in capsys.readouterr().err


def test_cycles_with_thousands_points_are_refused(launch, capsys):
    table = launch / "PipeUtilization.csv"
    table.write_text(table.read_text(encoding="utf-8").replace("180000", "180.000"), "utf-8")
    assert main(["diagnose", str(launch)]) == 2
    assert "not a plain whole number" in capsys.readouterr().err


def test_a_copy_of_a_table_is_no_second_launch(diagnose, launch):
    (launch / "OpBasicInfo - Copy.csv").write_bytes((launch / "OpBasicInfo.csv").read_bytes())
    assert [case["launches"] for case in diagnose(launch)] == [1]


def test_impossible_counters_give_no_cycles(diagnose, tmp_path):
    (case,) = diagnose(write_launch(tmp_path / "OPPROF_1", "foo", 100, [9e6] * 8, VECTOR))
    assert case["cycles"] == 180_000


def test_other_tasks_are_named_and_native_operators_get_no_advice_on_tiles(tmp_path, capsys):
    tasks = [task("aclnnAdd_AddAiCore_Add", 50, vector=MOVING), task("hcom_allReduce", 900)]
    tasks[1]["Task Type"] = "COMMUNICATION"
    assert main(["diagnose", str(write_summary(tmp_path / "op_summary.csv", tasks))]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "left out: COMMUNICATION (900 us)" in printed
    assert "try: by its name, one of CANN's operators" in printed
    assert "50.0 us" in printed


def test_torch_npus_folder_counts_each_launch_once(diagnose, tmp_path):
    for name in ("ASCEND_PROFILER_OUTPUT/kernel_details.csv", "PROF_1/out/op_summary_1.csv"):
        write_summary(tmp_path / "host_ascend_pt" / name, [task("k", 10, vector=VECTOR)])
    assert [case["launches"] for case in diagnose(tmp_path)] == [1]


def test_one_launch_of_msprof_op_by_its_slowest_block(diagnose, launch):
    for capture in (launch, launch / "PipeUtilization.csv", launch / "OpBasicInfo.csv"):
        (case,) = diagnose(capture)
        assert (case["kernel"], case["microseconds"], case["cycles"]) == ("foo", 101.5, 180_000)
        assert (case["vector"]["name"], case["rules"]) == ("block47.vector0", ["vector-bound"])
        assert case["vector"]["pipes"]["VECTOR"]["busy"] == 0.7
    (launch / "OpBasicInfo.csv").unlink()
    assert "no OpBasicInfo.csv" in diagnose(launch)[0]["notes"][0]


def test_several_launches_uneven_blocks_and_more_blocks_than_cores(diagnose, tmp_path):
    run, stamp = tmp_path / "OPPROF_1", "_20260101120000123"
    for index, time in enumerate((100, 120, 110)):
        blocks = [time - 1] + [10] * 19
        write_launch(
            run / f"mm_mix_aic/{index}", "mm_mix_aic", time, blocks, VECTOR, {"cube": 0.3}, stamp
        )
    write_launch(run / "rows/0", "rows", 50, [1.0] * 1920, {"scalar": 0.6}, stamp=stamp)
    mm, rows = diagnose(run)
    assert (mm["kernel"], mm["microseconds"], mm["rules"][0]) == ("mm", 110, "imbalance")
    assert (rows["cycles"], rows["rules"]) == (90_000, ["program-overhead"])


@pytest.mark.parametrize("has_times", [True, False])
@pytest.mark.parametrize(
    ("duration", "cube_part", "multiplying", "waits"),
    [(112.1, 0.2, 0.75, False), (112.1, 0.2, 0.1, True), (1.94, 1, 0.41, False)],
)
def test_a_pipe_of_a_mixed_kernel_is_a_part_of_its_cores_time(
    diagnose, tmp_path, duration, cube_part, multiplying, waits, has_times
):
    blocks, cube = [duration * 0.98] * 20, {"cube": multiplying}
    write_launch(tmp_path, "k_mix_aic", duration, blocks, VECTOR, cube, cube_part=cube_part)
    if not has_times:
        table = pd.read_csv(path := tmp_path / "PipeUtilization.csv", dtype=str)
        table.drop(columns=table.filter(regex=r"ai._.+_time").columns).to_csv(path, index=False)
    (case,) = diagnose(tmp_path)
    assert case["cube"]["pipes"]["CUBE"]["busy"] == pytest.approx(multiplying, abs=1e-4)
    assert ("cube-waits-for-vector" in case["rules"]) == waits


@pytest.mark.parametrize(
    ("soc", "mhz", "cores"),
    [("Ascend950PR_9599", 1800, 72), ("ascend950pr_9579", 1650, 56), ("Ascend910B3", 1800, 40)],
)
def test_a_named_chip_gives_the_cores(diagnose, tmp_path, soc, mhz, cores):
    write_launch(tmp_path, "k", 23, [22.0] * 12, VECTOR, mhz=mhz, rated=mhz)
    (case,) = diagnose(tmp_path, "--soc", soc)
    assert case["findings"][0]["figures"] == {"programs": 12, "cores": cores, "unit": "Vector"}
    assert case["notes"] == []


@pytest.mark.parametrize("options", [(), ("--soc", "Ascend950PR_9599")])
def test_more_blocks_at_once_than_a_910b_has_cores(diagnose, tmp_path, options):
    launch = write_launch(tmp_path, "k", 50.5, [1.0] * 72 * 50, {"scalar": 0.6})
    (case,) = diagnose(launch, *options)
    assert case["findings"][0]["advice"].startswith("launch 72 programs")
    assert case["vector"]["cycles"] == 50 * 1800


def test_a_summary_fits_the_950_that_it_is_from(diagnose, tmp_path):
    table = write_summary(tmp_path / "op_summary.csv", [task("k", 300, 12, VECTOR, cores=36)])
    (case,) = diagnose(table, "--soc", "Ascend950PR_9599")
    assert (case["findings"][0]["figures"]["cores"], case["notes"]) == (72, [])


@pytest.mark.parametrize(("busy", "kind"), [(VECTOR, "vector"), ({"cube": 0.7}, "cube")])
def test_a_310p_has_one_row_for_all_its_blocks(diagnose, tmp_path, busy, kind):
    (case,) = diagnose(write_310p_launch(tmp_path, 40, 8, busy))
    assert (case["microseconds"], case["cycles"], case["grid"]) == (40, 40 * 1060, [8, 1, 1])
    assert (case[kind]["cycles"], case[kind]["pipes"][kind.upper()]["busy"]) == (39 * 1060, 0.7)
    (tmp_path / "OpBasicInfo.csv").unlink()
    assert diagnose(tmp_path)[0]["microseconds"] == 39


def test_a_table_of_blocks_without_their_numbers_is_refused(refusal, launch):
    table = pd.read_csv(path := launch / "PipeUtilization.csv", dtype=str)
    table.drop(columns="block_id").head(1).to_csv(path, index=False)
    assert "block_id" in refusal(launch)


@pytest.mark.parametrize(
    ("logged", "cause"),
    [
        ("[ERROR] <StartFFTSTask> Profiling channel start failed.", "another profiler"),
        ("[WARN]  Get op basic info [Task Duration] failed.", "AI Core timeout"),
        ("", "AI Core timeout"),
    ],
)
def test_a_launch_without_a_duration_names_the_cause(refusal, tmp_path, logged, cause):
    write_launch(tmp_path / "capture", "k", None, [1.0], VECTOR)
    (tmp_path / "output").write_text(logged, encoding="utf-8")
    assert cause in refusal(tmp_path / "capture", "--log", tmp_path / "output")


def test_a_name_that_the_tool_cut_comes_from_the_log_or_the_folder(diagnose, tmp_path):
    def names(run, *launched):
        lines = (f"[INFO] <ProfData> Start profiling on device 0, kernel: {k}\n" for k in launched)
        (run / "run.log").write_text("".join(lines), encoding="utf-8")
        return [case["kernel"] for case in diagnose(run)]

    one = write_launch(tmp_path / "OPPROF_1", "d_", 9, [8.0], VECTOR)
    assert names(one, "k_Z2d_fwd") == ["k_Z2d_fwd"]
    assert names(one, "other") == names(one, "_Z2d_PhS_") == ["d_"]
    for name in ("k_Z2d_bwd", "k_Z2d_fwd"):
        write_launch(tmp_path / "OPPROF_2" / name / "0", "d_", 9, [8.0], VECTOR)
    assert names(tmp_path / "OPPROF_2") == ["k_Z2d_bwd", "k_Z2d_fwd"]


def spreadsheet(text):
    cells = (re.split(r',(?=(?:[^"]*"[^"]*")*[^"]*$)', line) for line in text.splitlines())
    return "".join(";".join(c.replace(".", ",") for c in row) + "\r\n" for row in cells)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode("gbk"),
        lambda text: spreadsheet(text).encode(),
        lambda text: text.rstrip("\n").encode(),
    ],
)
def test_a_table_saved_again_reads_the_same(diagnose, summary, launch, resave):
    before = diagnose(summary), diagnose(launch)
    for table in (summary, *launch.iterdir()):
        table.write_bytes(resave(table.read_text(encoding="utf-8")))
    assert (diagnose(summary), diagnose(launch)) == before


def test_no_cut_of_a_table_of_blocks_passes(refusal, tmp_path):
    launch = write_launch(tmp_path, "foo", 11, [10.0] * 2, VECTOR, {"cube": 0.3})
    table = launch / "PipeUtilization.csv"
    whole = table.read_bytes()
    ends = [at + 1 for at, byte in enumerate(whole[:-1]) if byte == ord("\n")]
    for size in {*range(0, len(whole) - 8, 13), *ends}:
        table.write_bytes(whole[:size])
        assert "PipeUtilization.csv" in refusal(launch)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[:-2], "line 6: the file is cut short"),
        (lambda text: text[:-40], "line 6: the row is cut short"),
        (lambda text: text.partition("\n")[0] + "\n", "a header but no rows"),
        (lambda text: text.replace(",250.000,", ',"1,250",'), "thousands separator"),
        (lambda text: text.replace(",250.000,", ",###,"), "line 5: task duration(us) is '###'"),
        (lambda text: "", "the file is empty"),
    ],
)
def test_a_damaged_summary_is_refused_by_its_line(refusal, summary, damage, words):
    summary.write_text(damage(summary.read_text(encoding="utf-8")), encoding="utf-8")
    assert words in refusal(summary)


@needs.captures
def test_a_real_softmax_among_native_operators(diagnose):
    first, *others = diagnose(needs.CAPTURES / "board-softmax-910b3")
    assert (first["kernel"], first["launches"]) == ("softmax_kernel", 11)
    assert first["microseconds"] == pytest.approx(307.0, abs=0.05)
    assert first["vector"]["top_pipe"] == "SCALAR"
    assert first["vector"]["pipes"]["SCALAR"]["busy"] == pytest.approx(0.48, abs=0.006)
    assert first["rules"] == ["program-overhead"]
    assert first["findings"][0]["figures"].items() >= {"programs": 8192, "cores": 40}.items()
    assert all(case["kernel"].startswith("aclnn") for case in others)


@needs.captures
def test_a_real_cube_and_vector_kernel(diagnose):
    first = diagnose(needs.CAPTURES / "board-kda-910b3")[0]
    assert first["microseconds"] == pytest.approx(104_292, abs=0.5)
    assert first["vector"]["pipes"]["SCALAR"]["busy"] == pytest.approx(0.85, abs=0.006)
    assert first["cube"]["pipes"]["CUBE"]["busy"] == 0.006
    assert first["rules"] == ["scalar-lowering", "cube-waits-for-vector"]
