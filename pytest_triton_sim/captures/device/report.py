"""Makes a Report from a device's tables: a row for each kernel, heaviest first."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pytest_triton_sim import chips
from pytest_triton_sim.captures import layout, log
from pytest_triton_sim.captures.device import opprof, summary
from pytest_triton_sim.captures.device.samples import Sample, profile_of
from pytest_triton_sim.captures.errors import CaptureError
from pytest_triton_sim.diagnosis.cases import microseconds_in_all, weight
from pytest_triton_sim.diagnosis.diagnose import SourceLine, diagnose
from pytest_triton_sim.gate.verdict import conclude
from pytest_triton_sim.model import SCHEMA, Case, KernelResult, Part, Report, Total

#: Spells a path for the report.
Show = Callable[[Path], str]


class Tables(NamedTuple):
    #: One table for each launch that `msprof op` captured.
    launches: list[Path]
    #: The tables that list all launches of an application.
    summaries: list[Path]


def find_tables(capture: Path) -> Tables:
    return Tables(opprof.find(capture), summary.find(capture))


def report_on(
    capture: Path, tables: Tables, soc: str | None, log_path: Path | None, show: Show
) -> Report:
    """Diagnoses the tables. Launches share a case if their table, grid and inputs are the same."""
    groups: dict[tuple[str, str, object], list[Sample]] = {}
    others: Counter[str] = Counter()
    chip = chips.find(soc or "")
    launches = _read_launches(capture, tables.launches, chip, log_path)
    for origin, sample in (*launches, *_read_summaries(tables.summaries, chip, others)):
        name = sample.kernel.removesuffix("_mix_aic").removesuffix("_mix_aiv")
        likeness = sample.programs, sample.lead, sample.shapes, sample.dtypes
        groups.setdefault((name, show(origin), likeness), []).append(sample)
    left_out = ", ".join(f"{kind} ({time:,} us)" for kind, time in others.most_common())
    if not groups:
        raise CaptureError(f"{capture} has no launch on the AI cores, only {left_out}.")
    cases: dict[str, list[Case]] = {}
    for (name, id, _), samples in groups.items():
        cases.setdefault(name, []).append(_diagnose_samples(id, samples, soc, show))
    operator = show(capture)
    rows = [_make_row(operator, name, own) for name, own in cases.items()]
    rows.sort(key=lambda row: -microseconds_in_all(*row.cases))
    notes = []
    if others:
        notes.append(f"tasks that are no kernels on the AI cores are left out: {left_out}")
    report = conclude(Report(SCHEMA, "board", soc, kernels=tuple(rows), notes=tuple(notes)))
    conclusions = []
    for each in report.conclusions:
        # A model has many kernels, so only the shape of the one to work on is given.
        shapes = {id: shape for id, shape in each.shapes.items() if id == each.kernel}
        conclusions.append(replace(each, shapes=shapes))
    return replace(report, conclusions=tuple(conclusions), totals=_totals(operator, rows))


def _read_launches(
    capture: Path, tables: list[Path], chip: chips.Chip | None, log_path: Path | None
) -> Iterator[tuple[Path, Sample]]:
    """Yields each launch of `msprof op`, with its run's folder."""
    runs: dict[Path | None, list[Path]] = {}
    for table in tables:
        runs.setdefault(layout.run_of(table.parent), []).append(table)
    for run, own in runs.items():
        found = log_path or layout.find_log(run, capture, only_run=len(runs) == 1)
        logged = log.read(found) if found else log.Log()
        yield from ((run or table.parent, opprof.read(table, chip, logged)) for table in own)


def _read_summaries(
    tables: list[Path], chip: chips.Chip | None, others: Counter[str]
) -> Iterator[tuple[Path, Sample]]:
    """Yields each launch with its table, and adds other tasks to `others`."""
    for table in tables:
        found = summary.read(table, chip)
        others.update(found.others)
        yield from ((table, sample) for sample in found.samples)


def _diagnose_samples(id: str, samples: list[Sample], soc: str | None, show: Show) -> Case:
    first, profile = samples[0], profile_of(samples, soc)
    grid = (first.programs, 1, 1) if first.programs else ()
    case = Case(id, "profiled", tensors=summary.tensors(first), grid=grid, launches=len(samples))
    capture = profile.capture and show(Path(profile.capture))
    return diagnose(case, replace(profile, capture=capture), lambda file, line: SourceLine(file))


def _make_row(operator: str, name: str, cases: list[Case]) -> KernelResult:
    counts: Counter[str] = Counter()
    numbered = []
    for case in sorted(cases, key=lambda case: -microseconds_in_all(case)):
        counts[case.id] += 1
        if counts[case.id] > 1:
            case = replace(case, id=f"{case.id}#{counts[case.id]}", numbered_from=case.id)
        numbered.append(case)
    return KernelResult(f"{operator}::{name}", name, operator, 0, "profiled", "", tuple(numbered))


def _totals(operator: str, rows: list[KernelResult]) -> tuple[Total, ...]:
    """Each kernel's part of the whole. Unlike a driver's cases, a table's add up."""
    if any(case.cycles is None for row in rows for case in row.cases):
        return ()
    spent = [sum(map(weight, row.cases)) for row in rows]
    whole = sum(spent)
    parts = (
        Part(row.id, sum(case.launches for case in row.cases), cycles, cycles / (whole or 1))
        for row, cycles in zip(rows, spent, strict=True)
    )
    return (Total(operator, whole, "board", tuple(parts)),)
