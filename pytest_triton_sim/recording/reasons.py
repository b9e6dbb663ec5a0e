"""Why a kernel was not launched, in words that say what to do."""

from __future__ import annotations

import textwrap
from collections import Counter
from pathlib import Path

from pytest_triton_sim.model import Kernel, Status
from pytest_triton_sim.recording.journal import Run
from pytest_triton_sim.recording.origins import Recording, Search
from pytest_triton_sim.system.files import relative

Verdict = tuple[Status, str]


def of_run(run: Run) -> Verdict:
    """For a step that should have launched the kernel."""
    if run.outcome == "timeout":
        return "timeout", f"timeout: recording: {run.step.id} {run.reason}"
    if run.outcome == "failed":
        return "failed", f"failed: recording: {run.step.id} broke before the launch: {run.reason}"
    how = "ran without launching it" if run.outcome == "passed" else f"{run.outcome} ({run.reason})"
    return "not-triggered", f"not-triggered: recording: {run.step.id} {how}"


def of_search(kernel: Kernel, search: Search, root: Path) -> Verdict:
    if kernel.inlined:
        return "inlined", "inlined: a device function, measured within the kernels that call it"
    # Only its likeliest driver is blamed: what breaks further away is not the cause.
    near = [r for r in search.recordings if r.candidate.leading or r.candidate.distance is None]
    for recording in near:
        distance = recording.candidate.distance
        if distance is None or distance > (near[0].candidate.distance or 0):
            break
        runs = _runs_towards(recording)
        passed = {run.step.owner for run in runs if run.outcome == "passed"}
        if culprit := next((r for r in runs if r.broke and r.step.owner not in passed), None):
            return of_run(culprit)
        if passed:
            break
    parts = [_account(recording, root) for recording in near]
    parts = parts or ["no test, script or ModelNew in the rootdir reaches it"]
    if search.cut_short:
        parts.append("less likely files were not run")
    namesakes = {
        relative(launch.place.rpartition(":")[0], root)
        for recording in (*search.recordings, *search.obliged)
        for run in recording.journal.runs
        for launch in run.recorded
        if launch.name == kernel.name
    }
    if namesakes:
        parts.append(f"the {kernel.name} that was launched is the one in {min(namesakes)}")
    fix = f'Add a test that launches it, with @pytest.mark.triton_sim("{kernel.name}")'
    return "not-triggered", f"not-triggered: recording: {'; '.join(parts)}. {fix}"


def _runs_towards(recording: Recording) -> list[Run]:
    """The steps that were on their way to the kernel."""
    owners = recording.candidate.leading
    runs = [run for run in recording.journal.runs if not run.step.widened]
    steps = [run for run in runs if run.step.kind != "import"]
    if owners:
        own = [run for run in steps if run.step.owner in (*owners, None)]
        is_off = any(off.owner in owners for off in recording.journal.switched_off)
        steps = own or ([] if is_off or owners != recording.candidate.owners else steps)
    return [run for run in runs if run.step.kind == "import" and run.broke] + (
        steps if owners else []
    )


def _account(recording: Recording, root: Path) -> str:
    name = relative(recording.candidate.file, root)
    name += " as a script" if recording.candidate.kind == "script" else ""
    runs = [r for r in recording.journal.runs if r.step.kind != "import" or r.outcome != "passed"]
    runs = [run for run in runs if not run.step.widened]
    owners = recording.candidate.leading
    own = [run for run in runs if run.step.owner in owners]
    if not own and (off := [o.owner for o in recording.journal.switched_off if o.owner in owners]):
        return f"{name}: {off[0]} is switched off by -m, -k, --deselect or a conftest"
    if not (runs := own or runs):
        return f"{name}: no test ran, for want of one that leads to it or of a correct marker"
    counts = Counter(run.outcome for run in runs)
    parts = [f"{counts['passed']} ran without launching it"] if counts["passed"] else []
    for outcome in sorted(counts.keys() - {"passed"}):
        first = next(run for run in runs if run.outcome == outcome)
        word = "timed out" if outcome == "timeout" else outcome
        parts.append(f"{counts[outcome]} {word} ({textwrap.shorten(first.reason, 120)})")
    return f"{name}: {', '.join(parts)}"
