"""Has a `ModelNew` compared with its `Model`: on its listed inputs, or else on smaller ones."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from pytest_triton_sim.diagnosis.notes import word_note
from pytest_triton_sim.diagnosis.rules import MAX_PROGRAMS
from pytest_triton_sim.discovery.limits import LIMITS
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.measure.checker import Checker
from pytest_triton_sim.model import Note
from pytest_triton_sim.recording.driver_runs import launch_files
from pytest_triton_sim.recording.judging import Judge, Judged, is_too_costly
from pytest_triton_sim.recording.model_coverage import ModelCoverage
from pytest_triton_sim.recording.operator_runs import reference_of
from pytest_triton_sim.recording.policy.cases import CaseSource
from pytest_triton_sim.recording.policy.shrinking import Sizes, kept_size, smaller_sizes
from pytest_triton_sim.recording.steps import Experiment
from pytest_triton_sim.standin.limits import LIMITS as STAND_IN_LIMITS


@dataclass(frozen=True)
class ModelJudge:
    """Judges one kernel of a generated operator."""

    judge: Judge
    checker: Checker | None
    experiment: Experiment
    #: Says whether some passes do all that a run's launch of the kernel does.
    covers: Callable[[Sequence[Judged], CaseSource], bool]

    def judge_all(self, known: Sequence[CaseSource]) -> list[Judged]:
        """Judges the affordable runs, the smallest first, and shrinks the largest if need be."""
        excesses = [self._excess(each) for each in known]
        sums = itertools.accumulate(excess if excess <= 1 else 0 for excess in excesses)
        steps = [
            each.run.step
            for each, excess, so_far in zip(known, excesses, sums, strict=True)
            if excess <= 1 and so_far - excess <= 1
        ]
        found = self.judge.judge_all(steps, self.experiment) if steps else []
        largest = known[-1]
        was_judged = any(
            x.run.step.id == largest.run.step.id and not is_too_costly(x) for x in found
        )
        if was_judged or _has_mismatch(found) or self.covers(found, largest):
            return found
        return found + self._shrunk(largest, max(excesses[-1], 1), found)

    def _shrunk(self, source: CaseSource, excess: float, earlier: Sequence[Judged]) -> list[Judged]:
        """Tries sizes until one is a mismatch, or those that pass do all that the run does."""
        passes: list[Judged] = []
        unjudged: list[Judged] = []
        ways = list(self._ways(source, excess))
        for number, sizes in enumerate(ways):
            judged = self._at(source, sizes)
            if judged.is_right is False:
                return [self._confirmed(judged, source, sizes, ways[:number] + ways[number + 1 :])]
            (passes if judged.is_right else unjudged).append(judged)
            if self.covers([*earlier, *passes], source) or _holds_at_any_size(judged):
                break
        return passes or sorted(unjudged, key=is_too_costly)[:1]

    def _ways(self, source: CaseSource, excess: float) -> Iterator[Sizes]:
        """Yields each way to shrink a run: first far, which is quick, and then less far."""
        shapes = source.run.step.input_shapes
        far, near = (smaller_sizes(shapes, excess * each) for each in LIMITS.further_shrinking)
        every = itertools.chain.from_iterable(itertools.zip_longest(far, near))
        return itertools.islice(filter(None, dict.fromkeys(every)), LIMITS.max_shrunk_runs)

    def _confirmed(
        self, wrong: Judged, source: CaseSource, sizes: Sizes, others: Sequence[Sizes]
    ) -> Judged:
        """A mismatch stands unless the operator may be written for the listed size."""
        runs = ModelCoverage(self.judge.recordings, self.checker, [source]).runs_of(wrong.run.step)
        launches = [launch_files(x, each)[0].launch for x in runs for each in x.run.recorded]
        numbers = {number for each in launches for number in _numbers_in(each)}
        if kept := kept_size(numbers, source.run.step.input_shapes, sizes):
            return Judged(wrong.run, None, word_note(Note("model-fixed-number", {"number": kept})))
        apart = next((each for each in others if not dict(each).keys() & dict(sizes)), None)
        if apart and self._at(source, apart).is_right:
            why = Note("model-sizes-disagree", {"failure": wrong.reason})
            return Judged(wrong.run, None, word_note(why))
        return wrong

    def _at(self, source: CaseSource, sizes: Sizes) -> Judged:
        limit = LIMITS.shrunk_grid_limit if _fills_the_grid(source) else None
        changes = [f"{old} cut to {new}" for old, new in sizes]
        changes += [f"at most {limit} programs"] if limit else []
        id = f"{source.run.step.id} with {', '.join(changes)}"
        step = replace(source.run.step, id=id, resized=sizes, grid_limit=limit)
        judged = self.judge.judge_all([step], self.experiment)[0]
        is_finished = judged.run.outcome == "passed" and not judged.run.ending.reason
        if is_finished and self.judge.place not in judged.run.ending.launches:
            return Judged(judged.run, None, word_note(Note("model-other-path")))
        return judged

    def _excess(self, source: CaseSource) -> float:
        """How many times too large a run is for the interpreter, or its `Model` for the CPU."""
        run, operations = source.run, 0
        for launch, times in zip(run.recorded, run.ending.repeats, strict=False):
            file = launch_files(source, launch)[0]
            checked = self.checker and self.checker.check(file, launch.empties)
            operations += times * checked.operations if checked else 0
        calls = filter(None, (*run.trace.calls, reference_of(self.judge.recordings, source)))
        actions = [action for call in calls for action in call.actions]
        return max(
            operations / LIMITS.max_test_operations,
            max((x.elements for each in actions for x in each.uses), default=0)
            / LIMITS.max_model_elements,
            max((each.macs for each in actions), default=0) / STAND_IN_LIMITS.product_macs,
        )


def _fills_the_grid(source: CaseSource) -> bool:
    """Whether host code caps a grid at the device's limit, and no kernel counts on that figure."""
    launches = [launch_files(source, each)[0].launch for each in source.run.recorded]
    is_in_kernel = any(MAX_PROGRAMS in _literals_in(each) for each in launches)
    return any(MAX_PROGRAMS in each.grid for each in launches) and not is_in_kernel


def _literals_in(launch: Launch) -> list[object]:
    trees = (ast.parse(function.source) for function in launch.functions)
    return [x.value for tree in trees for x in ast.walk(tree) if isinstance(x, ast.Constant)]


def _numbers_in(launch: Launch) -> list[float]:
    """The numbers that a launch is given or holds, but for the sizes of its tiles."""
    tiles = launch.facts.sizes
    values = [value for name, value in launch.scalars.items() if name not in tiles]
    values += [value for function in launch.functions for value in function.globals.values()]
    values += [each.get("value") for each in values if isinstance(each, dict)]  # Constexprs.
    return [each for each in (*values, *_literals_in(launch)) if isinstance(each, int | float)]


def _has_mismatch(judged: Sequence[Judged]) -> bool:
    return any(each.is_right is False for each in judged)


def _holds_at_any_size(judged: Judged) -> bool:
    """Whether other sizes would give no verdict either."""
    why = judged.run.ending.checks.unjudged
    kinds = (
        "no-model",
        "model-random",
        "model-state-unused",
        "model-type",
        "native-reference",
        "uninterpretable",
    )
    return why is not None and why.kind in kinds
