"""Gets the operators of the runs that a kernel's cases come from, once for all workers."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import filelock

from pytest_triton_sim import chips
from pytest_triton_sim.backends.protocol import Backend
from pytest_triton_sim.diagnosis.operators import fullest
from pytest_triton_sim.discovery.limits import LIMITS
from pytest_triton_sim.estimator.costs import CostModel
from pytest_triton_sim.measure.measurer import Measurer
from pytest_triton_sim.model import MEASURED, Case, Kernel, KernelResult, Operator
from pytest_triton_sim.recording.operator_runs import OperatorRuns, TracedLaunch
from pytest_triton_sim.recording.policy.cases import CaseSource
from pytest_triton_sim.runner.operators import OperatorRunner
from pytest_triton_sim.workspace.folders import Workspace


@dataclass(frozen=True)
class RunOperators:
    runs: OperatorRuns
    workspace: Workspace
    backend: Backend
    #: Gives a kernel's measurer, or else the reason why this run leaves it out.
    measurer_for: Callable[[Kernel], Measurer | str]
    shown: Callable[[str], str]
    all_configs: bool
    #: Whether a launch of a run may compile slowly, and its kernel's own item will measure it.
    is_left_to_its_item: Callable[[TracedLaunch, CaseSource], bool]
    #: This worker's results so far, as most kernels share their runs with others.
    _known: dict[str, list[Operator]] = field(default_factory=dict)
    _long: dict[object, list[str]] = field(default_factory=dict)
    _launched: set[str] = field(default_factory=set)

    def take_launched(self) -> set[str]:
        """The ids of the kernels in the operators that were given since the last call."""
        taken = set(self._launched)
        self._launched.clear()
        return taken

    def of(self, row: KernelResult, sources: Sequence[CaseSource]) -> tuple[Operator, ...]:
        """The operators of the runs behind a row's cases."""
        # Kernels of one module share their runs. So first take those that no other worker is at.
        for source in sources:
            with contextlib.suppress(filelock.Timeout):
                list(self._of_source(row, source, waits=False))
        return fullest(x for source in sources for x in self._of_source(row, source, waits=True))

    def _of_source(self, row: KernelResult, source: CaseSource, waits: bool) -> Iterator[Operator]:
        cases = [case for case in row.cases if case.run_id == source.run.step.id]
        if source.run.trace.calls and cases and all(map(self._is_affordable, cases)):
            origin = cases[0].driver and replace(cases[0].driver, kernels={}, operator=())
            explains = any(case.explained for case in cases)
            for operator in self._of_run(source, explains, self._left_out(row, source), waits):
                self._launched.update(operator.kernels)
                yield replace(operator, origin=origin)

    def _is_affordable(self, case: Case) -> bool:
        """Whether the other launches of a case's run are worth measuring."""
        if case.shrunk or case.status == "timeout":
            return False
        has_failed = case.status not in (*MEASURED, "not-triggered")
        return self.backend.evidence == "estimate" or not has_failed

    def _left_out(self, row: KernelResult, source: CaseSource) -> list[str]:
        """The ids of a run's long kernels, unless the row is one. Their items give the totals."""
        if source.run_key not in self._long:
            launches = self.runs.describe(source).launches
            long = {each.kernel.id for each in launches if self.is_left_to_its_item(each, source)}
            self._long[source.run_key] = sorted(long)
        return [] if row.id in self._long[source.run_key] else self._long[source.run_key]

    def _of_run(
        self, source: CaseSource, explains: bool, left_out: list[str], waits: bool
    ) -> list[Operator]:
        most_elements = None
        if self.backend.evidence == "simulator" and not source.run.step.marker:
            most_elements = max(source.size, LIMITS.ideal_elements)
        identity = repr((source.run_key, explains, most_elements, left_out))
        key = hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:32]

        def measurer_for(kernel: Kernel) -> Measurer | str:
            return "it is slow to compile" if kernel.id in left_out else self.measurer_for(kernel)

        def build() -> list[Operator]:
            return OperatorRunner(
                self.runs.describe(source),
                measurer_for,
                CostModel(chips.nearest_chip(self.backend.soc)),
                self.shown,
                explains,
                self.all_configs,
                most_elements,
            ).operators()

        if key not in self._known:
            self._known[key] = self.workspace.once(f"operators-{key}", list[Operator], build, waits)
        return self._known[key]
