"""The doctor's trial runs: pytest on a tiny project, in each way that a real run may take."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pytest_triton_sim import chips
from pytest_triton_sim.backends import Backends
from pytest_triton_sim.backends.simulator.result import parser_threads
from pytest_triton_sim.diagnosis import wording
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.model import MEASURED, KernelResult
from pytest_triton_sim.reports import store
from pytest_triton_sim.system import process

PROJECT = "project"
_SOURCE = """\
import torch
import torch_npu
import triton
import triton.language as tl


@triton.jit
def doctor_driven(source, target):
    offsets = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(target + offsets, tl.load(source + offsets) * 2)


@triton.jit
def doctor_oversized(source, target):
    offsets = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(target + offsets, tl.load(source + offsets) * 2)


@triton.jit
def doctor_mixed(source, target):
    tile = tl.program_id(0) * 1024 + tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
    values = tl.load(source + tile)
    tl.store(target + tile, tl.exp(tl.dot(values, values)))


def test_driven():
    source = torch.zeros({few} * 256, device="npu")
    doctor_driven[({few},)](source, torch.empty_like(source))


def test_oversized():
    source = torch.zeros({many} * 256).npu()
    doctor_oversized[({many},)](source, torch.empty_like(source))


def test_mixed():
    source = torch.zeros({mixed} * 1024, dtype=torch.float16).npu()
    doctor_mixed[({mixed},)](source, torch.zeros({mixed} * 1024).npu())
"""
_TITLES = {"mixed": "Cube + Vector", "oversized": "oversized grid", "driven": "driver mode"}


class Outcome(NamedTuple):
    mark: str
    part: str
    detail: str


def run(backends: Backends, folder: Path, timeout: float) -> Iterator[Outcome]:
    """Tries what the tiny kernel has not. An oversized grid only warns, as runs avoid them."""
    name, soc = backends.main.name, backends.main.soc
    (project := folder / PROJECT).mkdir()
    (project / "pytest.ini").write_text("[pytest]\n", encoding="utf-8")
    # msprof's parser hangs at one count of cores, and a mixed program has two or three.
    few, mixed = 2 if parser_threads() == 1 else 1, 2 if parser_threads() in (2, 3) else 1
    many = chips.nearest_chip(soc).vector_cores + 16
    text = _SOURCE.format(few=few, mixed=mixed, many=many)
    (project / "test_doctor.py").write_text(text, encoding="utf-8")
    runs = [(name, "replay", ("mixed", "oversized") if name == "msprof" else ("mixed",))]
    runs += [(name, "driver", ("driven",))] * (name != "offline")
    if name == "msprof" and backends.device_soc == soc:
        runs.append(("board", "replay", ("mixed",)))
    for backend, mode, kernels in runs:
        options = {"backend": backend, "mode": mode, "soc": soc, "timeout": f"{timeout:g}"}
        rows = _pytest(project, options, kernels, timeout)
        for kernel in kernels:
            works, detail = (
                (False, rows) if isinstance(rows, str) else _judge(rows[f"doctor_{kernel}"])
            )
            is_optional = kernel == "oversized" or backend != name
            mark = "ok" if works else "warn" if is_optional else "FAIL"
            yield Outcome(mark, _TITLES[kernel] if backend == name else "board fallback", detail)


def _pytest(
    project: Path, options: dict[str, str], kernels: tuple[str, ...], timeout: float
) -> dict[str, KernelResult] | str:
    """The rows of a run by their names, or why there are none."""
    stem = f"{options['backend']}-{options['mode']}"
    report, log = project / f"{stem}.json", project / f"{stem}.log"
    command = [
        *(sys.executable, "-m", "pytest", "--triton-sim", "-p", "no:cacheprovider"),
        *(f"--triton-sim-{name}={value}" for name, value in options.items()),
        f"--triton-sim-report=json:{report}",
        *(f"test_doctor.py::doctor_{kernel}" for kernel in kernels),
    ]
    environment = process.inherited_environment() | {"PYTEST_ADDOPTS": ""}
    # The run keeps its own time, for each stage of each attempt.
    ended = process.run(command, timeout=20 * timeout, cwd=project, env=environment, log=log)
    try:
        return {row.name: row for row in store.load(report).kernels}
    except UserError:
        return f"pytest {ended.describe()}: {ended.last_line}"


def _fault(row: KernelResult) -> str | None:
    if row.status not in MEASURED:
        return row.reason
    case = row.cases[0]
    if row.name == "doctor_mixed" and not (case.cube and case.vector):
        return f"its profile has no {'Vector' if case.cube else 'Cube'} core"
    return next((note for note in case.notes if "driver mode" in note), None)


def _judge(row: KernelResult) -> tuple[bool, str]:
    """Whether a trial worked, and its fault or its time."""
    if fault := _fault(row):
        return False, fault
    return True, f"{row.status} at {wording.duration(row.cases[0])}"
