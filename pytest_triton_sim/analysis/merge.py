"""The reports of shards as one. Their own verdicts are dropped: each saw only a part."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from pytest_triton_sim.analysis.cases import by_launch, speakers, why_unusable
from pytest_triton_sim.analysis.gate import conclude
from pytest_triton_sim.model import (
    MEASURED,
    SCHEMA,
    WORST_FIRST,
    Case,
    Drivers,
    Gate,
    KernelResult,
    Report,
)

T = TypeVar("T", bound=Hashable)


def merge(
    shards: Sequence[Report], fail_under: float | None = None, require_all: bool = False
) -> Report:
    """`fail_under` defaults to the strictest of the shards'. They share a back end and chip."""
    versions: dict[str, list[KernelResult]] = defaultdict(list)
    for row in itertools.chain.from_iterable(shard.kernels for shard in shards):
        versions[row.id].append(row)
    rows = map(_merged_row, versions.values())
    if fail_under is None:
        limits = (shard.gate.fail_under for shard in shards)
        fail_under = max((limit for limit in limits if limit is not None), default=None)
    whole = Report(
        SCHEMA,
        shards[0].backend,
        shards[0].soc,
        _toolchain(shards),
        Gate(fail_under=fail_under),
        tuple(map(_required, rows) if require_all else rows),
        drivers=_drivers([shard.drivers for shard in shards]),
        generated=_union(shard.generated for shard in shards),
        problems=_union(shard.problems for shard in shards),
        interrupted=any(shard.interrupted for shard in shards),
    )
    return conclude(whole)


def _merged_row(versions: list[KernelResult]) -> KernelResult:
    """Shards that split the drivers each hold some of a kernel's cases, and all of them count."""
    if not any(case.status in MEASURED for row in versions for case in row.cases):
        row = min(versions, key=lambda row: WORST_FIRST.index(row.status))
        return replace(row, failures=_union(each.failures for each in versions))
    tries: dict[str, list[tuple[KernelResult, list[Case]]]] = defaultdict(list)
    for row in versions:
        for configs in by_launch(row.cases):
            if _is_a_launch_or_marker(configs[0]):
                tries[configs[0].id].append((row, configs))
    kept = [pair for pairs in tries.values() for pair in _best_try(pairs)]
    owners = list({id(row): row for row, _ in kept}.values())
    cases = tuple(case for _, configs in kept for case in configs)
    if len(owners) == 1 and len(cases) == len(owners[0].cases):
        return owners[0]
    worst = min(speakers(cases), key=lambda case: WORST_FIRST.index(case.status))
    return replace(
        owners[0],
        status=worst.status,
        reason=worst.reason,
        cases=cases,
        failures=_union(row.failures for row in owners),
        sources=_union(row.sources for row in owners),
    )


def _is_a_launch_or_marker(case: Case) -> bool:
    """The rest only say that one shard's drivers did not reach the kernel."""
    marked = bool(case.shape) or case.max_cycles is not None
    return case.status in MEASURED or marked or bool(case.grid)


def _best_try(
    pairs: list[tuple[KernelResult, list[Case]]],
) -> list[tuple[KernelResult, list[Case]]]:
    """When shards ran the same case, a measurement wins; of two, the one that fails its item."""

    def merit(pair: tuple[KernelResult, list[Case]]) -> tuple[bool, ...]:
        row, (case, *_) = pair
        return case.status in MEASURED, why_unusable(case) is None, bool(row.failures)

    winner, _ = max(pairs, key=merit)
    return [pair for pair in pairs if pair[0] is winner]


def _required(row: KernelResult) -> KernelResult:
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
    return Drivers(device, _union(each.ran for each in shards), failed)


def _union(groups: Iterable[Iterable[T]]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(itertools.chain.from_iterable(groups)))
