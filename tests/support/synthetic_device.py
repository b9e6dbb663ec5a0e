"""Synthetic tables of a device, in the formats of `msprof op`, msprof and torch_npu's profiler."""

import csv
import io
import math

CUBE = ("cube", "scalar", "mte1", "mte2", "mte3", "fixpipe")
VECTOR = ("vec", "scalar", "mte2", "mte3")
BASIC = "Op Name,Op Type,Task Duration(us),Block Dim,Mix Block Dim,Device Id,Pid,Current Freq,Rated Freq,"  # noqa: E501


def _columns(prefix, pipes, time="time(us)"):
    own = [f"{prefix}_{pipe}_{what}" for pipe in pipes for what in ("time(us)", "ratio")]
    return [time if "_" in time else f"{prefix}_{time}", f"{prefix}_total_cycles", *own]


def _figures(pipes, busy, microseconds, cycles, digits):
    own = [x for p in pipes for x in (busy.get(p, 0) * microseconds, busy.get(p, 0))]
    return [f"{microseconds:.{digits}f}", str(round(cycles)), *(f"{x:.{digits}f}" for x in own)]


def write_launch(folder, name, duration, blocks, vector=None, cube=None, stamp="", mhz=1800):
    """One launch of `msprof op`. `blocks` has their microseconds, and the cores their ratios."""
    folder.mkdir(parents=True, exist_ok=True)
    kind = "mix" if cube and vector else "cube" if cube else "vector"
    mixed = 2 * len(blocks) if kind == "mix" else "NA"
    basic = f"{name},{kind},{duration:.6f},{len(blocks)},{mixed},0,NA,{mhz},1800,"
    (folder / f"OpBasicInfo{stamp}.csv").write_text(f"{BASIC}\n{basic}\n", encoding="utf-8")
    on_cube, on_vector = _columns("aic", CUBE), _columns("aiv", VECTOR)
    rows = [["block_id", "sub_block_id", *on_cube, *on_vector]]
    for number, time in enumerate(blocks):
        if cube:
            figures = _figures(CUBE, cube, time, time * mhz, 6)
            rows.append([str(number), "cube0", *figures, *["NA"] * len(on_vector)])
        for half in range(bool(vector) + (kind == "mix")):
            figures = _figures(VECTOR, vector, time, time * mhz, 6)
            rows.append([str(number), f"vector{half}", *["NA"] * len(on_cube), *figures])
    text = "".join(",".join(row) + ",\n" for row in rows)
    (folder / f"PipeUtilization{stamp}.csv").write_text(text, encoding="utf-8")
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
