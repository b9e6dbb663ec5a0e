"""Finds what an operator could win between its steps. The findings have no words yet."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath

from pytest_triton_sim.diagnosis import rules
from pytest_triton_sim.estimator.costs import CostModel
from pytest_triton_sim.model import Bound, Figures, Finding
from pytest_triton_sim.operators import fusion
from pytest_triton_sim.operators.dataflow import Dataflow, Value
from pytest_triton_sim.operators.fusion import Group
from pytest_triton_sim.operators.steps import Form, PricedStep

#: The names and lines that a finding spells out.
_LISTED = 4


def find(
    flow: Dataflow, bound: Bound | None, tensors: Sequence[str], costs: CostModel
) -> list[Finding]:
    """`near-limit`, or else the findings by their gain. `tensors` has each storage's name."""
    if bound and rules.is_near(bound):
        return [Finding("near-limit", 1 / bound.fraction, rules.NEAR, figures={"kind": "operator"})]
    total = sum(step.cycles or 0 for step in flow.steps)
    found = []
    for groups, finding in (*_torch_work(flow, costs), *_fusable(flow, costs)):
        left = total - sum(group.saving for group in groups)
        gain = total / max(left, bound.cycles if bound else 1)
        finding = replace(finding, gain=gain, value=_cycles(flow, finding.steps) / total)
        found.append(_with_places(_with_tensors(finding, flow, groups, tensors), flow))
    worthwhile = [each for each in found if (each.gain or 0) >= rules.LEAST_OPERATOR_GAIN]
    return sorted(worthwhile, key=lambda each: -(each.gain or 0))


def _torch_work(flow: Dataflow, costs: CostModel) -> Iterator[tuple[list[Group], Finding]]:
    """Yields one finding for all of torch's steps that a kernel could do, with their groups."""
    groups = fusion.find_groups(flow, costs, lambda value, later: True, most_kernels=1)
    if not groups:
        return
    groups.sort(key=lambda group: -group.saving)
    numbers = [n for group in groups for n in group.steps if not flow.steps[n].is_kernel]
    numbers.sort(key=lambda number: -(flow.steps[number].cycles or 0))
    steps = [flow.steps[number] for number in numbers]
    hosts = [host for group in groups if (host := fusion.host_of(flow, group.steps))]
    figures: Figures = {
        "steps": _counted(step.name for step in steps),
        "kind": _kind_of_work(steps) if hosts else "alone",
    }
    if hosts:
        figures |= {"host": hosts[0].name, "hosts": _listed(host.name for host in hosts)}
    yield groups, Finding("torch-work", figures=figures, steps=tuple(numbers))


def _kind_of_work(steps: Sequence[PricedStep]) -> str:
    """Which advice suits some steps of torch's."""
    kinds = {step.action.kind for step in steps}
    if "transpose" in kinds:
        return "transpose"
    return kinds.pop() if kinds in ({"copy"}, {"cast"}, {"fill"}) else ""


def _fusable(flow: Dataflow, costs: CostModel) -> Iterator[tuple[list[Group], Finding]]:
    """Yields a finding for each set of kernels that could be one, with their groups."""
    # The rounds of a loop in host code make the same group again, and one edit fuses them all.
    alike: dict[object, list[Group]] = defaultdict(list)
    for group in fusion.find_groups(flow, costs, lambda value, later: not value.is_output):
        steps = [flow.steps[number] for number in group.steps]
        if sum(step.is_kernel for step in steps) > 1 and any(_dropped(flow, [group])):
            alike[tuple((x.name, x.action.file, x.action.line) for x in steps)].append(group)
    for groups in alike.values():
        steps = [flow.steps[number] for number in groups[0].steps]
        host = fusion.host_of(flow, groups[0].steps)
        assert host is not None
        others = _listed(_name(step) for step in steps if step.name != host.name)
        kind = "product" if host.form is Form.PRODUCT else ""
        figures: Figures = {
            "steps": _counted(map(_name, steps)),
            "host": host.name,
            "others": others,
            "kind": kind if others else "repeated",
        }
        numbers = tuple(number for group in groups for number in group.steps)
        yield groups, Finding("fusable", figures=figures, steps=numbers)


def _with_tensors(
    finding: Finding, flow: Dataflow, groups: Sequence[Group], names: Sequence[str]
) -> Finding:
    """Adds the tensors that some groups would no longer pass through memory."""
    dropped = sorted(_dropped(flow, groups), key=lambda value: -value.use.size)
    numbers = tuple(dict.fromkeys(value.use.storage for value in dropped))
    figures: Figures = {"bytes": sum(value.use.size for value in dropped)}
    if numbers:
        needed = {x.use.storage for own in flow.writes for x in own if x.is_output}
        figures["tensors"] = _listed(
            f"the interim values of {names[n]}" if n in needed else names[n] for n in numbers
        )
    return replace(finding, figures=finding.figures | figures, drops=numbers)


def _with_places(finding: Finding, flow: Dataflow) -> Finding:
    """Adds the lines of a finding's steps. The first is the finding's own."""
    actions = [flow.steps[number].action for number in finding.steps]
    places = dict.fromkeys((each.file, each.line) for each in actions if each.file)
    figures = finding.figures | {"lines": _places(list(places)) or "no line of yours"}
    first = actions[0]
    return replace(finding, file=first.file, line=first.line, text=first.text, figures=figures)


def _cycles(flow: Dataflow, numbers: Iterable[int]) -> int:
    return sum(flow.steps[number].cycles or 0 for number in numbers)


def _name(step: PricedStep) -> str:
    return step.name if step.is_kernel else f"torch's {step.name}"


def _dropped(flow: Dataflow, groups: Sequence[Group]) -> Iterator[Value]:
    for group in groups:
        values = (value for number in group.steps for value in flow.writes[number])
        yield from (value for value in values if flow.stays_in(value, group.steps))


def _places(places: Sequence[tuple[str | None, int | None]]) -> str:
    """Spells the first few of some lines, as `ops.py:3 and 7`."""
    shown, spelt = sorted(places[:_LISTED], key=lambda x: (x[0] or "", x[1] or 0)), []
    for number, (file, line) in enumerate(shown):
        is_same_file = number and shown[number - 1][0] == file
        spelt.append(str(line) if is_same_file else f"{PurePath(file or '').name}:{line}")
    return _joined(spelt, len(places) - len(shown))


def _counted(names: Iterable[str]) -> str:
    return _listed(name if n == 1 else f"{name} x{n:,}" for name, n in Counter(names).items())


def _listed(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return _joined(distinct[:_LISTED], len(distinct[_LISTED:]))


def _joined(names: list[str], more: int) -> str:
    *first, last = [*names, f"{more:,} more"] if more else names or [""]
    return f"{', '.join(first)} and {last}" if first else last
