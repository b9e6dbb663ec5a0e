"""What the terminal and Markdown reports say under the table, as plain text to be laid out."""

from __future__ import annotations

import math
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, cast

from pytest_triton_sim.diagnosis import wording
from pytest_triton_sim.diagnosis.cases import blocker, leading_case, why_shrunk
from pytest_triton_sim.diagnosis.configs import best_first
from pytest_triton_sim.diagnosis.points import cite
from pytest_triton_sim.model import (
    MEASURED,
    Case,
    CauseKind,
    Conclusion,
    Finding,
    HotLine,
    KernelResult,
    Report,
)
from pytest_triton_sim.reports import overview, schedules, unmeasured

Style = Literal["bold", "red", "green", "yellow"] | None
Named = Sequence[tuple[str, KernelResult]]

_BASELINE, _CONCLUSIONS = "Against the baseline", "Conclusions"
_REASON_LINES = 3
_HOT_LINES, _PARTS = 3, 5


@dataclass(frozen=True)
class Detail:
    """A line under an entry. `code` is a line of the user's source, which follows the text."""

    text: str
    code: str = ""


@dataclass(frozen=True)
class Entry:
    """A `listing` is code to paste, whose lines are never wrapped or cut."""

    head: str
    details: tuple[Detail, ...] = ()
    style: Style = None
    listing: tuple[str, ...] = ()


@dataclass(frozen=True)
class Section:
    title: str
    entries: tuple[Entry, ...]
    left_out: int = 0

    @property
    def headline(self) -> bool:
        """Whether it stays in view where the others are folded away."""
        return self.title in (_BASELINE, _CONCLUSIONS)


def sections(report: Report, limit: int | None) -> list[Section]:
    """The sections, each with its `limit` most urgent entries. None asks for all, in full."""
    full = limit is None
    lone_capture = len(report.kernels) == 1 and not report.drivers.ran
    names = overview.labels([row.id for row in report.kernels])
    rows = [(names[row.id], row) for row in overview.by_urgency(report.kernels)]
    failed = [driver for driver in report.drivers.failed if not driver.missing_module]
    generated = report.generated
    contents = {
        "Missing modules": missing_modules(report, full),
        "Not measured": _unmeasured(rows, full),
        "Failed drivers": _grouped(((d.id, reason_lines(d.reason, full)) for d in failed), full),
        "Launched, but not found in the source (generated code)": (
            Entry(f"{kernel.name} in {kernel.file}, by {kernel.driver}") for kernel in generated
        ),
        "Verification": _verification(rows, full),
        "Diagnosis": _diagnoses(rows, full or lone_capture),
        "Time by driver": totals(report, full),
        "Autotune configs": _rankings(rows, full),
        "Tuning": _tuning(rows),
        _BASELINE: _changes(rows, report, full),
        "Budgets not checked, as their tests are switched off": map(Entry, report.budgets_off),
        "Notes": _notes(rows, full),
        "Captures, for MindStudio Insight": _captures(rows),
        _CONCLUSIONS: conclusions(report, full),
    }
    found = {title: tuple(entries) for title, entries in contents.items()}
    return [
        Section(title, entries[:limit], len(entries) - len(entries[:limit]))
        for title, entries in found.items()
        if entries
    ]


def reason_lines(reason: str, full: bool) -> tuple[str, ...]:
    lines = [line for line in reason.split("\n") if line.strip()]
    if full or len(lines) <= _REASON_LINES + 1:
        return tuple(lines)
    return (*lines[:_REASON_LINES], f"... and {len(lines) - _REASON_LINES} more lines")


def _grouped(
    pairs: Iterable[tuple[str, tuple[str, ...]]], full: bool, style: Style = None
) -> Iterator[Entry]:
    """Entries for (name, lines) pairs. Names with the same lines share one."""
    groups: dict[tuple[str, ...], dict[str, None]] = defaultdict(dict)
    for name, lines in pairs:
        groups[lines][name] = None
    said: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for lines, names in groups.items():
        said[tuple(names)] += lines
    for group, text in said.items():
        yield Entry(wording.some(group, None if full else 4), (*map(Detail, text),), style)


