"""Measures every launch of a run's operators, and builds each `Operator` of the report."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from pytest_triton_sim.diagnosis import rules, wording
from pytest_triton_sim.diagnosis.notes import word_note
from pytest_triton_sim.diagnosis.sentences import worded
from pytest_triton_sim.estimator.costs import CostModel
from pytest_triton_sim.measure.measurer import Measurer
from pytest_triton_sim.model import (
    Action,
    Finding,
    Kernel,
    LaunchCost,
    Note,
    Operator,
    OperatorCall,
    OperatorStep,
    OperatorTensor,
    Reference,
    TensorInfo,
    TensorRole,
    TotalEvidence,
    Use,
)
from pytest_triton_sim.operators import findings, steps
from pytest_triton_sim.operators.bound import bound
from pytest_triton_sim.operators.dataflow import Dataflow
from pytest_triton_sim.operators.steps import PricedStep
from pytest_triton_sim.recording.operator_runs import OperatorRun, TracedLaunch
from pytest_triton_sim.runner.autotune import ConfigChoice, choose_config
from pytest_triton_sim.runner.to_case import launch_cost


@dataclass(frozen=True)
class OperatorRunner:
    """Builds the operators of one run."""

    run: OperatorRun
    #: Gives a kernel's measurer, or else the reason why this run leaves it out.
    measurer_for: Callable[[Kernel], Measurer | str]
    costs: CostModel
    #: Gives a path as reports show it.
    shown: Callable[[str], str]
    #: Whether the dearest call of each operator gets its kernels' findings and its tensors.
    explains: bool
    all_configs: bool = False
    #: A launch with a larger tensor is left out, as the simulator would take too long.
    most_elements: int | None = None
    #: What each launch gave, by its index.
    _chosen: dict[int, ConfigChoice | str] = field(default_factory=dict)

    def operators(self) -> list[Operator]:
        built = [(self._build(id, call), call) for id, call in self.run.calls]
        numbers, found = Counter[str](), []
        for operator, call in built:
            dearest = max((x for x, _ in built if x.id == operator.id), key=lambda x: x.cycles)
            if self.explains and operator is dearest:
                operator = self._explained(operator, call)
            numbers[operator.id] += 1
            found.append(replace(operator, number=numbers[operator.id]))
        return found

    def _build(self, id: str, call: OperatorCall) -> Operator:
        pairs = [self._step(action) for action in call.actions]
        priced, listed = [each for each, _ in pairs], tuple(each for _, each in pairs)
        tensors = _tensors(call, priced)
        flow = Dataflow(priced, {*call.given, *call.kept})
        partial = self._why_partial(call, listed)
        least = None if partial else bound(flow, self.costs)
        found = findings.find(flow, least, [each.name for each in tensors], self.costs)
        cycles = sum(step.cycles or 0 for step in listed)
        return Operator(
            id,
            self.run.id,
            cycles,
            listed,
            _evidence(listed),
            partial,
            least,
            tuple(worded(self._located(each)) for each in found),
            tuple(TensorInfo(x.shape, x.dtype) for x in tensors if x.role == "given"),
            calls=call.times,
            torch_share=None if partial else _torch_share(listed),
            reference=self._reference(None if partial else cycles),
            spread=self._spread(call, cycles),
            notes=tuple(map(word_note, (*self.run.notes, *_note_if_mixed(listed)))),
        )

    def _step(self, action: Action) -> tuple[PricedStep, OperatorStep]:
        if action.kind != "launch":
            priced = steps.of_torch(action, self.costs)
            if priced.cycles is None:
                return priced, replace(self._listed(priced), reason="there is no model of its cost")
            return priced, replace(self._listed(priced), evidence="estimate")
        if action.recorded is None:
            priced = steps.of_unmeasured_launch(self.run.names.get(action.name, "a kernel"), action)
            return priced, replace(self._listed(priced), reason="too many of its launches differ")
        kernel, chosen = self.run.launches[action.recorded].kernel, self._choose(action.recorded)
        priced = steps.of_unmeasured_launch(kernel.name, action)
        cost = LaunchCost(1, None, chosen) if isinstance(chosen, str) else launch_cost(chosen)
        if not isinstance(chosen, str) and chosen.best.profile and cost.cycles is not None:
            profile, facts = chosen.best.profile, chosen.best.launch.facts
            priced = steps.of_launch(kernel.name, action, cost.cycles, profile, facts)
        evidence = None if priced.cycles is None else cost.evidence
        listed = self._listed(priced)
        return priced, replace(listed, kernel=kernel.id, reason=cost.reason, evidence=evidence)

    def _listed(self, step: PricedStep) -> OperatorStep:
        action = step.action
        return OperatorStep(
            "kernel" if step.is_kernel else "torch",
            step.name,
            action.file and self.shown(action.file),
            action.line,
            step.cycles,
            does=action.kind,
            backward=action.is_backward,
            reads=tuple(dict.fromkeys(use.storage for use in step.reads)),
            writes=tuple(dict.fromkeys(use.storage for use in step.writes)),
            arithmetic=step.arithmetic,
        )

    def _choose(self, index: int) -> ConfigChoice | str:
        """A launch under its best config, or the reason why it is not measured."""
        if index not in self._chosen:
            traced = self.run.launches[index]
            measurer = self._measurer(traced)
            if isinstance(measurer, str):
                self._chosen[index] = measurer
            else:
                all_configs = self.all_configs and self.explains
                self._chosen[index] = choose_config(
                    traced.launch, measurer, traced.baseline_configs, all_configs
                )
        return self._chosen[index]

    def _measurer(self, traced: TracedLaunch) -> Measurer | str:
        if self.most_elements is not None and traced.launch.recorded.elements > self.most_elements:
            return word_note(Note("larger-not-simulated"))
        measurer = self.measurer_for(traced.kernel)
        if isinstance(measurer, str):
            return measurer
        timeout = self.run.timeout or measurer.timeout
        return replace(measurer, timeout=timeout, explains=False, checker=None)

    def _explained(self, operator: Operator, call: OperatorCall) -> Operator:
        """Adds the tensors, and the first finding of each kernel that is worth working on."""
        spent = Counter[int | None]()
        for action, step in zip(call.actions, operator.steps, strict=True):
            spent[action.recorded] += step.cycles or 0
        least = operator.cycles * (1 - 1 / rules.LEAST_OPERATOR_GAIN)
        firsts = {n: self._first_finding(n) for n in spent if n is not None and spent[n] > least}
        listed = tuple(
            replace(step, finding=firsts.get(action.recorded))
            if action.recorded is not None
            else step
            for action, step in zip(call.actions, operator.steps, strict=True)
        )
        tensors = _tensors(call, [self._step(action)[0] for action in call.actions])
        return replace(operator, explained=True, steps=listed, tensors=tensors)

    def _first_finding(self, index: int) -> Finding | None:
        chosen, measurer = self._choose(index), self._measurer(self.run.launches[index])
        assert isinstance(chosen, ConfigChoice) and isinstance(measurer, Measurer)
        best = chosen.best
        if not best.is_explained:
            best = replace(measurer, explains=True).measure(best.file)
        causes = (each for each in best.findings if each.rule not in rules.WARNINGS)
        return next(map(worded, causes), None)

    def _located(self, finding: Finding) -> Finding:
        return replace(finding, file=finding.file and self.shown(finding.file))

    def _why_partial(self, call: OperatorCall, listed: Sequence[OperatorStep]) -> str | None:
        unknown = list(dict.fromkeys(step.name for step in listed if step.cycles is None))
        if call.gap:
            return word_note(Note(call.gap))
        if unknown:
            return word_note(Note("unknown-steps", {"names": wording.some(unknown)}))
        return word_note(self.run.doubt) if self.run.doubt else None

    def _reference(self, own_cycles: int | None) -> Reference | None:
        call = self.run.reference
        if call is None:
            return None
        priced = [
            steps.of_unmeasured_launch("a kernel", x)
            if x.kind == "launch"
            else steps.of_torch(x, self.costs)
            for x in call.actions
        ]
        cycles = sum(step.cycles or 0 for step in priced)
        unknown = [step.name for step in priced if step.cycles is None]
        unknown += ["its further steps"] if call.gap else []
        speedup = cycles / own_cycles if own_cycles and not unknown else None
        return Reference(cycles, speedup, tuple(dict.fromkeys(unknown)))

    def _spread(self, call: OperatorCall, cycles: int) -> float | None:
        chosen = (self._choose(x.recorded) for x in call.actions if x.recorded is not None)
        costs = [launch_cost(each) for each in chosen if not isinstance(each, str)]
        varying = [(each.cycles or 0) * each.spread.percent for each in costs if each.spread]
        return round(sum(varying) / cycles, 2) if varying and cycles else None


def _tensors(call: OperatorCall, priced: Sequence[PricedStep]) -> tuple[OperatorTensor, ...]:
    """Each storage of a call, by its number."""
    uses: dict[int, list[Use]] = {}
    for action in call.actions:
        for use in action.uses:
            uses.setdefault(use.storage, []).append(use)
    writers = {use.storage: step.name for step in reversed(priced) for use in step.writes}
    tensors = []
    for number, own in sorted(uses.items()):
        largest = max(own, key=lambda use: use.size)
        parameter = next((use.parameter for use in own if use.parameter), None)
        name = call.names.get(number) or parameter
        if name is None:
            name = f"{writers[number]}'s result" if number in writers else "an input"
        role: TensorRole = "kept" if number in call.kept else "temporary"
        if number in call.given:
            role = "given"
        tensors.append(OperatorTensor(name, largest.shape, largest.dtype, largest.size, role))
    return tuple(tensors)


def _evidence(listed: Sequence[OperatorStep]) -> TotalEvidence:
    kinds = {step.evidence for step in listed if step.evidence}
    return "mixed" if len(kinds) > 1 else kinds.pop() if kinds else "estimate"


def _note_if_mixed(listed: Sequence[OperatorStep]) -> Iterator[Note]:
    if _evidence(listed) == "mixed":
        estimated = sum(step.cycles or 0 for step in listed if step.evidence == "estimate")
        measured = sum(step.cycles or 0 for step in listed) - estimated
        yield Note("mixed-evidence", {"estimated": estimated, "measured": measured})


def _torch_share(listed: Sequence[OperatorStep]) -> float | None:
    if any(step.arithmetic is None for step in listed):
        return None
    in_torch = sum(step.arithmetic or 0 for step in listed if step.kind == "torch")
    return in_torch / (sum(step.arithmetic or 0 for step in listed) or 1)
