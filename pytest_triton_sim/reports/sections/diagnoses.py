"""The section that gives each kernel's findings."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from pytest_triton_sim.diagnosis import wording
from pytest_triton_sim.diagnosis.cases import fault, table_case
from pytest_triton_sim.diagnosis.points import cite
from pytest_triton_sim.model import (
    MEASURED,
    Case,
    Finding,
    HotLine,
    KernelResult,
)
from pytest_triton_sim.reports import phrases, rates
from pytest_triton_sim.reports.limits import LIMITS
from pytest_triton_sim.reports.sections.entries import (
    Detail,
    Entry,
    NamedRows,
    case_label,
    case_name,
)


def diagnoses(rows: NamedRows, full: bool) -> Iterator[Entry]:
    """Lists each kernel's cases. Unless `full`, those with the same rules and memory share one."""
    for name, row in rows:
        leading = table_case(row)
        alike: defaultdict[object, list[Case]] = defaultdict(list)
        for case in sorted(row.cases, key=lambda case: case is not leading):
            if not ((case.explained and case.status in MEASURED) or fault(case)):
                continue
            if full:
                yield Entry(case_name(name, row, case), tuple(_describe_fully(case)), "bold")
            else:
                rules = tuple(finding.rule for finding in case.findings)
                memory = case.throughput.memory if case.throughput else None
                alike[rules, memory].append(case)
        for first, *others in alike.values():
            lines = (*_describe_briefly(first), *_describe_others(row, others))
            yield Entry(case_name(name, row, first), lines, "bold")


def _describe_others(row: KernelResult, cases: list[Case]) -> Iterator[Detail]:
    """Gives the speed of cases whose findings another case has shown."""
    lines = [
        f"likewise {case_label(row, case)}: {rates.in_brief(case)}"
        for case in cases
        if case.explained and case.throughput
    ]
    yield from map(Detail, phrases.first_lines(lines, LIMITS.listed_lines))


def _describe_speed(case: Case) -> Iterator[Detail]:
    if case.microseconds is not None:
        parts = [wording.timing(case), *(rate.text for rate in rates.rates(case))]
        yield Detail(f"time: {', '.join(parts)}")
    if cache := rates.cache(case):
        yield Detail(f"cache: {cache}")


def _describe_briefly(case: Case) -> Iterator[Detail]:
    if case.findings:
        yield from _describe_finding(case, case.findings[0])
    else:
        yield Detail(wording.no_finding(case))
    for finding in case.findings[1:]:
        text = _verdict(case, finding) if finding.gain else _summary(case, finding)
        place = phrases.place(finding.file, finding.line, short=True)
        yield Detail(f"also {text}, at {place}" if place else f"also {text}")
    if case.findings and case.findings[0].rule in ("cube-waits-for-vector", "small-transfers"):
        yield from map(Detail, phrases.first_lines(_hand_offs(case), LIMITS.listed_lines))
    yield from _describe_speed(case)
    if case.hot_lines and not case.findings:
        yield _describe_hot_line(case, case.hot_lines[0], with_counts=False)


def _describe_fully(case: Case) -> Iterator[Detail]:
    for finding in case.findings:
        yield from _describe_finding(case, finding)
        for point in finding.points[1:]:
            yield Detail(f"then: {cite(point)}")
    if not case.findings:
        yield Detail(wording.no_finding(case))
    yield from map(Detail, _hand_offs(case))
    yield from _describe_pipes(case)
    if work := wording.work(case):
        yield Detail(f"work: {work}")
    yield from _describe_speed(case)
    if case.bound:
        yield Detail(f"bound: {phrases.bound(case)}")
    if case.timeline:
        yield Detail(f"timeline, for Perfetto: {case.timeline}")
    for core in ("cube", "vector"):
        own = [hot for hot in case.hot_lines if hot.core == core]
        for hot in own[: LIMITS.hot_lines]:
            yield _describe_hot_line(case, hot, with_counts=True)


def _hand_offs(case: Case) -> list[str]:
    return [f"hand-off: {phrases.hand_off(each)}" for each in case.hand_offs]


def _verdict(case: Case, finding: Finding) -> str:
    return wording.verdict(case, finding) + wording.gain(case, finding)


def _summary(case: Case, finding: Finding) -> str:
    message = wording.message(case, finding)
    return f"{_verdict(case, finding)}: {message}" if message else _verdict(case, finding)


def _describe_finding(case: Case, finding: Finding) -> Iterator[Detail]:
    yield Detail(_summary(case, finding))
    if finding.file and finding.rule != "near-limit":
        place = phrases.place(finding.file, finding.line)
        if any(hot.inclusive for hot in case.hot_lines if hot.core == finding.core):
            place += " (inclusive)"
        yield Detail(f"at {place}", finding.text)
    if advice := wording.advice(finding):
        yield Detail(f"try: {advice}")


def _describe_pipes(case: Case) -> Iterator[Detail]:
    for kind, core in (("Cube", case.cube), ("Vector", case.vector)):
        if core is None:
            continue
        if busy := phrases.busy_pipes(case, core):
            text = f"{kind}'s busy pipes: {busy}"
        else:
            shares = {name: pipe.share for name, pipe in core.pipes.items()}
            text = f"{kind}'s summed cycles: {phrases.pipe_shares(case, shares)}"
        if core.wait_share:
            text += f"; waits are {phrases.percent(case, core.wait_share)}"
        yield Detail(text)


def _describe_hot_line(case: Case, hot: HotLine, with_counts: bool) -> Detail:
    remarks = []
    if with_counts:
        remarks.append(f"{wording.tilde(case)}{hot.summed_cycles:,} cycles")
        if hot.calls:
            remarks.append(wording.count(hot.calls, "call"))
    if hot.inclusive:
        remarks.append("inclusive")
    share = f"{phrases.percent(case, hot.share)} of {hot.core.title()}"
    pipes = phrases.line_pipes(case, hot) if with_counts else ""
    if remarks:
        share += f" ({', '.join(remarks)}{'; ' + pipes if pipes else ''})"
    return Detail(f"{share} at {phrases.place(hot.file, hot.line, short=True)}", hot.text)