def missing_modules(report: Report, full: bool) -> Iterator[Entry]:
    """Each module that drivers could not import, once, with the fix."""
    failures = defaultdict(list)
    for driver in report.drivers.failed:
        if driver.missing_module:
            failures[driver.missing_module].append(driver)
    for module, failed in sorted(failures.items(), key=lambda pair: -len(pair[1])):
        fix = "install it, or a version of its package that has it"
        if not report.drivers.device:
            fix += f"; if no kernel needs it, pass {shlex.quote(f'--triton-sim-stub={module}')}"
        some = wording.some([driver.id for driver in failed], None if full else 2)
        head = f"{module} stops {wording.count(len(failed), 'driver')}: {some}"
        yield Entry(head, (Detail(f"fix: {fix}"),), "yellow")


def _unmeasured(rows: Named, full: bool) -> Iterator[Entry]:
    def why(row: KernelResult) -> Iterator[str]:
        broken = [case for case in row.cases if case.status not in MEASURED]
        reasons = dict.fromkeys(filter(None, [row.reason, *(case.reason for case in broken)]))
        for reason in reasons or [row.status]:
            yield from reason_lines(reason, full)
        for case in broken:
            yield from attempts(case)
            if case.log:
                yield f"log: {case.log}"

    listed = [
        (name, row)
        for name, row in rows
        if row.status not in MEASURED and (full or overview.in_trouble(row))
    ]
    alike = defaultdict(list)
    for name, row in listed:
        if row.cause:
            alike[row.cause.kind].append((name, row))
    groups = {kind: each for kind, each in alike.items() if each[1:]}
    yield from (_alike(kind, groups[kind], full) for kind in groups)
    alone = ((name, row) for name, row in listed if not (row.cause and row.cause.kind in groups))
    yield from _grouped(((name, tuple(why(row))) for name, row in alone), full, "yellow")


def _alike(kind: CauseKind, rows: Named, full: bool) -> Entry:
    """One entry for kernels with the same kind of cause: what differs, and then the fix."""
    names = defaultdict(list)
    for name, row in rows:
        details = (row.cause.detail if row.cause else "").split("\n")
        names["; ".join(details[: None if full else 1])].append(name)
    lines = [
        ": ".join(filter(None, [wording.some(each, None if full else 4), detail]))
        for detail, each in sorted(names.items(), key=lambda pair: -len(pair[1]))
    ]
    if not full and len(lines) > _PARTS + 1:
        lines[_PARTS:] = [f"... and {len(lines) - _PARTS} more lines"]
    lines.append(f"fix: {unmeasured.fix(kind, rows[0][1])}")
    head = f"{len(rows):,} kernels, as {unmeasured.heading(kind)}"
    return Entry(head, tuple(map(Detail, lines)), "yellow")


def attempts(case: Case) -> Iterator[str]:
    for attempt in case.attempts:
        shape = wording.assignments(attempt.shape)
        tried = ", ".join(filter(None, [shape, attempt.config]))
        reason = (attempt.reason or attempt.status).partition("\n")[0]
        if tried or not case.reason:  # Else the case's reason tells of it.
            yield f"tried {tried or 'as recorded'}: {reason}"


def _diagnoses(rows: Named, full: bool) -> Iterator[Entry]:
    for name, row in rows:
        leading = leading_case(row)
        told = set()
        for case in sorted(row.cases, key=lambda case: case is not leading):
            rules = tuple(finding.rule for finding in case.findings)
            if (case.status in MEASURED or rules) and (full or rules not in told):
                told.add(rules)
                yield Entry(_case_name(name, row, case), tuple(_diagnosis(case, full)), "bold")


