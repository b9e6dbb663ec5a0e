"""Joins the reports of shards. Each saw only a part, so the whole is judged again."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from pytest_triton_sim.diagnosis.cases import weight, why_unusable, worst_case
from pytest_triton_sim.diagnosis.configs import flatten, nest
from pytest_triton_sim.diagnosis.operators import fullest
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
    Operator,
    Report,
)

T = TypeVar("T", bound=Hashable)


class _ShardCase(NamedTuple):
    """A case, with its kernel's row in the shard that ran it."""

    row: KernelResult
    case: Case


def merge(
    shards: Sequence[Report],
    fail_under: float | None = None,
    require_all: bool = False,
    fail_on: Sequence[str] = (),
    allow: Sequence[str] = (),
) -> Report:
    """Make one report from shards that share a back end and a chip.

    `fail_under` defaults to the strictest of the shards', and `fail_on` and `allow` add to
    theirs. With `require_all`, a kernel that no shard selected is missing.
    """
    baseline = _merge_baselines([shard.baseline for shard in shards if shard.baseline])
    fail_on = _union([*(shard.gate.fail_on for shard in shards), fail_on])
    allow = _union([*(shard.gate.allow for shard in shards), allow])
    rows = {id: _merge_rows(versions) for id, versions in _rows_by_kernel(shards).items()}
    operators = fullest(each for shard in shards for each in shard.operators)
    if baseline is not None or fail_on:
        rows = {id: _judge_again(x, baseline, fail_on, allow, operators) for id, x in rows.items()}
    if baseline is not None and baseline.other_model is None:
        rows |= {row.id: row for row in _fail_cases_of_no_shard(rows, baseline)}
    if require_all:
        rows = {id: _count_deselected_as_missing(row) for id, row in rows.items()}
    if fail_under is None:
        limits = (shard.gate.fail_under for shard in shards)
        fail_under = max((limit for limit in limits if limit is not None), default=None)
    # A kernel that one shard lost sight of has not vanished if another shard followed it.
    followed = {kernel.was for kernel in baseline.kernels} if baseline else set()
    whole = Report(
        SCHEMA,
        shards[0].backend,
        shards[0].soc,
        toolchain=_merge_toolchains(shards),
        gate=Gate(fail_under=fail_under, fail_on=fail_on, allow=allow),
        kernels=tuple(rows.values()),
        drivers=_merge_drivers([shard.drivers for shard in shards]),
        generated=_union(shard.generated for shard in shards),
        problems=_union(shard.problems for shard in shards),
        interrupted=any(shard.interrupted for shard in shards),
        baseline=baseline,
        vanished=tuple(id for id in _union(s.vanished for s in shards) if id not in followed),
        budgets_off=_find_budgets_still_off(shards),
        operators=operators,
    )
    return conclude(whole)


def _rows_by_kernel(shards: Sequence[Report]) -> dict[str, list[KernelResult]]:
    versions: dict[str, list[KernelResult]] = defaultdict(list)
    for shard in shards:
        # If a report says what it was held to, its failures can be worked out again.
        can_judge_again = shard.baseline is not None or shard.gate.fail_on
        for row in shard.kernels:
            versions[row.id].append(replace(row, failures=()) if can_judge_again else row)
    return versions


def _merge_baselines(parts: list[Baseline]) -> Baseline | None:
    """Join what the shards were held to."""
    if not parts:
        return None
    versions: dict[str, list[BaselineKernel]] = defaultdict(list)
    for part in parts:
        for kernel in part.kernels:
            versions[kernel.id].append(kernel)
    followed = {each.was for part in parts for each in part.kernels}
    gone = {each.id: each for part in parts for each in part.gone if each.id not in followed}
    return Baseline(
        parts[0].path,
        max_regression=min(part.max_regression for part in parts),
        kernels=tuple(map(_merge_baseline_kernels, versions.values())),
        other_model=parts[0].other_model if all(part.other_model for part in parts) else None,
        gone=tuple(gone.values()),
        operators=fullest(each for part in parts for each in part.operators),
    )


def _merge_baseline_kernels(versions: list[BaselineKernel]) -> BaselineKernel:
    """A case stays `elsewhere` only if every shard left it to another."""
    cases = {(case.id, case.config): case for each in versions for case in flatten(each.cases)}
    taken = {case.id for each in versions for case in each.cases if case.id not in each.elsewhere}
    elsewhere = tuple(id for id in _union(each.elsewhere for each in versions) if id not in taken)
    best = min(versions, key=lambda each: (not each.cases, each.status in NOT_JUDGED))
    unchanged = _union(each.unchanged for each in versions)
    return replace(best, cases=nest(cases.values()), elsewhere=elsewhere, unchanged=unchanged)


