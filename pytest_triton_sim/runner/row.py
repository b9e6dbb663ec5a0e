"""Measures one kernel: chooses each case, tunes it if that is asked for, and builds the row."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from pytest_triton_sim.backends.offline.backend import OfflineBackend
from pytest_triton_sim.backends.protocol import Backend
from pytest_triton_sim.diagnosis.notes import word_reason
from pytest_triton_sim.measure.measurer import Measurer
from pytest_triton_sim.model import WORST_FIRST, Case, Cause, KernelResult, Note, Source
from pytest_triton_sim.recording.driver_runs import DriverRun
from pytest_triton_sim.runner.choose import Choice, choose
from pytest_triton_sim.runner.to_case import to_case
from pytest_triton_sim.tuner.tune import Tuning, tune


@dataclass(frozen=True)
class RowOptions:
    """What the user asked for, beyond one measurement for each case."""

    #: The device, which takes over what is too large to simulate.
    board: Backend | None = None
    #: Whether every autotune config is measured and ranked.
    all_configs: bool = False
    #: The back end on whose estimates each case is tuned.
    tune_on: OfflineBackend | None = None
    #: Notes that hold for every case.
    notes: Sequence[Note] = ()


def measure_kernel(
    cases: Iterable[Iterable[DriverRun]], measurer: Measurer, options: RowOptions
) -> KernelResult:
    """The kernel's row. Each of the `cases` is a driver's run, followed by smaller ones to try.

    There must be at least one case.
    """
    board = replace(measurer, backend=options.board) if options.board else None
    built: list[tuple[Case, Choice]] = []
    # Two markers of one test may give the same shape, and so the same id.
    numbers: Counter[str] = Counter()
    for runs in cases:
        choice = choose(runs, measurer, board, options.all_configs)
        numbers[choice.shown.run.id] += 1
        tuning = _tune(choice, options.tune_on)
        built.append((to_case(choice, numbers[choice.shown.run.id], tuning, options.notes), choice))
    worst, its_choice = min(built, key=lambda pair: WORST_FIRST.index(pair[0].status))
    row = KernelResult.of(measurer.kernel, worst.status, worst.reason, _cause(its_choice))
    return replace(
        row,
        cases=tuple(case for case, _ in built),
        sources=_sources([choice for _, choice in built], measurer),
    )


def _tune(choice: Choice, offline: OfflineBackend | None) -> Tuning | None:
    if offline is None or choice.shown.best is None:
        return None
    timeout = choice.shown.run.timeout or choice.measurer.timeout
    return tune(choice.shown.best, replace(choice.measurer, timeout=timeout), offline)


def _cause(choice: Choice) -> Cause | None:
    """The cause of a failure that is the offline tools' and not the kernel's."""
    failure = choice.shown.failure
    if failure and failure.kind == "tool-limit" and choice.measurer.estimates:
        return Cause("tool-limit", word_reason(failure))
    return None


def _sources(choices: Sequence[Choice], measurer: Measurer) -> tuple[Source, ...]:
    """The text of each jit function that a case's launch runs."""
    launches = [best.launch for choice in choices if (best := choice.shown.best)]
    found = [
        Source(measurer.shown(function.file), function.line, function.source)
        for launch in launches
        for function in launch.functions
    ]
    return tuple(dict.fromkeys(found))
