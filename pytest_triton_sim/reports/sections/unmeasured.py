"""The sections on what was not measured, and why."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Iterator

from pytest_triton_sim.diagnosis import wording
from pytest_triton_sim.model import (
    MEASURED,
    CauseKind,
    KernelResult,
    Report,
)
from pytest_triton_sim.reports import ordering, phrases
from pytest_triton_sim.reports.limits import LIMITS
from pytest_triton_sim.reports.sections.entries import (
    Detail,
    Entry,
    NamedRows,
    details,
    group,
    list_names,
)

#: For each kind of reason, what its kernels have in common, and the fix.
_GROUPS: dict[CauseKind, tuple[str, str]] = {
    "no-driver": (
        "no test, script or ModelNew reaches them",
        "add a test for each; `triton-sim scaffold` prints one, as in: {scaffold}",
    ),
    "search-limit": (
        "too many files may lead to them to try each",
        "name the test file that launches each, as in: {driver}; or else add a test",
    ),
    "not-launched": (
        "their drivers ran without launching them",
        "if variants were not run, pass --triton-sim-shapes=all; if another test launches one, "
        "name its file, as in `{driver}`; or else add a test whose arguments lead to each, as in: "
        "{scaffold}",
    ),
    "unused": (
        "no driver ran a kernel that is made from them",
        "add a test of an operator that uses each",
    ),
    "skipped": (
        "their tests were skipped",
        "meet the condition of the skip, or add a test, as in: {scaffold}",
    ),
    "switched-off": (
        "their tests are switched off",
        "switch the tests on, as with --triton-sim-driver-arg=-m=",
    ),
    "other-copy": (
        "their tests launched another kernel of the same name",
        "install this copy with `pip install -e`, or have the library choose this back end",
    ),
    "missing-module": ("their drivers miss a module", "see Missing modules, above"),
    "caught-import": (
        "an import on the way to them failed, and was caught",
        "install the missing module, or mend the import; if no kernel needs that module, pass "
        "--triton-sim-stub=MODULE",
    ),
    "unregistered-operator": (
        "their drivers call an operator that is not registered",
        "have it registered before the tests run",
    ),
    "native-code": (
        "their drivers call native code before the launch",
        "launch before that call, or add a test without it, as in: {scaffold}",
    ),
    "old-triton": (
        "their drivers need a later Triton",
        "install one here; after `triton-sim setup` the compiler needs none of this environment",
    ),
    "driver-failed": (
        "their drivers broke before the launch",
        "mend the driver, or add a smaller one, as in: {scaffold}",
    ),
    "driver-timeout": (
        "their drivers timed out",
        "give each a marker with a smaller shape, or raise --triton-sim-timeout",
    ),
    "tool-limit": (
        "they met a limit of the offline tools",
        "profile them on a host with CANN, where your own compiler is used",
    ),
}


def missing_modules(report: Report, full: bool) -> Iterator[Entry]:
    """Lists each module that drivers could not import, once, with the fix."""
    stopped = defaultdict(list)
    for driver in report.drivers.failed:
        if driver.missing_module:
            stopped[driver.missing_module].append(driver.id)
    for module, drivers in sorted(stopped.items(), key=lambda pair: -len(pair[1])):
        fix = "install it, or a version of its package that has it"
        if not report.drivers.device:
            fix += f"; if no kernel needs it, pass {shlex.quote(f'--triton-sim-stub={module}')}"
        count = wording.count(len(drivers), "driver")
        head = f"{module} stops {count}: {list_names(drivers, full, 2)}"
        yield Entry(head, (Detail(f"fix: {fix}"),), "yellow")


def failed_drivers(report: Report, full: bool) -> Iterator[Entry]:
    """Lists the drivers that broke for any other reason than a missing module."""
    failed = [driver for driver in report.drivers.failed if not driver.missing_module]
    return group([(each.id, phrases.reason_lines(each.reason, full)) for each in failed], full)


def generated_kernels(report: Report) -> Iterator[Entry]:
    for kernel in report.generated:
        yield Entry(f"{kernel.name} in {kernel.file}, by {kernel.driver}")


def kernels(rows: NamedRows, full: bool) -> Iterator[Entry]:
    """Lists the unmeasured kernels. Those with the same kind of reason share one entry."""
    listed = [
        (name, row)
        for name, row in rows
        if row.status not in MEASURED and (full or ordering.in_trouble(row))
    ]
    by_kind = defaultdict(list)
    for name, row in listed:
        if row.cause:
            by_kind[row.cause.kind].append((name, row))
    shared = {kind: each for kind, each in by_kind.items() if len(each) > 1}
    for kind, each in shared.items():
        yield _shared_entry(kind, each, full)
    alone = [(name, row) for name, row in listed if not (row.cause and row.cause.kind in shared)]
    yield from group([(name, tuple(_explain(row, full))) for name, row in alone], full, "yellow")


def _explain(row: KernelResult, full: bool) -> Iterator[str]:
    broken = [case for case in row.cases if case.status not in MEASURED]
    reasons = dict.fromkeys(filter(None, [row.reason, *(case.reason for case in broken)]))
    for reason in reasons or [row.status]:
        yield from phrases.reason_lines(reason, full)
    for case in broken:
        yield from phrases.attempts(case)
        if case.log:
            yield f"log: {case.log}"


def _shared_entry(kind: CauseKind, rows: NamedRows, full: bool) -> Entry:
    """Says what these kernels have in common, then what differs, and then the fix."""
    names_by_detail = defaultdict(list)
    for name, row in rows:
        parts = row.cause.detail.split("\n") if row.cause else [""]
        names_by_detail["; ".join(parts) if full else parts[0]].append(name)
    lines = []
    for detail, names in sorted(names_by_detail.items(), key=lambda pair: -len(pair[1])):
        lines.append(": ".join(filter(None, [list_names(names, full), detail])))
    if not full:
        lines = phrases.first_lines(lines, LIMITS.listed_lines)
    in_common, fix = _GROUPS[kind]
    _, example = rows[0]
    scaffold, driver = wording.scaffold_command(example.id), wording.driver_command(example.id)
    lines.append(f"fix: {fix.format(scaffold=scaffold, driver=driver)}")
    return Entry(f"{len(rows):,} kernels, as {in_common}", details(lines), "yellow")
