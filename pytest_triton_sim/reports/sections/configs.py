"""The sections on other settings: a kernel's autotune configs, and what our tuner found."""

from __future__ import annotations

import math
from collections.abc import Iterator

from pytest_triton_sim.diagnosis import wording
from pytest_triton_sim.diagnosis.cases import blocker
from pytest_triton_sim.diagnosis.configs import best_first
from pytest_triton_sim.model import (
    MEASURED,
    Case,
)
from pytest_triton_sim.reports import phrases, schedules
from pytest_triton_sim.reports.sections.entries import (
    Entry,
    NamedRows,
    case_name,
    details,
)


def rankings(rows: NamedRows, full: bool) -> Iterator[Entry]:
    """Ranks the autotune configs of each case for which several were profiled."""
    for name, row in rows:
        for configs in map(best_first, row.cases):
            if len(configs) > 1:
                basis = "estimates" if any(map(wording.is_estimate, configs)) else "cycles"
                head = f"{name} ({wording.shape(configs[0])}), ranked by {basis}"
                yield Entry(head, details(_describe_config(case, full) for case in configs))


def _describe_config(case: Case, full: bool) -> str:
    if found := blocker(case):
        return f"-  {case.config}: {found.rule}, {found.message}"
    if case.status not in MEASURED:
        reason = case.reason or case.status
        return f"-  {case.config}: " + (reason if full else reason.partition("\n")[0])
    rank = f"{case.rank}." if case.rank else "- "
    return f"{rank} {case.config}: " + ", ".join([wording.duration(case), *phrases.flags(case)])


def tuning(rows: NamedRows) -> list[Entry]:
    """Lists the tuner's results by gain. A case that did not run before it was tuned goes first."""
    found = []
    for name, row in rows:
        for case in row.cases:
            if case.tuned:
                lines = details(schedules.lines(case, case.tuned))
                listing = schedules.configs(case.tuned)
                entry = Entry(case_name(name, row, case), lines, "bold", listing)
                found.append((case.tuned.gain or math.inf, entry))
    found.sort(key=lambda pair: -pair[0])
    return [entry for _, entry in found]
