"""Synthetic tables of a device, in the formats of `msprof op`, msprof and torch_npu's profiler."""

import csv
import io
import math

CUBE = ("cube", "scalar", "mte1", "mte2", "mte3", "fixpipe")
VECTOR = ("vec", "scalar", "mte2", "mte3")
BASIC = ("Op Name", "Op Type", "Task Duration(us)", "Block Dim", "Mix Block Dim", "Device Id")
BASIC += ("Pid", "Current Freq", "Rated Freq")


def _columns(prefix, pipes, time="time(us)"):
    own = [f"{prefix}_{pipe}_{what}" for pipe in pipes for what in ("time(us)", "ratio")]
    return [time if "_" in time else f"{prefix}_{time}", f"{prefix}_total_cycles", *own]


def _figures(pipes, busy, microseconds, cycles, digits, base=None):
    """A ratio is over `base` microseconds, if they are not the core's own."""
    scale = microseconds / base if base else 1
    own = [x for p in pipes for x in (busy.get(p, 0) * microseconds, busy.get(p, 0) * scale)]
    return [f"{microseconds:.{digits}f}", str(round(cycles)), *(f"{x:.{digits}f}" for x in own)]


def _write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(",".join(map(str, row)) + ",\n" for row in rows), encoding="utf-8")


def write_launch(
    folder,
    name,
    duration,
    blocks,
    vector=None,
    cube=None,
    stamp="",
    mhz=1800,
    rated=1800,
    cube_part=1,
):
    """One launch of `msprof op` on a 910B. A `duration` of None is written as NA.

    `blocks` has their microseconds, of which Cube's core runs for `cube_part`. `vector` and `cube`
    have each pipe's part of its core's time.
    """
    kind = "mix" if cube and vector else "cube" if cube else "vector"
    mixed = 2 * len(blocks) if kind == "mix" else "NA"
    written = "NA" if duration is None else f"{duration:.6f}"
    basic = [name, kind, written, len(blocks), mixed, 0, "NA", mhz, rated]
    _write_rows(folder / f"OpBasicInfo{stamp}.csv", [BASIC, basic])
    # The ratios of a Cube + Vector kernel are over the task's whole microseconds.
    base = int(duration or 0) if kind == "mix" else None
    on_cube, on_vector = _columns("aic", CUBE), _columns("aiv", VECTOR)
    rows = [["block_id", "sub_block_id", *on_cube, *on_vector]]
    for number, time in enumerate(blocks):
        if cube:
            figures = _figures(CUBE, cube, time * cube_part, time * cube_part * mhz, 6, base)
            rows.append([number, "cube0", *figures, *["NA"] * len(on_vector)])
        for half in range(bool(vector) + (kind == "mix")):
            figures = _figures(VECTOR, vector, time, time * mhz, 6, base)
            rows.append([number, f"vector{half}", *["NA"] * len(on_cube), *figures])
    _write_rows(folder / f"PipeUtilization{stamp}.csv", rows)
    return folder


def write_310p_launch(folder, duration, programs, busy):
    """Its one row has the mean time of the blocks, and the sum of their cycles."""
    names = [column for column in BASIC if column != "Mix Block Dim"]
    basic = ["k", "AiCore", f"{duration:.6f}", programs, 0, "NA", 1060, 1060]
    _write_rows(folder / "OpBasicInfo.csv", [names, basic])
    pipes, time = (*CUBE[:-1], "vec"), duration - 1
    figures = _figures(pipes, busy, time, time * 1060 * programs, 6)
    _write_rows(folder / "PipeUtilization.csv", [_columns("aic", pipes), figures])
    return folder


def task(name, duration, programs=40, vector=None, cube=None, shape="64,128", cores=20, **cells):
    """A row of `op_summary`, on a chip at 1800 MHz. `cells` replace columns."""
    kind = "MIX_AIC" if cube and vector else "AI_CORE" if cube else "AI_VECTOR_CORE"
    row = {"Op Name": name, "Task Type": kind, "Task Start Time(us)": "17811692789491.744\t"}
    row |= {"Task Duration(us)": f"{duration:.3f}", "Block Dim": str(programs)}
    row |= {"Input Shapes": f'"{shape}"', "Input Data Types": "DT_BF16"}
    waves = math.ceil(programs / (cores if cube else 2 * cores))
    cycles = (time := duration * 0.98) * 1800 * programs / waves
    pipes = ("mac", *CUBE[1:])
    for columns, own, busy in (
        (_columns("aic", pipes, "aicore_time(us)"), pipes, cube),
        (_columns("aiv", VECTOR), VECTOR, vector),
    ):
        figures = _figures(own, busy or {}, time * bool(busy), cycles * bool(busy), 3)
        row |= dict(zip(columns, figures, strict=True))
    return row | cells


def write_summary(path, tasks, **dialect):
    """Writes `op_summary`, or with torch_npu's names for its columns if the file is named so."""
    theirs = {
        "Op Name": "Name",
        "Task Type": "Accelerator Core",
        "Task Duration(us)": "Duration(us)",
    }
    names = theirs if "kernel_details" in path.name else {}
    writer = csv.writer(text := io.StringIO(), **{"lineterminator": "\n"} | dialect)
    writer.writerow(names.get(column, column) for column in tasks[0])
    writer.writerows(row.values() for row in tasks)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text.getvalue(), encoding="utf-8")
    return path
