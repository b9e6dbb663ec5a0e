"""Reads a table of all launches: msprof's `op_summary`, or torch_npu's `kernel_details`."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_triton_sim.captures import headers, layout
from pytest_triton_sim.captures.csv_table import TableRow
from pytest_triton_sim.captures.device import cells
from pytest_triton_sim.captures.device.samples import Sample, designs
from pytest_triton_sim.captures.errors import no_rows
from pytest_triton_sim.chips import Chip
from pytest_triton_sim.model import UNKNOWN_DTYPE, CoreKind, Counters, TensorInfo

_ON_AI_CORES = re.compile(r"|AI_?CORE|AI_VECTOR_CORE|AIV|MIX_AI[CV]", re.IGNORECASE)
#: CANN names its operators in CamelCase, where Python names its functions in snake_case.
_NATIVE = re.compile(r"aclnn.*|[A-Z][a-z][A-Za-z0-9]*")
_DTYPES = {"float": "float32", "bf16": "bfloat16", "double": "float64"}
#: The names of two columns, in msprof's table and in torch_npu's.
_NAME = ("op name", "name")
_DURATION = ("task duration(us)", "duration(us)")
_TORCH_NPU_FOLDER = "ASCEND_PROFILER_OUTPUT"


@dataclass(frozen=True)
class Summary:
    #: The launches on the AI cores.
    samples: list[Sample]
    #: The microseconds of all other tasks, by their type.
    others: Counter[str]


def find(capture: Path) -> list[Path]:
    """Finds such tables by their names or columns. `capture` is a folder or one file."""
    files = layout.csv_files(capture) if capture.is_dir() else [capture]
    found = [file for file in files if _is_summary(file)]
    # torch_npu makes its table from an op_summary, which it leaves in a folder beside it.
    runs = [file.parents[1] for file in found if file.parent.name == _TORCH_NPU_FOLDER]
    distinct = [
        file
        for file in found
        if file.parent.name == _TORCH_NPU_FOLDER or not any(map(file.is_relative_to, runs))
    ]
    return sorted(distinct, key=lambda file: layout.natural_key(str(file)))


def read(path: Path, chip: Chip | None) -> Summary:
    table = cells.open_table(path, _NAME, _DURATION)
    name_column = next(name for name in _NAME if table.header.position(name) is not None)
    samples = []
    others: Counter[str] = Counter()
    candidates, fitting_chips = designs(chip), []
    for row in table.rows():
        kind = cells.text(row, "task type", "accelerator core")
        time = cells.number(row, *_DURATION)
        if not time:
            others["no duration"] += 0
        elif not _ON_AI_CORES.fullmatch(kind):
            others[kind] += round(time)
        else:
            sample = _read_sample(row, row.value(name_column, _parse_kernel), time, kind.upper())
            samples.append(sample)
            if sample.programs and sample.lead in sample.counters and sample.is_plausible:
                fitting_chips.append(list(_designs_that_fit(row, sample, candidates)))
    if not samples and not others:
        raise no_rows(path)
    mhz, cores = _vote_on_chip(fitting_chips)
    return Summary([replace(each, mhz=mhz, cube_cores=cores) for each in samples], others)


def _vote_on_chip(ballots: list[list[tuple[int, int]]]) -> tuple[int | None, tuple[int, ...]]:
    """The clock and the possible Cube cores of the chips that fit most rows, and over half."""
    votes = Counter(design for ballot in ballots for design in ballot)
    most = max(votes.values(), default=0)
    if most <= len(ballots) / 2:
        return None, ()
    winners = [design for design, count in votes.items() if count == most]
    clocks = {mhz for _, mhz in winners}
    cores = tuple(sorted({cores for cores, _ in winners}))
    return clocks.pop() if len(clocks) == 1 else None, cores


def tensors(sample: Sample) -> dict[str, TensorInfo]:
    """A launch's inputs, as far as the table has their shapes."""
    found, dtypes = {}, sample.dtypes.lower().split(";")
    for number, shape in enumerate(sample.shapes.strip('"').split(";")):
        if re.fullmatch(r"[0-9]{1,12}(, ?[0-9]{1,12})*", shape):
            dtype = "".join(dtypes[number : number + 1]).removeprefix("dt_")
            # For a Triton kernel, the profiler may write numbers that mean nothing.
            dtype = dtype if dtype[:1].isalpha() else UNKNOWN_DTYPE
            sizes = tuple(map(int, shape.split(",")))
            found[f"input{number}"] = TensorInfo(sizes, _DTYPES.get(dtype, dtype))
    return found


def _parse_kernel(cell: str) -> str:
    if cell.lower() in ("", "total"):
        raise ValueError("so the row is no launch; it may be a sum")
    return cell


def _is_summary(file: Path) -> bool:
    name = file.name.lower()
    looks_like_one = (
        name.startswith(("op_summary", "kernel_details"))
        or headers.has_columns(file, "op name", "task duration(us)")
        or headers.has_columns(file, "accelerator core", "duration(us)")
    )
    # `OpBasicInfo.csv` has a name and a duration too.
    return looks_like_one and not ("opbasicinfo" in name or headers.has_columns(file, "rated freq"))


def _read_sample(row: TableRow, name: str, time: float, kind: str) -> Sample:
    counters: dict[CoreKind, Counters] = {}
    if cube := cells.number(row, "aicore_time(us)", "aic_time(us)"):
        if busy := cells.busy(row, "aic_", cube):
            counters["cube"] = Counters(cube, busy)
        elif busy := cells.busy(row, "", cube):  # Older chips have one core for both.
            counters["cube" if busy.get("CUBE") else "vector"] = Counters(cube, busy)
    vector = cells.number(row, "aiv_time(us)")
    busy = cells.busy(row, "aiv_", vector) if vector else {}
    if vector and busy:
        counters["vector"] = Counters(vector, busy)
    on_cube = "cube" in counters if counters else kind in ("AI_CORE", "MIX_AIC")
    return Sample(
        name,
        time,
        "cube" if on_cube and kind != "MIX_AIV" else "vector",
        cells.count(row, "block dim", "block num") or None,
        counters,
        shapes=cells.text(row, "input shapes"),
        dtypes=cells.text(row, "input data types"),
        is_native=bool(_NATIVE.fullmatch(name)),
    )


def _designs_that_fit(
    row: TableRow, sample: Sample, candidates: set[tuple[int, int]]
) -> Iterator[tuple[int, int]]:
    """Yields the Cube cores and the clock of each chip that explains a row's figures.

    The table names no chip. But msprof computes a core's time as the mean cycles of a block,
    times the waves that the chip's cores need for all blocks, divided by the chip's clock.
    """
    on_cube, programs = sample.lead == "cube", sample.programs or 1
    cycles = cells.number(row, "aic_total_cycles" if on_cube else "aiv_total_cycles") or 0
    for cores, mhz in candidates:
        waves = math.ceil(programs / (cores if on_cube else 2 * cores))
        time = cycles / programs * waves / mhz
        if math.isclose(time, sample.counters[sample.lead].microseconds, rel_tol=0.003):
            yield cores, mhz
