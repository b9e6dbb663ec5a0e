"""Keeps the history in the working folder: a JSON file for each kernel and each operator."""

from __future__ import annotations

import contextlib
import datetime
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from pytest_triton_sim.diagnosis.cases import leading_case
from pytest_triton_sim.diagnosis.operators import leading
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.history import tried, versions
from pytest_triton_sim.history.versions import History, Log
from pytest_triton_sim.model import Case, KernelResult, Operator, Report
from pytest_triton_sim.system import codec
from pytest_triton_sim.system.files import folder_name, write_atomically

FOLDER = "history"
#: Beyond this, the logs that have gone longest without a change are dropped.
MAX_BYTES = 64 * 1024**2
_FORMAT = 1


@dataclass(frozen=True)
class _Header:
    """What the files of every release have."""

    #: The version of the format. Its name also proves the file ours.
    triton_sim_history: int


@dataclass(frozen=True)
class _File(_Header):
    log: Log


def add_run(folder: Path, report: Report) -> History:
    """Adds a run to the history in a folder. Runs at the same time take turns.

    Raises `UserError` for a log from a later release.
    """
    rows = [row for row in report.kernels if row.sources and leading_case(row)]
    if not rows:
        return History()
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        time = datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="microseconds")
        makeups = _makeups(report)
        kernels = [_add_row(folder, row, report, makeups, time) for row in rows]
        operators = [_add_operator(folder, each, report) for each in leading(report.operators)]
        if any(is_new for _, is_new in (*kernels, *operators)):
            _prune(folder)
    return History(
        {log.id: log for log, _ in kernels},
        {log.id: log for log, _ in operators},
        tuple(log.id for log, is_new in kernels if is_new and len(log.of_kernel) > 1),
    )


def kernel_logs(folder: Path) -> list[Log]:
    """The log of every kernel. Raises `UserError` for one that cannot be read."""
    logs = []
    for path in sorted(_log_files(folder, "kernel")):
        try:
            logs.append(_read(path))
        except FileNotFoundError:
            continue
        except (OSError, ValueError) as error:
            raise UserError(f"cannot read {path}: {error}; delete it to start anew") from None
    return logs


def _add_row(
    folder: Path, row: KernelResult, report: Report, makeups: dict[object, list[str]], time: str
) -> tuple[Log, bool]:
    case = leading_case(row)
    assert case is not None
    # After a fusion the kernel does another job, and its cycles do not compare.
    context = _context(report, *_inputs_of(case), makeups.get((row.id, case.run_id)))
    return _update(
        folder / f"kernel-{folder_name(row.id)}.json",
        row.id,
        lambda log: versions.with_row(log, tried.as_advised(row, log), context, time),
    )


def _add_operator(folder: Path, operator: Operator, report: Report) -> tuple[Log, bool]:
    setup = operator.origin and operator.origin.setup_digest
    context = _context(report, operator.driver, setup, operator.number)
    return _update(
        folder / f"operator-{folder_name(operator.id)}.json",
        operator.id,
        lambda log: versions.with_operator(log, tried.operator_as_advised(operator, log), context),
    )


def _update(path: Path, id: str, add: Callable[[Log], Log]) -> tuple[Log, bool]:
    """Adds a run to a log. Returns the log, and whether it has a new entry."""
    try:
        old = _read(path)
    except FileNotFoundError:
        old = Log(id)
    except ValueError:
        path.replace(path.with_suffix(".damaged"))
        old = Log(id)
    new = add(old)
    if is_new := _last_number(new) != _last_number(old):
        # The newest entry must have the finding that is shown, which may now be the next one.
        new = add(tried.with_last_try(new))
    if new != old:
        write_atomically(path, codec.dumps(_File(_FORMAT, new)))
    return new, is_new


def _last_number(log: Log) -> list[int]:
    return [each.number for each in log.of_kernel[-1:]] + [
        each.number for each in log.of_operator[-1:]
    ]


def _read(path: Path) -> Log:
    data = json.loads(path.read_bytes())
    if codec.decode(_Header, data).triton_sim_history > _FORMAT:
        raise UserError(f"{path} is from a later release; upgrade pytest-triton-sim")
    return codec.decode(_File, data).log


def _inputs_of(case: Case) -> tuple[str, str | None]:
    return case.run_id, case.driver.setup_digest if case.driver else None


def _makeups(report: Report) -> dict[object, list[str]]:
    """For each kernel and driver, the names of the steps of the operators that launch it."""
    found: dict[object, list[str]] = {}
    for operator in report.operators:
        for kernel in operator.kernels:
            names = found.setdefault((kernel, operator.driver), [])
            names[:] = sorted([*names, *(step.name for step in operator.steps)])
    return found


def _context(report: Report, *parts: object) -> str:
    return codec.digest(report.backend, report.soc, report.toolchain, *parts)[:16]


def _prune(folder: Path) -> None:
    files = [
        (path.stat(), path) for kind in ("kernel", "operator") for path in _log_files(folder, kind)
    ]
    excess = sum(found.st_size for found, _ in files) - MAX_BYTES
    for found, path in sorted(files, key=lambda pair: pair[0].st_mtime_ns):
        if excess <= 0:
            return
        with contextlib.suppress(ValueError, UserError):
            _read(path)  # The folder may hold a file of the user's.
            path.unlink()
            excess -= found.st_size


def _log_files(folder: Path, kind: str) -> Iterator[Path]:
    """The files that are named as `folder_name` names them."""
    return folder.glob(f"{kind}-*-{'[0-9a-f]' * 10}.json")
