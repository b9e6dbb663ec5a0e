"""Words why a kernel was not launched, so that the reader knows what to do."""

from __future__ import annotations

import shlex
import textwrap
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

from pytest_triton_sim.diagnosis.notes import word_note
from pytest_triton_sim.diagnosis.wording import driver_command, scaffold_command
from pytest_triton_sim.discovery.drivers import LeftOut
from pytest_triton_sim.model import Cause, CauseKind, Kernel, KernelResult, Status
from pytest_triton_sim.recording.caught_imports import CaughtImport, Way, find_cut, find_flag
from pytest_triton_sim.recording.policy.blame import (
    TriedFile,
    Unreached,
    find_hiding_guess,
    find_whole,
    is_far_from_kernel,
    why_not_launched,
)
from pytest_triton_sim.recording.policy.cases import SearchResult
from pytest_triton_sim.recording.steps import StepRun, place_key
from pytest_triton_sim.system.files import relative


def explain_run(run: StepRun) -> tuple[Status, str]:
    """The status and reason for a step that should have launched the kernel."""
    id, reason = run.step.id, run.ending.reason
    if run.outcome == "timeout":
        return "timeout", f"timeout: recording: {id} {reason}"
    if run.outcome == "failed":
        return "failed", f"failed: recording: {id} broke before the launch: {reason}"
    how = "ran without launching it" if run.outcome == "passed" else f"{run.outcome} ({reason})"
    return "not-triggered", f"not-triggered: recording: {id} {how}{_word_guess([run])}"


def _word_guess(runs: Iterable[StepRun]) -> str:
    """Names a guess that may have kept a run from launching the kernel."""
    guess = next(filter(None, map(find_hiding_guess, runs)), None)
    return f" ({word_note(guess)})" if guess else ""


def explain_search(
    kernel: Kernel,
    search: SearchResult,
    root: Path,
    way_to: Callable[[Kernel, int], Way],
    are_drivers_chosen: bool = False,
    runs_all_variants: bool = False,
) -> KernelResult:
    """The row of a kernel that has no case."""
    if kernel.inlined:
        reason = "inlined: a device function, measured within any kernel that calls it"
        return KernelResult.of(kernel, "inlined", reason)
    place = place_key((root / kernel.file).resolve(), kernel.line)
    if whole := find_whole(place, search):
        return KernelResult.of(kernel, "inlined", f"inlined: measured as a part of {whole}")
    why = why_not_launched(kernel.name, place, search)
    if by_import := _explain_by_import(kernel, search, why, way_to, root.resolve()):
        return by_import
    if isinstance(why, StepRun):
        status, reason = explain_run(why)
        if is_far_from_kernel(why, search):
            reason += " (the way from it to the kernel is long, so it may not be a test of it)"
        return KernelResult.of(kernel, status, reason, _classify_run(why))
    if search.left_out and not why.tried and not why.same_named_files:
        return _word_left_out(kernel, search.left_out)
    parts = [_word_file(each, root) for each in why.tried]
    if search.left_out or (why.tried and search.has_untried_files):
        parts.append("less likely files were not run")
    if files := [relative(file, root) for file in why.same_named_files]:
        parts.append(f"the {kernel.name} that was launched is the one in {min(files)}")
    kind = _classify(why)
    if kernel.kind != "kernel" and kind in ("no-driver", "not-launched"):
        kind = "unused"
    cause = Cause(kind, "\n".join(parts))
    if are_drivers_chosen and not parts:
        cause = Cause(kind, "only the drivers that the arguments name were tried")
    if not why.tried and not search.left_out:
        among = "among the chosen drivers" if are_drivers_chosen else "in the rootdir"
        parts.insert(0, f"no test, script or ModelNew {among} reaches it")
    fix = _word_fix(kernel)
    if search.left_out:
        fix = f"If one of those launches it, name it: {driver_command(kernel.id)}. {fix}"
    if why.tried and why.tried[0].variants_left and not runs_all_variants:
        fix = f"--triton-sim-shapes=all runs the other variants, and one may launch it. {fix}"
    reason = f"not-triggered: recording: {'; '.join(parts)}. {fix}"
    return KernelResult.of(kernel, "not-triggered", reason, cause)


def _word_left_out(kernel: Kernel, left_out: LeftOut) -> KernelResult:
    """The row of a kernel whose search gave up before it came upon a test of its own."""
    detail = "too many files may lead to it to try each"
    if left_out.table:
        name, file = left_out.table
        detail = f"it is listed in {name} in {file}, which too many files use to try each"
    reason = (
        f"not-triggered: recording: {detail}, so some were not run. If no test launches it, add "
        f"one; if one does, name its file: {driver_command(kernel.id)}"
    )
    return KernelResult.of(kernel, "not-triggered", reason, Cause("search-limit", detail))


