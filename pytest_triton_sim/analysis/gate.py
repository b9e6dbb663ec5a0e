"""The verdicts: on one kernel against its budget and baseline, and on the whole run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import replace

from pytest_triton_sim.analysis import wording
from pytest_triton_sim.analysis.cases import by_launch, speakers, why_unusable
from pytest_triton_sim.analysis.comparison import change, counterparts, shape_difference
from pytest_triton_sim.analysis.conclusions import conclusions
from pytest_triton_sim.model import OUTSIDE_TOTAL, Case, Change, Gate, KernelResult, Report


def conclude(report: Report) -> Report:
    statuses = Counter(row.status for row in report.kernels)
    gate = Gate(
        profiled=statuses["profiled"],
        estimated=statuses["estimated"],
        total=sum(rows for status, rows in statuses.items() if status not in OUTSIDE_TOTAL),
        fail_under=report.gate.fail_under,
    )
    reasons = (*_faults(report), *_shortfall(gate))
    return replace(
        report,
        gate=replace(gate, passed=not reasons, reasons=reasons),
        conclusions=conclusions(report.kernels, report.interrupted),
    )


def coverage(gate: Gate) -> str:
    """Rounded down, so that a near miss never prints as the figure that it missed."""
    permille = 1000 * (gate.profiled + gate.estimated) // gate.total if gate.total else 0
    return f"{permille / 10:g}%"


def _faults(report: Report) -> Iterator[str]:
    if report.interrupted:
        yield "the run was interrupted"
    if missing := [row.id for row in report.kernels if row.status == "missing"]:
        yield f"{wording.count(len(missing), 'kernel')} missing: {wording.some(missing)}"
    yield from report.problems
    if report.drivers.device and (failed := [driver.id for driver in report.drivers.failed]):
        yield f"{wording.count(len(failed), 'driver')} failed on the NPU: {wording.some(failed)}"
    for row in report.kernels:
        yield from (f"{row.id}: {failure}" for failure in row.failures)


def _shortfall(gate: Gate) -> Iterator[str]:
    measured = gate.profiled + gate.estimated
    if gate.fail_under is None:
        if not measured:
            yield "nothing was measured" + ("" if gate.total else ": no kernel was selected")
    elif (100 * measured / gate.total if gate.total else 0) < gate.fail_under:
        yield (
            f"coverage is {coverage(gate)} ({measured} of {gate.total}), "
            f"under the required {gate.fail_under:g}%"
        )


def judge(
    row: KernelResult, baseline: Report | None, max_regression: float, stopped: Container[str] = ()
) -> KernelResult:
    """Of a launch's autotune configs only the best is judged, against the baseline's best.

    `stopped` has the drivers and files that broke or were skipped.
    """
    if row.status in ("excluded", "deselected"):
        return replace(row, failures=())
    earlier = baseline.rows[row.id].cases if baseline and row.id in baseline.rows else ()
    if not row.cases:
        was_measured = any(why_unusable(old) is None for old in earlier)
        lost = f"has a baseline but was not measured ({row.status})"
        return replace(row, failures=(lost,) if was_measured else ())
    changes = _changes(row.cases, earlier) if baseline else {}
    cases = tuple(replace(case, baseline=changes.get(id(case))) for case in row.cases)
    judged = speakers(cases)
    failures = tuple(
        f"{failure} in {case.id}" if len(judged) > 1 else failure
        for case in judged
        for failure in _failures(case, max_regression)
    )
    return replace(row, cases=cases, failures=failures or tuple(_lost(judged, earlier, stopped)))


def _lost(cases: list[Case], earlier: tuple[Case, ...], stopped: Container[str]) -> Iterator[str]:
    """Another driver's launch at another shape must not cover for the one that has stopped."""
    before = speakers(earlier)
    for old, new in zip(before, counterparts(before, cases), strict=True):
        is_gone = new is None or (new.id != old.id and shape_difference(old, new))
        has_stopped = old.id in stopped or old.id.partition("::")[0] in stopped
        if is_gone and has_stopped and why_unusable(old) is None:
            yield f"has a baseline but was not measured ({old.id} broke or was skipped)"


def _changes(cases: tuple[Case, ...], earlier: tuple[Case, ...]) -> dict[int, Change]:
    """By the `id()` of each case."""
    changes = {}
    old_configs = {id(configs[0]): configs for configs in by_launch(earlier)}
    pairs = zip(by_launch(cases), counterparts(speakers(cases), speakers(earlier)), strict=True)
    for (best, *others), old_best in pairs:
        changes[id(best)] = change(old_best, best)
        by_config = {old.config: old for old in old_configs.get(id(old_best), ())}
        changes |= {id(case): change(by_config.get(case.config), case) for case in others}
    return changes


def _failures(case: Case, max_regression: float) -> Iterator[str]:
    before = case.baseline or Change(None, None)
    if reason := why_unusable(case):
        if case.max_cycles is not None:
            yield f"has max_cycles={case.max_cycles} but was not measured ({reason})"
        if before.cycles is not None:
            yield f"has a baseline but was not measured ({reason})"
        return
    spent = f"{wording.cycles(case)} cycles"
    if case.max_cycles is not None and (case.cycles or 0) > case.max_cycles:
        yield f"{spent} exceed max_cycles={case.max_cycles}"
    if before.percent is not None and before.percent > max_regression:
        tilde = wording.tilde(case)
        yield (
            f"{spent} are {tilde}{before.percent:.1f}% over the baseline's "
            f"{tilde}{before.cycles:,} ({max_regression:g}% is allowed)"
        )
