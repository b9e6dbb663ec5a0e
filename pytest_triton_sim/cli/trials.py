"""The doctor's trial runs: pytest on a tiny project, in each way that a real run may take."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pytest_triton_sim import chips
from pytest_triton_sim.backends import Backends
from pytest_triton_sim.backends.msprof import replay
from pytest_triton_sim.backends.msprof.backend import MsprofBackend
from pytest_triton_sim.backends.protocol import Mode
from pytest_triton_sim.backends.simulator.deadlock import parser_threads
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
    """One line of the doctor's output."""

    #: `ok`, `warn` or `FAIL`.
    mark: str
    #: What was tried.
    part: str
    #: Its time, or its fault.
    detail: str


class _Trial(NamedTuple):
    """One pytest run."""

    backend: str
    mode: Mode
    #: The keys of `_TITLES`, for the kernels to profile.
    kernels: tuple[str, ...]
    #: Whether msprof is to replay the kernels, so that falling back to the driver is a fault.
    must_replay: bool = False
    #: Whether it tries the fallback, which a run does not need.
    is_fallback: bool = False


def run(backends: Backends, folder: Path, timeout: float) -> Iterator[Outcome]:
    """Tries what the tiny kernel has not. An oversized grid only warns, as runs avoid them."""
    project, soc = folder / PROJECT, backends.main.soc
    _write_project(project, soc)
    for trial in _plan(backends):
        options = {
            "backend": trial.backend,
            "mode": trial.mode,
            "soc": soc,
            "timeout": f"{timeout:g}",
        }
        rows = _run_pytest(project, options, trial.kernels, timeout)
        for kernel in trial.kernels:
            part = "board fallback" if trial.is_fallback else _TITLES[kernel]
            failed = "warn" if trial.is_fallback or kernel == "oversized" else "FAIL"
            if isinstance(rows, str):
                yield Outcome(failed, part, rows)
                continue
            row = rows[f"doctor_{kernel}"]
            if fault := _find_fault(row, trial, project):
                yield Outcome(failed, part, fault)
            else:
                yield Outcome("ok", part, f"{row.status} at {wording.duration(row.cases[0])}")


def _plan(backends: Backends) -> list[_Trial]:
    main = backends.main
    if not isinstance(main, MsprofBackend):
        return [_Trial(main.name, "replay", ("mixed",))]
    kernels = ("mixed", "oversized") if main.evidence == "simulator" else ("mixed",)
    trials = [
        _Trial(main.name, "replay", kernels, must_replay=True),
        _Trial(main.name, "driver", ("driven",)),
    ]
    if main.evidence == "simulator" and backends.device_soc == main.soc:
        trials.append(_Trial("board", "replay", ("mixed",), must_replay=True, is_fallback=True))
    return trials


def _write_project(project: Path, soc: str) -> None:
    project.mkdir()
    (project / "pytest.ini").write_text("[pytest]\n", encoding="utf-8")
    # msprof's parser hangs at one count of cores, and a mixed program has two or three.
    few = 2 if parser_threads() == 1 else 1
    mixed = 2 if parser_threads() in (2, 3) else 1
    many = chips.nearest_chip(soc).vector_cores + 16
    text = _SOURCE.format(few=few, mixed=mixed, many=many)
    (project / "test_doctor.py").write_text(text, encoding="utf-8")


def _run_pytest(
    project: Path, options: dict[str, str], kernels: tuple[str, ...], timeout: float
) -> dict[str, KernelResult] | str:
    """Runs pytest, and returns its rows by their names, or why there are none."""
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


def _find_fault(row: KernelResult, trial: _Trial, project: Path) -> str | None:
    if row.status not in MEASURED:
        return row.reason
    case = row.cases[0]
    if row.name == "doctor_mixed" and not (case.cube and case.vector):
        return f"its profile has no {'Vector' if case.cube else 'Cube'} core"
    # The log lies in the folder of the application that gave the profile.
    if trial.must_replay and case.log and not replay.has_returned((project / case.log).parent):
        return "; ".join(case.notes)
    return None