def _judge_again(
    row: KernelResult,
    baseline: Baseline | None,
    fail_on: Sequence[str],
    allow: Sequence[str],
    operators: Sequence[Operator],
) -> KernelResult:
    runs = {case.run_id for case in row.cases}
    judged = judge(row, baseline, fail_on, allow, [x for x in operators if x.driver in runs])
    return replace(judged, failures=_union([row.failures, judged.failures]))


def _fail_cases_of_no_shard(
    rows: dict[str, KernelResult], baseline: Baseline
) -> Iterator[KernelResult]:
    """Yield the rows that fail because every shard left one of their drivers to another."""
    for kernel in baseline.kernels:
        lost = [old.id for old in required_cases(kernel) if old.id in kernel.elsewhere]
        row = rows.get(kernel.id) or _make_missing_row(kernel.id)
        if lost and row.status not in NOT_JUDGED:
            failures = (f"has a baseline but was not measured (no shard ran {id})" for id in lost)
            yield replace(row, failures=(*row.failures, *failures))


def _make_missing_row(id: str) -> KernelResult:
    file, _, name = id.rpartition("::")
    return KernelResult.of(Kernel(id, name, file, 0), "missing", "missing: merge: in no shard")


def _find_budgets_still_off(shards: Sequence[Report]) -> tuple[str, ...]:
    """A budget is off only if no shard ran its test: `--deselect` may split the tests."""
    ran = _union(shard.drivers.ran for shard in shards)

    def has_run(test: str) -> bool:
        return any(id == test or id.startswith(f"{test}[") for id in ran)

    return tuple(test for test in _union(s.budgets_off for s in shards) if not has_run(test))


def _merge_rows(versions: list[KernelResult]) -> KernelResult:
    """Make one row of a kernel's rows. Shards that split the drivers each have some cases."""
    by_id: dict[str, list[_ShardCase]] = defaultdict(list)
    for row in versions:
        for case in filter(_is_informative, row.cases):
            by_id[case.id].append(_ShardCase(row, case))
    all_failures = _union(each.failures for each in versions)
    is_measured = any(case.status in MEASURED for row in versions for case in row.cases)
    worst_row = min(versions, key=lambda row: WORST_FIRST.index(row.status))
    if not by_id or (not is_measured and worst_row.status == "missing"):
        return replace(worst_row, failures=all_failures)

    cases: list[Case] = []
    owners: list[KernelResult] = []
    for rivals in by_id.values():
        winner = max(rivals, key=_rank).row
        cases += (each.case for each in rivals if each.row is winner)
        if winner not in owners:
            owners.append(winner)
    # A shard that did not reach the kernel has failures that another's measurement settles.
    if len(owners) == 1 and len(cases) == len(owners[0].cases):
        return owners[0] if is_measured else replace(owners[0], failures=all_failures)
    worst = worst_case(cases)
    return replace(
        owners[0],
        status=worst.status,
        reason=worst.reason,
        cases=tuple(cases),
        failures=_union(row.failures for row in owners) if is_measured else all_failures,
        sources=_union(row.sources for row in owners),
        unchecked=max(row.unchecked for row in owners),
    )


def _is_informative(case: Case) -> bool:
    """Whether a case says more than that one shard's drivers did not reach the kernel."""
    is_marked = bool(case.shape) or case.max_cycles is not None
    return case.status in MEASURED or is_marked or bool(case.grid) or case.driver is not None


def _rank(found: _ShardCase) -> tuple[int, ...]:
    """Rank the shards' runs of one case. A measurement wins, and then the nearest to failing."""
    row, case = found
    return case.status in MEASURED, why_unusable(case) is None, bool(row.failures), weight(case)


def _count_deselected_as_missing(row: KernelResult) -> KernelResult:
    if row.status != "deselected":
        return row
    return replace(row, status="missing", reason="missing: merge: no shard selected it")


def _merge_toolchains(shards: Sequence[Report]) -> dict[str, str]:
    versions = defaultdict(list)
    for tool, version in _union(shard.toolchain.items() for shard in shards):
        versions[tool].append(version)
    return {tool: " and ".join(each) for tool, each in versions.items()}


def _merge_drivers(shards: list[Drivers]) -> Drivers:
    device = any(each.device for each in shards)
    # A failure on the stand-in is not judged, and must not pass for one on the NPU.
    failed = _union(each.failed for each in shards if each.device == device)
    kept_files = tuple(sorted(_union(each.kept_files for each in shards)))
    return Drivers(device, _union(each.ran for each in shards), failed, kept_files)


def _union(groups: Iterable[Iterable[T]]) -> tuple[T, ...]:
    """The items of all the groups in order, each once."""
    return tuple(dict.fromkeys(itertools.chain.from_iterable(groups)))
