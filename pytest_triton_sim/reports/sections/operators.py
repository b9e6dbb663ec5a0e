"""The section that shows each operator's steps, and what would win it most."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator

from pytest_triton_sim.diagnosis import sentences, wording
from pytest_triton_sim.diagnosis.operators import Win, is_near_limit, leading, wins
from pytest_triton_sim.model import Operator, Report
from pytest_triton_sim.reports import phrases
from pytest_triton_sim.reports.limits import LIMITS
from pytest_triton_sim.reports.sections.entries import Detail, Entry


def operators(report: Report, full: bool) -> Iterator[Entry]:
    """Lists the operators that have more to say than their kernels' own diagnoses."""
    names = phrases.short_names([each.id for each in leading(report.operators)])
    for operator in worth_showing(report):
        if full or wins(operator) or operator.reference:
            lines = [Detail(line) for line in (shares(operator, full), *remarks(operator)) if line]
            for number, win in enumerate(wins(operator)[: None if full else LIMITS.operator_wins]):
                lines += describe_win(win, with_advice=full or not number)
            yield Entry(f"{names[operator.id]}{headline(operator)}", tuple(lines), "bold")


def worth_showing(report: Report) -> list[Operator]:
    timed = (each for each in leading(report.operators) if each.cycles)
    return [each for each in timed if len(each.steps) > 1 or each.reference]


def headline(operator: Operator) -> str:
    """What follows an operator's name: its largest input, its time and its bound."""
    text = f": {wording.operator_time(operator)}"
    if operator.inputs:
        largest = max(operator.inputs, key=lambda tensor: math.prod(tensor.shape))
        text = f" ({wording.tensor('', largest).strip()}){text}"
    if operator.bound:
        text += f", ~{sentences.percent(operator.bound.fraction)} of its bound"
    return text + (", so near its limit" if is_near_limit(operator) else "")


def shares(operator: Operator, full: bool) -> str:
    """The steps by their share of the time. Those of one name count together."""
    cycles, counts = Counter[str](), Counter[str]()
    for step in operator.steps:
        name = step.name if step.kind == "kernel" else f"torch's {step.name}"
        cycles[name] += step.cycles or 0
        counts[name] += 1
    tilde, known = wording.operator_tilde(operator), (+cycles).most_common()
    parts = [
        f"{tilde}{sentences.percent(spent / operator.cycles)} {name}"
        + (f" x{counts[name]:,}" if counts[name] > 1 else "")
        for name, spent in known
    ]
    return wording.some(parts, None if full else LIMITS.names) if len(operator.steps) > 1 else ""


def remarks(operator: Operator) -> Iterator[str]:
    if operator.partial:
        yield f"the total is partial: {operator.partial}; shares and gains are of the known steps"
    if operator.evidence == "mixed":
        yield operator.notes[-1]
    if reference := operator.reference:
        said = [
            f"its Model takes {'over ' if reference.unknown else ''}~{reference.cycles:,} cycles"
        ]
        if reference.speedup:
            said[0] += f", so the speed-up is ~{wording.times(reference.speedup)}"
        elif reference.unknown:
            said[0] += f", as the cost of {wording.some(reference.unknown)} is not known"
        if operator.torch_share is not None:
            share = (
                f"~{sentences.percent(operator.torch_share)}" if operator.torch_share else "none"
            )
            said.append(f"{share} of its arithmetic is left to torch")
        if operator.verified is not None:
            where = " on smaller inputs" if operator.verified_elsewhere else ""
            said.append(("verified" if operator.verified else "its results are WRONG") + where)
        yield "; ".join(said)


def describe_win(win: Win, with_advice: bool) -> Iterator[Detail]:
    """A kernel's own finding is only named, as its diagnosis has the rest."""
    gain, finding = f"~{wording.times(win.gain)}", win.finding
    if finding is None:
        yield Detail(f"{gain} from the tuned schedule of {win.kernel}")
    elif win.kernel:
        yield Detail(f"{gain} from curing {finding.rule} in {win.kernel}")
    else:
        message = finding.message if finding.verbatim else sentences.message(finding, "~")
        yield Detail(f"{gain} from suspected {finding.rule}: {message or finding.message}")
        if with_advice and finding.file:
            yield Detail(f"at {phrases.place(finding.file, finding.line)}", finding.text)
        yield Detail(f"try: {finding.advice}")
