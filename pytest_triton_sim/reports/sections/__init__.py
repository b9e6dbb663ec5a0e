"""The sections under a report's table. To add one, write its entries and list it in `sections`."""

from __future__ import annotations

from collections.abc import Iterable

from pytest_triton_sim.model import Report
from pytest_triton_sim.reports import ordering, phrases
from pytest_triton_sim.reports.sections import (
    baseline,
    conclusions,
    configs,
    diagnoses,
    notes,
    operators,
    totals,
    unmeasured,
    verification,
)
from pytest_triton_sim.reports.sections.entries import Entry, Section


def sections(report: Report, limit: int | None) -> list[Section]:
    """Makes each section that has entries, with the `limit` most urgent. None gives all in full."""
    full = limit is None
    is_lone_capture = len(report.kernels) == 1 and not report.drivers.ran
    names = phrases.kernel_names(report)
    rows = [(names[row.id], row) for row in ordering.by_urgency(report.kernels)]
    found = []

    def add(title: str, entries: Iterable[Entry], headline: bool = False) -> None:
        every = tuple(entries)
        if every:
            shown = every[:limit]
            found.append(Section(title, shown, len(every) - len(shown), headline))

    add("Missing modules", unmeasured.missing_modules(report, full))
    add("Not measured", unmeasured.kernels(rows, full))
    add("Failed drivers", unmeasured.failed_drivers(report, full))
    add(
        "Launched, but not found in the source (generated code)",
        unmeasured.generated_kernels(report),
    )
    add("Verification", verification.verification(rows, full))
    add("Diagnosis", diagnoses.diagnoses(rows, full or is_lone_capture))
    add("Operators", operators.operators(report, full))
    add("Time by driver", totals.totals(report, full))
    add("Autotune configs", configs.rankings(rows, full))
    add("Tuning", configs.tuning(rows))
    add("Against the baseline", baseline.changes(rows, report, full), headline=True)
    add("Budgets not checked, as their tests are switched off", map(Entry, report.budgets_off))
    add("Notes", notes.notes(rows, full))
    add("Captures, for MindStudio Insight", notes.captures(rows))
    add("Conclusions", conclusions.conclusions(report, full), headline=True)
    return found