def _case_name(name: str, row: KernelResult, case: Case) -> str:
    """A kernel's name with a case's shape, or with its driver where that does not tell it apart."""
    shape = wording.shape(case)
    is_unique = [wording.shape(each) for each in row.cases].count(shape) == 1
    about = [shape] * bool(case.shape or case.tensors) + [case.id] * (not is_unique) + flags(case)
    return f"{name} ({'; '.join(about)})" if about else name


def flags(case: Case) -> list[str]:
    return ["unreliable"] * (not case.reliable) + ["shrunk"] * case.shrunk


def _diagnosis(case: Case, full: bool) -> Iterator[Detail]:
    for finding in case.findings:
        if full or finding is case.findings[0]:
            yield from _finding(case, finding, full)
        else:
            place = overview.place(finding.file, finding.line, short=True)
            brief = wording.verdict(case, finding) + wording.gain(case, finding)
            said = brief if finding.gain else _summary(case, finding)
            yield Detail(f"also {said}" + (f", at {place}" if place else ""))
    if not case.findings:
        yield Detail(wording.no_finding(case))
    if full:
        yield from _breakdown(case)
    elif case.spread:
        yield Detail(f"time: {wording.timing(case)}")
    for hot in _top_lines(case) if full else case.hot_lines[: not case.findings]:
        how = f"{overview.percent(case, hot.share)} of {hot.core.title()}"
        counts = [f"{wording.tilde(case)}{hot.summed_cycles:,} cycles"] * full
        counts += [wording.count(hot.calls, "call")] if full and hot.calls else []
        counts += ["inclusive"] * hot.inclusive
        how += f" ({', '.join(counts)})" if counts else ""
        yield Detail(f"{how} at {overview.place(hot.file, hot.line, short=True)}", hot.text)


def _top_lines(case: Case) -> Iterator[HotLine]:
    for core in ("cube", "vector"):
        yield from [hot for hot in case.hot_lines if hot.core == core][:_HOT_LINES]


def _summary(case: Case, finding: Finding) -> str:
    verdict = wording.verdict(case, finding) + wording.gain(case, finding)
    return f"{verdict}: {wording.message(case, finding)}".removesuffix(": ")


def _finding(case: Case, finding: Finding, full: bool) -> Iterator[Detail]:
    yield Detail(_summary(case, finding))
    if finding.file and finding.rule != "near-limit":
        inclusive = any(hot.inclusive for hot in case.hot_lines if hot.core == finding.core)
        place = overview.place(finding.file, finding.line)
        yield Detail(f"at {place}" + " (inclusive)" * inclusive, finding.text)
    if advice := wording.advice(finding):
        yield Detail(f"try: {advice}")
    if full:
        yield from (Detail(f"then: {cite(point)}") for point in finding.points[1:])


def _breakdown(case: Case) -> Iterator[Detail]:
    for kind, core in (("Cube", case.cube), ("Vector", case.vector)):
        if core:
            summed = overview.pipe_shares(case, {k: pipe.share for k, pipe in core.pipes.items()})
            busy = overview.busy_pipes(case, core)
            pipes = f"busy pipes: {busy}" if busy else f"summed cycles: {summed}"
            waits = f"; waits are {overview.percent(case, core.wait_share)}" * bool(core.wait_share)
            yield Detail(f"{kind}'s {pipes}{waits}")
    if work := wording.work(case):
        yield Detail(f"work: {work}")
    if case.microseconds is not None:
        yield Detail(f"time: {wording.timing(case)}")
    if case.bound:
        yield Detail(f"bound: {overview.bound(case)}")
    if case.timeline:
        yield Detail(f"timeline, for Perfetto: {case.timeline}")


