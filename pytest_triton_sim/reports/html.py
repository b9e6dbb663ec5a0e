"""One HTML file that needs no script and loads nothing."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass
from importlib import resources

import jinja2

from pytest_triton_sim.diagnosis import cases, configs, points, sentences, wording
from pytest_triton_sim.diagnosis.operators import wins
from pytest_triton_sim.model import MEASURED, Case, HotLine, KernelResult, Report
from pytest_triton_sim.reports import (
    charts,
    flow_chart,
    operator_changes,
    ordering,
    overview,
    phrases,
    rates,
    roofline,
    schedules,
    table,
    ub_chart,
)
from pytest_triton_sim.reports.sections import (
    baseline,
    conclusions,
    notes,
    operators,
    totals,
    unmeasured,
)
from pytest_triton_sim.reports.text import visible

#: Pipes that do the same kind of work share a colour, on every generation of chip.
_FAMILIES = {
    "load": ("MTE2", "MTE2 (load)"),
    "store": ("MTE3|FIXP.*", "MTE3, FIXP (store)"),
    "move": ("MTE1", "MTE1"),
    "cube": ("CUBE", "CUBE"),
    "vector": ("VECTOR|RVEC.*", "VECTOR"),
    "scalar": ("SCALAR.*", "SCALAR"),
    "other": ("(?s).*", "flow control and the rest"),
}


@dataclass(frozen=True)
class SourceLine:
    """A line of a kernel's source, as the report lists it."""

    number: int
    text: str
    #: Its cycles on each kind of core.
    hot: dict[str, HotLine]
    #: For each of those cores, from 0 for no cycles to 1 for its hottest line.
    heats: dict[str, float]
    #: Whether a finding points at it.
    flagged: bool

    @property
    def heat(self) -> float:
        return max(self.heats.values(), default=0)


def render(report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
    folder = resources.files(__package__)
    template = environment.get_template("report.html.jinja")
    ids = [row.id for row in report.kernels]
    return template.render(
        report=report,
        style=folder.joinpath("report.css").read_text("utf-8"),
        rows=ordering.by_urgency(report.kernels),
        names=phrases.short_names(ids),
        anchors={kernel: f"kernel-{number}" for number, kernel in enumerate(ids, 1)},
        best_first=configs.best_first,
        cases=cases,
        charts=charts,
        cite=points.cite,
        facts=_facts,
        family=_family,
        key={name: label for name, (_, label) in _FAMILIES.items()},
        listings=_listings,
        measured=MEASURED,
        flow_chart=flow_chart,
        operator_changes=operator_changes,
        operators=operators,
        size=sentences.size,
        wins=wins,
        overview=overview,
        phrases=phrases,
        rates=rates,
        roofline=roofline,
        schedules=schedules,
        table=table,
        ub_chart=ub_chart,
        case_notes=notes.case_notes,
        conclusions=conclusions.conclusions,
        missing_modules=unmeasured.missing_modules,
        list_obligations=baseline.obligations,
        list_totals=totals.totals,
        wording=wording,
    )


def _family(pipe: str) -> str:
    return next(name for name, (pipes, _) in _FAMILIES.items() if re.fullmatch(pipes, pipe))


def _facts(case: Case) -> dict[str, str]:
    facts = {
        "shape": wording.assignments(case.shape),
        "tensors": ", ".join(wording.tensor(*item) for item in case.tensors.items()),
        "grid": " x ".join(map(str, case.grid)),
        "constexprs": wording.assignments(case.constexprs),
        "inputs": case.inputs,
        "work": wording.work(case),
        "bound": phrases.bound(case),
        "max_cycles": None if case.max_cycles is None else f"{case.max_cycles:,}",
        "capture, for MindStudio Insight": case.capture,
        "timeline, for Perfetto": case.timeline,
        "log": case.log,
    }
    return {name: fact for name, fact in facts.items() if fact}


def _listings(row: KernelResult, case: Case) -> list[tuple[str, list[SourceLine]]]:
    """Each function's source, then any hot lines that lie in none of them."""
    hot: dict[tuple[str, int], dict[str, HotLine]] = defaultdict(dict)
    peaks: dict[str, int] = defaultdict(lambda: 1)
    for each in case.hot_lines:
        hot[each.file, each.line][each.core] = each
        peaks[each.core] = max(peaks[each.core], each.summed_cycles)
    flagged = {(finding.file, finding.line) for finding in case.findings}

    def line(file: str, number: int, text: str) -> SourceLine:
        cores = hot.get((file, number), {})
        heats = {kind: each.summed_cycles / peaks[kind] for kind, each in cores.items()}
        return SourceLine(number, text, cores, heats, (file, number) in flagged)

    listings = []
    for source in row.sources:
        texts = enumerate(re.split(r"\r?\n", source.text.rstrip()), source.line)
        listings.append((source.file, [line(source.file, number, text) for number, text in texts]))
    listed = {(file, each.number) for file, lines in listings for each in lines}
    strays = defaultdict(list)
    for file, number in sorted(hot.keys() - listed):
        strays[file].append(line(file, number, next(iter(hot[file, number].values())).text))
    return [*listings, *strays.items()]
