"""Words why a kernel was not launched, so that the reader knows what to do."""

from __future__ import annotations

import textwrap
from collections import Counter
from pathlib import Path

from pytest_triton_sim.model import Kernel, Status
from pytest_triton_sim.recording.policy.blame import TriedFile, why_not_launched
from pytest_triton_sim.recording.policy.cases import SearchResult
from pytest_triton_sim.recording.steps import StepRun
from pytest_triton_sim.system.files import relative


def of_run(run: StepRun) -> tuple[Status, str]:
    """The status and reason for a step that should have launched the kernel."""
    id, reason = run.step.id, run.ending.reason
    if run.outcome == "timeout":
        return "timeout", f"timeout: recording: {id} {reason}"
    if run.outcome == "failed":
        return "failed", f"failed: recording: {id} broke before the launch: {reason}"
    how = "ran without launching it" if run.outcome == "passed" else f"{run.outcome} ({reason})"
    return "not-triggered", f"not-triggered: recording: {id} {how}"


def of_search(kernel: Kernel, search: SearchResult, root: Path) -> tuple[Status, str]:
    """The status and reason for a kernel that has no case."""
    if kernel.inlined:
        return "inlined", "inlined: a device function, measured within the kernels that call it"
    why = why_not_launched(kernel.name, search)
    if isinstance(why, StepRun):
        return of_run(why)
    parts = [_of_file(each, root) for each in why.tried]
    parts = parts or ["no test, script or ModelNew in the rootdir reaches it"]
    if why.has_untried_files:
        parts.append("less likely files were not run")
    if files := [relative(file, root) for file in why.same_named_files]:
        parts.append(f"the {kernel.name} that was launched is the one in {min(files)}")
    fix = f'Add a test that launches it, with @pytest.mark.triton_sim("{kernel.name}")'
    return "not-triggered", f"not-triggered: recording: {'; '.join(parts)}. {fix}"


def _of_file(tried: TriedFile, root: Path) -> str:
    name = relative(tried.candidate.file, root)
    name += " as a script" if tried.candidate.kind == "script" else ""
    if tried.switched_off:
        return f"{name}: {tried.switched_off} is switched off by -m, -k, --deselect or a conftest"
    if not tried.runs:
        return f"{name}: no test ran, for want of one that leads to it or of a correct marker"
    counts = Counter(run.outcome for run in tried.runs)
    parts = [f"{counts['passed']} ran without launching it"] if counts["passed"] else []
    if cut := next(
        (run for run in tried.runs if run.outcome == "passed" and run.ending.reason), None
    ):
        parts[0] += f" ({cut.ending.reason})"
    for outcome in sorted(counts.keys() - {"passed"}):
        first = next(run.ending for run in tried.runs if run.outcome == outcome)
        word = "timed out" if outcome == "timeout" else outcome
        parts.append(f"{counts[outcome]} {word} ({textwrap.shorten(first.reason, 120)})")
    return f"{name}: {', '.join(parts)}"