def totals(report: Report, full: bool) -> Iterator[Entry]:
    """The drivers that launch several kernels, with each one's part. Those with most go first."""
    names = overview.labels([row.id for row in report.kernels])
    several = [total for total in report.totals if total.parts[1:]]
    for total in sorted(several, key=lambda total: -sum(bool(p.cycles) for p in total.parts)):
        tilde, lines = "~" * (total.evidence == "estimate"), []
        if len(measured := [part for part in total.parts if part.cycles]) < 2 and not full:
            continue
        for part in measured[: None if full else _PARTS]:
            share = f"{tilde}{part.share or 0:.0%} " * bool(measured[1:])
            launches = f" in {part.launches:,} launches" * (part.launches > 1)
            name = names.get(part.kernel, part.kernel)
            lines.append(f"{share}{name}: {tilde}{part.cycles:,} cycles{launches}")
        if rest := len(measured) - len(lines):
            lines.append(f"and {rest:,} more")
        if gaps := [names.get(p.kernel, p.kernel) for p in total.parts if p.cycles is None]:
            some = wording.some(gaps, None if full else 3)
            lines.append(f"left out: {some}; a bare triton_sim marker on a test measures all")
        whole = f"{'over ' * bool(gaps)}{tilde}{total.cycles:,} cycles"
        yield Entry(f"{total.driver}: {whole}", tuple(map(Detail, lines)))


def _rankings(rows: Named, full: bool) -> Iterator[Entry]:
    for name, row in rows:
        for configs in map(best_first, row.cases):
            if len(configs) > 1:
                basis = "estimates" if any(map(wording.is_estimate, configs)) else "cycles"
                lines = [Detail(_ranked(case, full)) for case in configs]
                yield Entry(f"{name} ({wording.shape(configs[0])}), ranked by {basis}", (*lines,))


def _ranked(case: Case, full: bool) -> str:
    if found := blocker(case):
        return f"-  {case.config}: {found.rule}, {found.message}"
    if case.status not in MEASURED:
        reason = case.reason or case.status
        return f"-  {case.config}: " + (reason if full else reason.partition("\n")[0])
    rank = f"{case.rank}." if case.rank else "- "
    return f"{rank} {case.config}: " + ", ".join([wording.duration(case), *flags(case)])


def _verification(rows: Named, full: bool) -> Iterator[Entry]:
    for verdict, style in ((False, "red"), (None, "yellow"), (True, None))[: 2 + full]:
        said = (
            (name, (wording.verification(case),))
            for name, row in rows
            for case in row.cases
            if case.verification and case.verified is verdict
        )
        yield from _grouped(said, full, cast(Style, style))


def _tuning(rows: Named) -> Iterator[Entry]:
    found = [
        (name, row, case, case.tuned) for name, row in rows for case in row.cases if case.tuned
    ]
    for name, row, case, tuned in sorted(found, key=lambda each: -(each[3].gain or math.inf)):
        details = tuple(map(Detail, schedules.lines(case, tuned)))
        yield Entry(_case_name(name, row, case), details, "bold", schedules.configs(tuned))


def obligations(report: Report, full: bool) -> Iterator[Entry]:
    """What became of the baseline's kernels, beyond what this run's cases show."""
    if (baseline := report.baseline) is None:
        return
    if baseline.other_model is not None:
        renewal = shlex.quote(f"--triton-sim-report=json:{baseline.path}")
        yield Entry(
            f"Nothing was compared: {baseline.path} is from model {baseline.other_model} of the "
            f"estimates, and this run is from model {report.toolchain.get('model')}",
            (
                Detail("to renew it, run this on its branch, with your usual arguments:"),
                Detail(f"pytest --triton-sim --triton-sim-baseline= {renewal}"),
            ),
            "yellow",
        )
    if report.vanished:
        yield Entry(f"vanished: {wording.some(report.vanished, None if full else 4)}", (), "yellow")
    for kernel in baseline.kernels:
        if kernel.id != kernel.was:
            yield Entry(f"{kernel.id} was {kernel.was}")
    if baseline.other_model is None:
        names = overview.labels([row.id for row in report.kernels])
        said = (
            (names[r.id], (f"not compared: {why}",)) for r in report.kernels for why in r.uncompared
        )
        yield from _grouped(said, full, "yellow")


