"""Joins the reports of shards. Each saw only a part, so the whole is judged again."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from pytest_triton_sim.diagnosis.cases import weight, why_unusable
from pytest_triton_sim.diagnosis.configs import flatten, nest
from pytest_triton_sim.gate.obligations import NOT_JUDGED, judge, required_cases
from pytest_triton_sim.gate.verdict import conclude
from pytest_triton_sim.model import (
    MEASURED,
    SCHEMA,
    WORST_FIRST,
    Baseline,
    BaselineKernel,
    Case,
    Drivers,
    Gate,
    Kernel,
    KernelResult,
    Report,
)

T = TypeVar("T", bound=Hashable)


def merge(
    shards: Sequence[Report],
    fail_under: float | None = None,
    require_all: bool = False,
    fail_on: Sequence[str] = (),
) -> Report:
    """One report from the shards, which share a back end and chip.

    `fail_under` defaults to the strictest of the shards', and `fail_on` adds to theirs.
    """
    baseline = _baseline([shard.baseline for shard in shards if shard.baseline])
    fail_on = _union([*(shard.gate.fail_on for shard in shards), fail_on])
    versions: dict[str, list[KernelResult]] = defaultdict(list)
    for shard in shards:
        # Where a report says what it was held to, its failures follow from its cases again.
        is_derived = shard.baseline is not None or shard.gate.fail_on
        for row in shard.kernels:
            versions[row.id].append(replace(row, failures=()) if is_derived else row)
    rows = {id: _merged_row(each) for id, each in versions.items()}
    if baseline is not None or fail_on:
        rows = {id: _judged(row, baseline, fail_on) for id, row in rows.items()}
    if baseline is not None and baseline.other_model is None:
        rows |= {row.id: row for row in _left_to_no_shard(rows, baseline)}
    followed = {kernel.was for kernel in baseline.kernels} if baseline else set()
    if fail_under is None:
        limits = (shard.gate.fail_under for shard in shards)
        fail_under = max((limit for limit in limits if limit is not None), default=None)
    whole = Report(
        SCHEMA,
        shards[0].backend,
        shards[0].soc,
        _toolchain(shards),
        Gate(fail_under=fail_under, fail_on=fail_on),
        tuple(map(_missing_if_deselected, rows.values()) if require_all else rows.values()),
        drivers=_drivers([shard.drivers for shard in shards]),
        generated=_union(shard.generated for shard in shards),
        problems=_union(shard.problems for shard in shards),
        interrupted=any(shard.interrupted for shard in shards),
        baseline=baseline,
        vanished=tuple(id for id in _union(s.vanished for s in shards) if id not in followed),
        budgets_off=_budgets_still_off(shards),
    )
    return conclude(whole)


def _baseline(parts: list[Baseline]) -> Baseline | None:
    """The obligations of all shards. A case stays `elsewhere` only if it is so in every shard."""
    if not parts:
        return None
    versions: dict[str, list[BaselineKernel]] = defaultdict(list)
    for kernel in (kernel for part in parts for kernel in part.kernels):
        versions[kernel.id].append(kernel)
    kernels = []
    for same in versions.values():
        cases = {(case.id, case.config): case for each in same for case in flatten(each.cases)}
        taken = {case.id for each in same for case in each.cases if case.id not in each.elsewhere}
        elsewhere = tuple(id for id in _union(each.elsewhere for each in same) if id not in taken)
        told = min(same, key=lambda each: (not each.cases, each.status in NOT_JUDGED))
        kernels.append(replace(told, cases=nest(cases.values()), elsewhere=elsewhere))
    return Baseline(
        parts[0].path,
        min(part.max_regression for part in parts),
        tuple(kernels),
        parts[0].other_model if all(part.other_model for part in parts) else None,
    )


def _judged(row: KernelResult, baseline: Baseline | None, fail_on: Sequence[str]) -> KernelResult:
    judged = judge(row, baseline, fail_on)
    return replace(judged, failures=_union([row.failures, judged.failures]))


def _left_to_no_shard(rows: dict[str, KernelResult], baseline: Baseline) -> Iterator[KernelResult]:
    """The rows that fail because every shard left one of their baseline's drivers to another."""
    for kernel in baseline.kernels:
        file, _, name = kernel.id.rpartition("::")
        absent = Kernel(kernel.id, name, file, 0)
        row = rows.get(kernel.id) or KernelResult.of(
            absent, "missing", "missing: merge: in no shard"
        )
        lost = [old.id for old in required_cases(kernel) if old.id in kernel.elsewhere]
        if lost and row.status not in NOT_JUDGED:
            failures = (f"has a baseline but was not measured (no shard ran {id})" for id in lost)
            yield replace(row, failures=(*row.failures, *failures))