def _word_fix(kernel: Kernel) -> str:
    marker = f'@pytest.mark.triton_sim("{kernel.name}")'
    if kernel.kind != "kernel":
        return f"It is never launched itself: add a test of an operator that uses it, with {marker}"
    command = scaffold_command(kernel.id)
    return f"Add a test that launches it, with {marker}; this prints one: {command}"


def _explain_by_import(
    kernel: Kernel,
    search: SearchResult,
    why: StepRun | Unreached,
    way_to: Callable[[Kernel, int], Way],
    root: Path,
) -> KernelResult | None:
    """The row of a kernel that a caught import has kept from its drivers."""
    if isinstance(why, StepRun) and why.ending.missing:
        return None
    for recording in search.explored:
        failures = dict.fromkeys(x for run in recording.runs for x in run.ending.failed_imports)
        if not failures:
            continue
        way = way_to(kernel, recording.candidate.distance or 0)
        if caught := find_cut(failures, way):
            return _word_caught(kernel, caught, "so code on the way to it was not loaded", root)
        if isinstance(why, Unreached) and (found := find_flag(failures, way)):
            caught, flag = found
            return _word_caught(kernel, caught, f"so {flag} turns its wrapper away", root)
    return None


def _word_caught(kernel: Kernel, caught: CaughtImport, effect: str, root: Path) -> KernelResult:
    failure = caught.failure
    file, line = (failure.aborted or failure.importers[:1])[-1]
    detail = (
        f"an import failed at {relative(file, root)}:{line} ({failure.error}); "
        f"{relative(caught.file, root)}:{caught.guard.lineno} caught that, {effect}"
    )
    fix = "Mend that import"
    if failure.missing:
        stub = shlex.quote(f"--triton-sim-stub={failure.missing}")
        fix = f"Install a package that has it; if no kernel needs it, pass {stub}"
    reason = f"not-triggered: recording: {detail}. {fix}"
    return KernelResult.of(kernel, "not-triggered", reason, Cause("caught-import", detail))


def _classify_run(run: StepRun) -> Cause:
    if run.outcome == "timeout":
        return Cause("driver-timeout", f"{run.step.id} {run.ending.reason}")
    if run.ending.missing:
        return Cause("missing-module", run.ending.missing[0])
    return Cause(run.ending.cause, run.ending.reason)


def _classify(why: Unreached) -> CauseKind:
    """The kind of reason, by which the report groups kernels. The likeliest file decides it."""
    if why.same_named_files:
        return "other-copy"
    if not why.tried:
        return "no-driver"
    outcomes = {run.outcome for run in why.tried[0].runs}
    if why.tried[0].switched_off:
        return "switched-off"
    if "passed" not in outcomes and any(run.broke for run in why.tried[0].runs):
        return "driver-failed"
    return "skipped" if outcomes == {"skipped"} else "not-launched"


def _word_file(tried: TriedFile, root: Path) -> str:
    """Says what became of one file's drivers."""
    name = relative(tried.candidate.file, root)
    if tried.candidate.kind == "script":
        name += " as a script"
    if tried.switched_off:
        return f"{name}: {tried.switched_off} is switched off by -m, -k, --deselect or a conftest"
    if not tried.runs:
        return f"{name}: no test ran, for want of one that leads to it or of a correct marker"
    if tried.is_misused:
        return f"{name}: its tests launched it only where an error is expected"
    counts = Counter(run.outcome for run in tried.runs)
    parts = []
    if counts["passed"]:
        parts.append(f"{counts['passed']} ran without launching it")
        cut_short = [run for run in tried.runs if run.outcome == "passed" and run.ending.reason]
        if cut_short:
            parts[0] += f" ({cut_short[0].ending.reason})"
    for outcome in sorted(counts.keys() - {"passed"}):
        given = (run.ending.reason for run in tried.runs if run.outcome == outcome)
        word = "timed out" if outcome == "timeout" else outcome
        parts.append(f"{counts[outcome]} {word}")
        if first := next(filter(None, given), None):
            parts[-1] += f" ({textwrap.shorten(first, 120)})"
    if tried.variants_left:
        parts.append(f"{tried.variants_left:,} not run")
    return f"{name}: {', '.join(parts)}{_word_guess(tried.runs)}"
