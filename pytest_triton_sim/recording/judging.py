"""Interprets a kernel's drivers, and runs a step again to see why it failed or whether it holds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pytest_triton_sim.diagnosis import wording
from pytest_triton_sim.diagnosis.notes import word_note
from pytest_triton_sim.discovery.drivers import Candidate
from pytest_triton_sim.discovery.limits import LIMITS
from pytest_triton_sim.model import Note, Order
from pytest_triton_sim.recording.recordings import Recordings
from pytest_triton_sim.recording.steps import Experiment, Step, StepRun, Want

_OTHER_ORDERS: tuple[Order, ...] = ("reverse", "shuffled")


@dataclass(frozen=True)
class Judged:
    """What one step says of one kernel."""

    run: StepRun
    is_right: bool | None
    #: The mismatch, or why the step cannot tell.
    reason: str = ""
    #: How the step was run, if it passed.
    experiment: Experiment = field(default_factory=Experiment)


def is_too_costly(judged: Judged) -> bool:
    why = judged.run.ending.checks.unjudged
    return why is not None and why.kind == "too-costly"


@dataclass(frozen=True)
class Judge:
    """Judges the kernel at `place` by the drivers in one file."""

    recordings: Recordings
    place: str
    file: Candidate

    def judge_all(self, steps: Sequence[Step], experiment: Experiment) -> list[Judged]:
        """Judges the affordable steps of one driver, up to the first that is a mismatch."""
        runs = self.recordings.verify(self.file, Want(steps=tuple(steps)), experiment).runs
        found: list[Judged] = []
        for run in [each for each in runs if each.step.kind != "import"] or runs[:1]:
            found.append(self._confirmed(run, experiment, self._is_worth_reordering(run, found)))
            if found[-1].is_right is False:
                break
        return found

    def doubt_pass(self, passed: Judged) -> Note | None:
        """Why a pass shows nothing, unless its step fails once the kernel's results are spoilt."""
        spoilt = self._again(passed.run.step, replace(passed.experiment, spoils=self.place))
        ending = spoilt.run.ending
        has_crashed = self.place not in ending.launches
        if ending.outcome == "failed" and not has_crashed and not is_too_costly(spoilt):
            return None
        if ending.outcome == "passed" and not ending.reason:
            return Note("too-lenient")
        return Note("spoilt-run-stopped", {"why": spoilt.reason})

    def doubt_values(self, passed: Judged) -> Note | None:
        """Says if a `ModelNew` has passed only thanks to the values that its task lists."""
        if self.file.kind != "generated":
            return None
        varied = self._again(passed.run.step, replace(passed.experiment, varies=True))
        ending = varied.run.ending
        if varied.is_right or ending.outcome == "skipped":  # There was nothing to vary.
            return None
        if ending.checks.wrong:
            return Note("model-varied", {"failure": ending.reason})
        return Note("model-varied-stopped", {"why": varied.reason})

    def read(self, run: StepRun) -> Judged:
        """What a run says by itself."""
        place, ending, checks = self.place, run.ending, run.ending.checks
        if place in checks.wrong:
            return Judged(run, False, self._word_mismatch(run))
        if place in checks.strays:
            why = Note("stray-store", {"tensor": checks.strays[place]})
        elif place in checks.checked:
            return Judged(run, True)
        elif checks.unjudged:
            why = checks.unjudged
        elif checks.wrong and place not in checks.wrong:
            why = Note("fails-for-others", {"failure": ending.reason})
        elif ending.outcome != "passed":
            why = Note("driver-stopped", {"how": f"{ending.outcome}: {ending.reason}".rstrip(": ")})
        else:
            why = Note("nothing-asserted" if place in ending.launches else "not-launched-again")
        return Judged(run, None, word_note(why))

    def _is_worth_reordering(self, run: StepRun, earlier: Sequence[Judged]) -> bool:
        """Whether a run is cheap, or does what none has done that passed in every order."""
        new = set(run.ending.checks.coverage.get(self.place, ()))
        for checks in (each.run.ending.checks for each in earlier if each.is_right):
            if checks.may_depend_on_order:
                new.difference_update(checks.coverage[self.place])
        return bool(new) or run.ending.checks.operations <= LIMITS.always_reordered_operations

    def _confirmed(self, run: StepRun, experiment: Experiment, reorders: bool) -> Judged:
        judged = self.read(run)
        if judged.is_right is False:
            # It may need what an earlier test leaves behind, or a reference as exact as an NPU's.
            experiment = replace(experiment, follows_earlier_tests=True, sums_in_float32=True)
            again = self._again(run.step, experiment)
            if again.run.outcome == "passed" and not again.run.ending.reason:
                judged = again
        if judged.is_right is False and run.step.widened and not self._follows_size(run.step):
            why = Note("fails-widened", {"failure": judged.reason})
            return Judged(judged.run, None, word_note(why))
        if judged.is_right is False:
            return self._with_cause(judged, experiment)
        reorders |= judged.run is not run
        if judged.is_right and judged.run.ending.checks.may_depend_on_order and reorders:
            for order in _OTHER_ORDERS:
                other = self._again(run.step, replace(experiment, order=order))
                if not other.is_right:
                    why = Note("other-order", {"order": order, "why": other.reason})
                    return Judged(judged.run, other.is_right, word_note(why))
        return replace(judged, experiment=experiment)

    def _follows_size(self, widened: Step) -> bool:
        """Whether a test passes at another width that it does not have, so that any may do."""
        steps = (replace(widened, widened=widened.widened // n) for n in LIMITS.narrower_by)
        want = Want(steps=tuple(steps), is_repeat=True)
        runs = self.recordings.verify(self.file, want, Experiment(sums_in_float32=True)).runs
        return any(run.step.widened and run.ending.checks.checked for run in runs)

    def _with_cause(self, judged: Judged, experiment: Experiment) -> Judged:
        """Names the doubtful operation behind a mismatch, if computing that otherwise ends it."""
        doubts = judged.run.ending.checks.doubts
        other_way = replace(experiment, takes_other_way=True)
        if not doubts or not self._again(judged.run.step, other_way).is_right:
            return judged
        # Devices are known to get a sum of booleans wrong. The others they may get right.
        faults = [each for each in doubts if each.kind == "doubt-booleans"]
        cause = replace((faults or doubts)[0], figures={"failure": judged.reason})
        return Judged(judged.run, False if faults else None, word_note(cause))

    def _again(self, step: Step, experiment: Experiment) -> Judged:
        want = Want(steps=(step,), is_repeat=True)
        runs = self.recordings.verify(self.file, want, experiment).runs
        return self.read(runs[-1] if runs and runs[-1].step.id == step.id else StepRun(step))

    def _word_mismatch(self, run: StepRun) -> str:
        ids = self.recordings.kernel_ids
        others = [
            ids[each] for each in run.ending.checks.wrong if each != self.place and each in ids
        ]
        if not others or self.file.kind == "generated":  # A Model is always held to all of them.
            return run.ending.reason
        names = wording.some([each.rpartition("::")[2] for each in others])
        return word_note(Note("several-suspects", {"failure": run.ending.reason, "others": names}))