def _budgets_still_off(shards: Sequence[Report]) -> tuple[str, ...]:
    """The budgets that no shard ran, since `--deselect` may split the tests between them."""
    ran = _union(shard.drivers.ran for shard in shards)
    off = _union(shard.budgets_off for shard in shards)
    return tuple(test for test in off if not any(f"{id}[".startswith(f"{test}[") for id in ran))


def _merged_row(versions: list[KernelResult]) -> KernelResult:
    """One row from the shards' rows. Shards that split the drivers each hold some of its cases."""
    tries: dict[str, list[tuple[KernelResult, Case]]] = defaultdict(list)
    for row in versions:
        for case in filter(_is_a_launch_or_obligation, row.cases):
            tries[case.id].append((row, case))
    failures = _union(each.failures for each in versions)
    is_measured = any(case.status in MEASURED for row in versions for case in row.cases)
    worst_row = min(versions, key=lambda row: WORST_FIRST.index(row.status))
    if not tries or (not is_measured and worst_row.status == "missing"):
        return replace(worst_row, failures=failures)
    kept = [pair for pairs in tries.values() for pair in _best_try(pairs)]
    rows = [row for row, _ in kept]
    owners = [row for at, row in enumerate(rows) if row not in rows[:at]]
    cases = tuple(case for _, case in kept)
    if len(owners) == 1 and len(cases) == len(owners[0].cases):
        return owners[0] if is_measured else replace(owners[0], failures=failures)
    worst = min(cases, key=lambda case: WORST_FIRST.index(case.status))
    return replace(
        owners[0],
        status=worst.status,
        reason=worst.reason,
        cases=cases,
        failures=_union(row.failures for row in owners) if is_measured else failures,
        sources=_union(row.sources for row in owners),
        unchecked=max(row.unchecked for row in owners),
    )


def _is_a_launch_or_obligation(case: Case) -> bool:
    """Whether a case says more than that one shard's drivers did not reach the kernel."""
    marked = bool(case.shape) or case.max_cycles is not None
    return case.status in MEASURED or marked or bool(case.grid) or case.driver is not None


def _best_try(pairs: list[tuple[KernelResult, Case]]) -> list[tuple[KernelResult, Case]]:
    """The result to keep when shards ran one case: a measurement, the one nearer to failing."""

    def merit(pair: tuple[KernelResult, Case]) -> tuple[int, ...]:
        row, case = pair
        return case.status in MEASURED, why_unusable(case) is None, bool(row.failures), weight(case)

    winner, _ = max(pairs, key=merit)
    return [pair for pair in pairs if pair[0] is winner]


def _missing_if_deselected(row: KernelResult) -> KernelResult:
    if row.status != "deselected":
        return row
    return replace(row, status="missing", reason="missing: merge: no shard selected it")


def _toolchain(shards: Sequence[Report]) -> dict[str, str]:
    versions = defaultdict(list)
    for tool, version in _union(shard.toolchain.items() for shard in shards):
        versions[tool].append(version)
    return {tool: " and ".join(each) for tool, each in versions.items()}


def _drivers(shards: list[Drivers]) -> Drivers:
    device = any(each.device for each in shards)
    # A failure on the stand-in is not judged, and must not pass for one on the NPU.
    failed = _union(each.failed for each in shards if each.device == device)
    kept_files = tuple(sorted(_union(each.kept_files for each in shards)))
    return Drivers(device, _union(each.ran for each in shards), failed, kept_files)


def _union(groups: Iterable[Iterable[T]]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(itertools.chain.from_iterable(groups)))