def _changes(rows: Named, report: Report, full: bool) -> Iterator[Entry]:
    if report.baseline and report.baseline.other_model is not None:
        yield from obligations(report, full)
        return
    pairs = [(name, row, case) for name, row in rows for case in row.cases]
    moved, unchanged, apart = [], [], []
    for name, row, case in pairs:
        if case.baseline is None:
            continue
        if flagged := tuple(Detail(f"FLAGGED: {flag.message}") for flag in case.baseline.flags):
            head = f"{name} ({wording.shape(case)}): {wording.change(case, case.baseline)}"
            moved.append((-math.inf, Entry(head, flagged, "red" if row.failures else "yellow")))
        elif case.baseline.percent is None:
            if case.baseline.cycles is None or not row.uncompared:
                apart.append((name, (wording.change(case, case.baseline),)))
        elif case.baseline.percent:
            style: Style = "red" if row.failures else "yellow"
            head = f"{name} ({wording.shape(case)}): {wording.change(case, case.baseline)}"
            entry = Entry(head, style=style if case.baseline.percent > 0 else "green")
            moved.append((-case.baseline.percent, entry))
        else:
            unchanged.append(name)
    yield from (entry for _, entry in sorted(moved, key=lambda pair: pair[0]))
    yield from obligations(report, full)
    yield from _grouped(apart, full)
    if unchanged:
        yield Entry(f"unchanged: {wording.some(unchanged, None if full else 4)}")


def _notes(rows: Named, full: bool) -> Iterator[Entry]:
    said = (
        (_case_name(name, row, case), reason_lines(note, full))
        for name, row in rows
        for case in row.cases
        for note in notes(case)
    )
    return _grouped(said, full)


def notes(case: Case) -> Iterator[str]:
    if case.status not in MEASURED:
        return
    if case.shrunk:
        yield "\n".join([f"shrunk to {wording.shape(case)} {why_shrunk(case)}", *attempts(case)])
    yield from case.notes
    if spending := wording.spending(case):
        yield spending
    if case.config and not case.other_configs:
        refused = () if case.shrunk else attempts(case)
        yield "\n".join([f"autotuning is pinned to {case.config}", *refused])


def _captures(rows: Named) -> Iterator[Entry]:
    for name, row in rows:
        for case in row.cases:
            if case.capture:
                log = [Detail(f"log: {case.log}")] if case.log else []
                yield Entry(name, (Detail(case.capture), *log))


def conclusions(report: Report, full: bool) -> Iterator[Entry]:
    names = overview.labels([row.id for row in report.kernels])
    urgency = {row.id: at for at, row in enumerate(overview.by_urgency(report.kernels))}
    drawn = [each for each in report.conclusions if each.withheld is None]
    for each in sorted(drawn, key=lambda each: urgency.get(each.kernel or "", 0)):
        details = map(Detail, _conclusion(each, names, full))
        yield Entry(each.operator or "this capture", tuple(details), "bold")
    withheld = (
        (each.operator or "this capture", (f"withheld: {each.withheld}",))
        for each in report.conclusions
        if each.withheld is not None
    )
    yield from _grouped(withheld, full, "yellow")


def _conclusion(conclusion: Conclusion, names: dict[str, str], full: bool) -> Iterator[str]:
    yield conclusion.summary
    if conclusion.next_step:
        yield f"next: {conclusion.next_step}"
    by_shape = defaultdict(list)
    for kernel, shape in conclusion.shapes.items():
        by_shape[shape].append(names.get(kernel, kernel))
    if len(by_shape) == 1:
        yield f"shape: {next(iter(by_shape))}"
    elif by_shape:
        yield "shapes: " + "; ".join(
            f"{shape} for {wording.some(kernels, None if full else 2)}"
            for shape, kernels in by_shape.items()
        )
    if left := [names.get(kernel, kernel) for kernel in conclusion.unmeasured]:
        yield f"not measured: {', '.join(left)}"
