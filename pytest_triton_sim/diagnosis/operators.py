"""Orders a report's operators, and says what would win each of them most."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from pytest_triton_sim.diagnosis.rules import LEAST_OPERATOR_GAIN
from pytest_triton_sim.model import Case, Finding, KernelResult, Operator, OperatorStep


@dataclass(frozen=True)
class Win:
    """One thing to do about an operator."""

    #: The speed-up of the whole operator.
    gain: float
    #: One of the operator's own findings, or a kernel's. None stands for the tuner's schedule.
    finding: Finding | None
    #: The kernel's name, unless the finding is the operator's own.
    kernel: str | None = None


def fullest(operators: Iterable[Operator]) -> tuple[Operator, ...]:
    """Each call once. Several kernels, workers or shards may have seen it, and some saw more."""

    def detail(operator: Operator) -> tuple[int, bool]:
        return sum(step.cycles is not None for step in operator.steps), operator.explained

    found: dict[tuple[str, str, int], Operator] = {}
    for operator in operators:
        key = operator.driver, operator.id, operator.number
        found[key] = max(found.get(key, operator), operator, key=detail)
    return tuple(found.values())


def in_order(operators: Sequence[Operator]) -> tuple[Operator, ...]:
    """First the largest call of each operator, by what it can win. The other calls follow."""

    def rank(each: Operator) -> tuple[object, ...]:
        elements = max((math.prod(tensor.shape) for tensor in each.inputs), default=0)
        drawbacks = not each.explained, each.partial is not None
        return each.id, *drawbacks, -elements, -each.cycles, each.driver, each.number

    every = sorted(operators, key=rank)
    first = sorted(leading(every), key=lambda x: -max((win.gain for win in wins(x)), default=1))
    shown = set(map(id, first))
    return (*first, *(each for each in every if id(each) not in shown))


def leading(operators: Sequence[Operator]) -> list[Operator]:
    """The call that stands for each operator, which is the first with its id."""
    firsts: dict[str, Operator] = {}
    for operator in operators:
        firsts.setdefault(operator.id, operator)
    return list(firsts.values())


def wins(operator: Operator) -> list[Win]:
    """What would make an operator noticeably faster, the best first. A wrong one has none."""
    if operator.verified is False:
        return []
    found = [Win(each.gain, each) for each in operator.findings if each.gain]
    found += (each for each in _kernel_wins(operator) if each.gain >= LEAST_OPERATOR_GAIN)
    return sorted(found, key=lambda win: -win.gain)


def is_near_limit(operator: Operator) -> bool:
    return any(found.rule == "near-limit" for found in operator.findings)


def with_cases(operators: Sequence[Operator], rows: Sequence[KernelResult]) -> list[Operator]:
    """Adds what the kernels' own cases know: whether they are right, and the tuner's gains."""
    cases: dict[tuple[str | None, str], Case] = {}
    for row in rows:
        for case in row.cases:
            cases.setdefault((row.id, case.run_id), case)
    return [_with_cases(each, cases) for each in operators]


def _with_cases(operator: Operator, cases: dict[tuple[str | None, str], Case]) -> Operator:
    def tuned(step: OperatorStep) -> OperatorStep:
        case = cases.get((step.kernel, operator.driver))
        is_its_launch = case is not None and case.cycles == step.cycles
        return (
            replace(step, tuned_gain=case.tuned.gain)
            if case and case.tuned and is_its_launch
            else step
        )

    own = [cases.get((kernel, operator.driver)) for kernel in operator.kernels]
    verdicts = {case.verified if case else None for case in own}
    verified = False if False in verdicts else True if verdicts == {True} else None
    checked = {case.verification.driver for case in own if case and case.verification}
    return replace(
        operator,
        steps=tuple(map(tuned, operator.steps)),
        verified=verified,
        verified_elsewhere=verified is not None and checked != {operator.driver},
    )


def _kernel_wins(operator: Operator) -> Iterator[Win]:
    """Yields each kernel's better cure: that of its first finding, or the tuner's."""
    for name in dict.fromkeys(step.name for step in operator.steps if step.kind == "kernel"):
        own = [step for step in operator.steps if step.name == name and step.cycles]
        by_rule, tuned = Counter[str](), 0.0
        findings: dict[str, Finding] = {}
        for step in own:
            if step.finding and step.finding.gain:
                by_rule[step.finding.rule] += round(cycles_saved(step, step.finding.gain))
                findings.setdefault(step.finding.rule, step.finding)
            tuned += cycles_saved(step, step.tuned_gain or 1)
        cures: list[tuple[float, Finding | None]] = [(tuned, None)]
        cures += ((saved, findings[rule]) for rule, saved in by_rule.items())
        saved, finding = max(cures, key=lambda cure: cure[0])
        if saved > 0:
            yield Win(gain_from_saving(operator, saved), finding, name)


def cycles_saved(step: OperatorStep, gain: float) -> float:
    return (step.cycles or 0) * (1 - 1 / gain)


def gain_from_saving(operator: Operator, cycles: float) -> float:
    return operator.cycles / max(operator.cycles - cycles, 1)
