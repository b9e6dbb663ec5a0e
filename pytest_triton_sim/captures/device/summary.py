"""Reads a table of all launches: msprof's `op_summary`, or torch_npu's `kernel_details`."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_triton_sim.captures import layout
from pytest_triton_sim.captures.device import cells
from pytest_triton_sim.captures.device.samples import DESIGNS, Sample
from pytest_triton_sim.captures.layout import CaptureError
from pytest_triton_sim.captures.resaved import TableRow
from pytest_triton_sim.model import UNKNOWN_DTYPE, CoreKind, Counters, TensorInfo

_ON_AI_CORES = re.compile(r"|AI_?CORE|AI_VECTOR_CORE|AIV|MIX_AI[CV]", re.IGNORECASE)
#: CANN names its operators in CamelCase, where Python names its functions in snake_case.
_NATIVE = re.compile(r"aclnn.*|[A-Z][a-z][A-Za-z0-9]*")
_DTYPES = {"float": "float32", "bf16": "bfloat16", "double": "float64"}


@dataclass(frozen=True)
class Summary:
    """A table's launches on the AI cores, and the microseconds of its other tasks by type."""

    samples: list[Sample]
    others: Counter[str]


def find(capture: Path) -> list[Path]:
    """The tables under a folder, by their names or columns; or the file, if it is one."""
    files = layout.csv_files(capture) if capture.is_dir() else [capture]
    found = [file for file in files if _is_one(file)]
    # torch_npu makes its table from an op_summary, which it leaves in a folder beside it.
    runs = [f.parents[1] for f in found if f.parent.name == "ASCEND_PROFILER_OUTPUT"]
    own = (
        file
        for file in found
        if file.parent.name == "ASCEND_PROFILER_OUTPUT" or not any(map(file.is_relative_to, runs))
    )
    return sorted(own, key=lambda file: layout.natural(str(file)))


def read(table: Path) -> Summary:
    is_msprofs = layout.starts_with(table, b"op name")
    name, duration = ("op name", "task duration(us)") if is_msprofs else ("name", "duration(us)")
    samples, others = [], Counter[str]()
    votes: Counter[tuple[int, int]] = Counter()
    voters = 0
    for row in cells.rows(table, name, duration):
        kind, time = cells.text(row, "task type", "accelerator core"), cells.number(row, duration)
        if not time or not _ON_AI_CORES.fullmatch(kind):
            others[kind if time else "no duration"] += round(time or 0)
            continue
        samples.append(sample := _sample(row, row.get(name, _kernel), time, kind.upper()))
        if sample.programs and sample.lead in sample.counters and sample.is_plausible:
            votes.update(_designs(row, sample))
            voters += 1
    if not samples and not others:
        raise CaptureError(f"{table}, line 1: the table has a header but no rows. Profile again.")
    most = max(votes.values(), default=0)
    fitting = [design for design, count in votes.items() if count == most > voters / 2]
    clocks, cores = {mhz for _, mhz in fitting}, tuple(sorted({cores for cores, _ in fitting}))
    mhz = clocks.pop() if len(clocks) == 1 else None
    return Summary([replace(each, mhz=mhz, cube_cores=cores) for each in samples], others)


def tensors(sample: Sample) -> dict[str, TensorInfo]:
    """Its inputs, as far as the table has their shapes."""
    found, dtypes = {}, sample.dtypes.lower().split(";")
    for number, shape in enumerate(sample.shapes.strip('"').split(";")):
        if re.fullmatch(r"[0-9]{1,12}(, ?[0-9]{1,12})*", shape):
            dtype = "".join(dtypes[number : number + 1]).removeprefix("dt_")
            # For a Triton kernel, the profiler may write numbers that mean nothing.
            dtype = dtype if dtype[:1].isalpha() else UNKNOWN_DTYPE
            sizes = tuple(map(int, shape.split(",")))
            found[f"input{number}"] = TensorInfo(sizes, _DTYPES.get(dtype, dtype))
    return found


def _kernel(cell: str) -> str:
    if cell.lower() in ("", "total"):
        raise ValueError("so the row is no launch; it may be a sum")
    return cell


def _is_one(file: Path) -> bool:
    name = file.name.lower()
    if "opbasicinfo" in name or layout.starts_with(file, b"rated freq"):
        return False
    return (
        name.startswith(("op_summary", "kernel_details"))
        or layout.starts_with(file, b"op name", b"task duration(us)")
        or layout.starts_with(file, b"accelerator core", b"duration(us)")
    )


def _sample(row: TableRow, name: str, time: float, kind: str) -> Sample:
    counters: dict[CoreKind, Counters] = {}
    if cube := cells.number(row, "aicore_time(us)", "aic_time(us)"):
        if busy := cells.busy(row, "aic_", cube):
            counters["cube"] = Counters(cube, busy)
        elif busy := cells.busy(row, "", cube):  # Older chips have one core for both.
            counters["cube" if busy.get("CUBE") else "vector"] = Counters(cube, busy)
    if (vector := cells.number(row, "aiv_time(us)")) and (busy := cells.busy(row, "aiv_", vector)):
        counters["vector"] = Counters(vector, busy)
    on_cube = "cube" in counters if counters else kind in ("AI_CORE", "MIX_AIC")
    return Sample(
        name,
        time,
        "cube" if on_cube and kind != "MIX_AIV" else "vector",
        int(cells.number(row, "block dim", "block num") or 0) or None,
        counters,
        shapes=cells.text(row, "input shapes"),
        dtypes=cells.text(row, "input data types"),
        is_native=bool(_NATIVE.fullmatch(name)),
    )


def _designs(row: TableRow, sample: Sample) -> Iterator[tuple[int, int]]:
    """The chips that explain a row, as the table names none.

    msprof makes a core's time from the cycles of all blocks: their mean, times the waves that the
    chip's cores need for them, over its clock.
    """
    on_cube, programs = sample.lead == "cube", sample.programs or 1
    cycles = cells.number(row, "aic_total_cycles" if on_cube else "aiv_total_cycles") or 0
    for cores, mhz in DESIGNS:
        waves = math.ceil(programs / (cores if on_cube else 2 * cores))
        time = cycles / programs * waves / mhz
        if math.isclose(time, sample.counters[sample.lead].microseconds, rel_tol=0.003):
            yield cores, mhz
