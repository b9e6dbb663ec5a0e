"""Turns each case that the policy chose into a `LaunchSource` for the runner."""

from __future__ import annotations

import functools
import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pytest_triton_sim.backends.protocol import Application
from pytest_triton_sim.diagnosis.notes import word_note
from pytest_triton_sim.discovery.marker import covers
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.launch_source import LaunchSource, StoredLaunch
from pytest_triton_sim.model import Case, Driver, Kernel
from pytest_triton_sim.recording import reasons, supervise
from pytest_triton_sim.recording.job import RerunTarget
from pytest_triton_sim.recording.journal import Journal
from pytest_triton_sim.recording.policy import cases
from pytest_triton_sim.recording.policy.cases import Choice, SearchResult
from pytest_triton_sim.recording.policy.launches import can_be_summed, kind_of
from pytest_triton_sim.recording.recordings import Recordings
from pytest_triton_sim.recording.steps import RecordedLaunch, Step

_STOPPED = {"failed": "broke", "skipped": "was skipped", "timeout": "timed out"}


def launch_sources(
    recordings: Recordings, kernel: Kernel, search: SearchResult, earlier: Sequence[Case]
) -> list[LaunchSource]:
    """One source for each of a kernel's cases. `earlier` are its cases in the baseline."""
    place = recordings.place(kernel)

    def source(choice: Choice, own: list[Case]) -> LaunchSource:
        run, step, blank = choice.run, choice.run.step, _blank_case(choice, kernel, recordings)
        has_total = any(cases.as_required(old).has_total for old in own)
        needs_total = has_total or blank.max_cycles is not None
        launches = _stored_launches(recordings, choice, place)
        total = max(run.ending.launches.get(place, 0), len(launches))
        gap = run.ending.reason if run.outcome == "passed" else ""
        if not gap and run.ending.deciding_guess:
            gap = word_note(run.ending.deciding_guess)
        if not can_be_summed([launch.count for launch in launches], total, needs_total):
            launches, gap = launches[:1], "too many of them differ"
        return LaunchSource(
            blank,
            launches,
            total,
            gap,
            needs_total,
            timeout=step.marker.timeout if step.marker else None,
            earlier=own or earlier,
            note=step.note,
            made_up=step.made_up,
            smaller=lambda: smaller(choice, own),
            may_give_way=recordings.shapes == "large" and not (own or step.marker),
        )

    def smaller(choice: Choice, own: list[Case]) -> LaunchSource | None:
        retry = cases.after_timeout(choice, search.explored)
        if isinstance(retry, Step):
            recording = recordings.record_step(choice.recording.candidate, retry)
            retry = cases.largest(recording, recording.runs[-1], place)
        return source(retry, own) if retry else None

    return [
        source(choice, [old for old in earlier if cases.as_required(old).matches(choice.run.step)])
        for choice in search.choices
    ]


def _blank_case(choice: Choice, kernel: Kernel, recordings: Recordings) -> Case:
    step, ending = choice.run.step, choice.run.ending
    ids = recordings.kernel_ids
    stopped = f"{_STOPPED.get(ending.outcome, ending.outcome)}: {ending.reason}".rstrip(": ")
    driver = Driver(
        step.function or step.id,
        choice.recording.candidate.kind,
        step.parameters,
        step.digest,
        marked=step.marker is not None,
        stopped=None if ending.outcome == "passed" else stopped,
        kernels={ids[place]: count for place, count in ending.launches.items() if place in ids},
    )
    # A test's launch serves also for the kernels that its marker does not name.
    is_budgeted = step.marker and covers(step.marker.kernels, kernel.id, kernel.name)
    budget = step.budget if is_budgeted else None
    blank = Case(step.id, "missing", shape=step.shape, max_cycles=budget, driver=driver)
    status, reason = reasons.of_run(choice.run)
    return blank if choice.launch else replace(blank, status=status, reason=reason)


def _stored_launches(recordings: Recordings, choice: Choice, place: str) -> list[StoredLaunch]:
    """The run's launches of the kernel: the chosen one, then the others, smallest first."""
    run = choice.run
    shows_all = recordings.shapes == "all" and not run.step.marker
    counts = dict(zip(run.recorded, run.ending.repeats, strict=False))  # A crash leaves none.
    by_signature: Counter[int] = Counter()
    for launch in run.recorded:
        by_signature[launch.signature] += counts.setdefault(launch, 1)
    return [
        StoredLaunch(
            [Path(choice.recording.folder, name) for name in launch.files],
            launch.elements,
            functools.partial(_rerun, recordings, choice, launch),
            counts[launch],
            by_signature[launch.signature],
            launch.guess,
            shows_all and choice.launch is not None and kind_of(launch) != kind_of(choice.launch),
            launch.notes,
        )
        for launch in sorted(run.launches_of(place), key=lambda x: (x != choice.launch, x.elements))
    ]


def _rerun(
    recordings: Recordings, choice: Choice, stored: RecordedLaunch, launch: Launch
) -> Application:
    """The command that makes a launch again, for the simulator."""
    folder = str(recordings.folder / f"rerun-{uuid.uuid4().hex[:8]}")
    symbol, receipt = launch.symbol, Path(folder, "returned")
    # The name may start one of CANN's own kernels, such as `Add_...` or `aclnn...`.
    if stored.shadowed or symbol[0].isupper() or "aclnn".startswith(symbol):
        symbol += "__simulated"
    used = {other.place: other.config for other in reversed(choice.run.recorded)}
    used[stored.place] = launch.config
    configs = {place: config for place, config in used.items() if config is not None}
    job = replace(
        recordings.job(choice.recording.candidate),
        setup=replace(recordings.setup, device=True),
        folder=folder,
        step=choice.run.step,
        target=RerunTarget(stored.place, stored.ordinal, symbol, configs, str(receipt)),
    )

    def failure() -> str | None:
        return next((run.ending.reason for run in Journal(folder).runs if run.broke), None)

    environment, cwd = supervise.prepare(job), Path(job.setup.cwd)
    return Application(supervise.CHILD_ARGUMENTS, environment, cwd, symbol, receipt, failure)
