"""The section that says what to do next for each operator."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from pytest_triton_sim.model import (
    Conclusion,
    Report,
)
from pytest_triton_sim.reports import ordering, phrases
from pytest_triton_sim.reports.sections.entries import (
    Entry,
    details,
    group,
    list_names,
)


def conclusions(report: Report, full: bool) -> Iterator[Entry]:
    """Lists the conclusions in the order of their kernels, and then those that were withheld."""
    names = phrases.kernel_names(report)
    urgency = {row.id: rank for rank, row in enumerate(ordering.by_urgency(report.kernels))}
    drawn = [each for each in report.conclusions if each.withheld is None]
    for each in sorted(drawn, key=lambda each: urgency.get(each.kernel or "", 0)):
        yield Entry(_title(each), details(_describe(each, names, full)), "bold")
    withheld = [each for each in report.conclusions if each.withheld is not None]
    pairs = [(_title(each), (f"withheld: {each.withheld}",)) for each in withheld]
    yield from group(pairs, full, "yellow")


def _title(conclusion: Conclusion) -> str:
    return conclusion.operator or "this capture"


def _describe(conclusion: Conclusion, names: dict[str, str], full: bool) -> Iterator[str]:
    yield conclusion.summary
    if conclusion.next_step:
        yield f"next: {conclusion.next_step}"
    by_shape = defaultdict(list)
    for kernel, shape in conclusion.shapes.items():
        by_shape[shape].append(names.get(kernel, kernel))
    if len(by_shape) == 1:
        yield f"shape: {next(iter(by_shape))}"
    elif by_shape:
        parts = [f"{shape} for {list_names(each, full, 2)}" for shape, each in by_shape.items()]
        yield f"shapes: {'; '.join(parts)}"
    if conclusion.unmeasured:
        unmeasured = [names.get(kernel, kernel) for kernel in conclusion.unmeasured]
        yield f"not measured: {', '.join(unmeasured)}"
