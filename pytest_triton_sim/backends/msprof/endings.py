"""Says why a run of the tool ended before its application's launch had returned."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace

from pytest_triton_sim.backends.msprof import faults
from pytest_triton_sim.backends.msprof.command import ToolRun
from pytest_triton_sim.backends.msprof.replay import SETTING_UP, ApplicationState
from pytest_triton_sim.backends.protocol import NoProfile, Request
from pytest_triton_sim.captures import log, user_files
from pytest_triton_sim.compiler import overflow
from pytest_triton_sim.launch import tiles
from pytest_triton_sim.model import Reason

_NO_OPERATORS = "Parse dynamic kernel config fail"
_INSTALL_OPERATORS = (
    f"{_NO_OPERATORS}: torch's operators need CANN's operator package (Ascend-cann-*-ops) for "
    "this chip's family. Install it, or choose a chip of the family that is installed"
)


@contextlib.contextmanager
def judging(run: ToolRun, state: ApplicationState, request: Request) -> Iterator[None]:
    """Adds the log to a `NoProfile`, or raises `UserError` if every launch would fail so."""
    try:
        yield
    except NoProfile as failure:
        in_set_up = state.stage == SETTING_UP and state.error is not None
        faults.check(run, failure, in_set_up, bool(request.launch.compiler_options))
        failure.log = run.log
        raise


def check_it_returned(
    run: ToolRun, logged: log.Log, state: ApplicationState, request: Request
) -> None:
    if run.returned:
        return
    if run.exit.timed_out:
        raise timeout(state.stage, f"no result in {request.timeout:g} s")
    if logged.stopped:
        raise timeout(state.stage, "msprof stopped the application, so its data is partial")
    if state.error:
        raise NoProfile(_explain_error(state.stage, state.error, run, request))
    how = f"the application {logged.crash or 'ended'}"
    if not (logged.crash or logged.finished):
        # The wrapper exits 0 whatever became of the tool.
        how = f"msprof {run.exit.describe() if run.exit.code else 'ended early'}"
    raise failed(state.stage, f"{how} before the launch returned")


def why_unseen(logged: log.Log, symbol: str) -> str:
    others = ", ".join(dict.fromkeys(logged.skipped[-5:]))
    seen = f"; it saw only {others}" if others else ""
    return f"the launch returned, but msprof captured no kernel named {symbol}{seen}"


def failed(stage: str, detail: str) -> NoProfile:
    return NoProfile(Reason(stage, detail))


def timeout(stage: str, detail: str) -> NoProfile:
    return NoProfile(Reason(stage, detail, "timeout"))


def _explain_error(stage: str, error: str, run: ToolRun, request: Request) -> Reason:
    """Explains an exception in the application. Its text may hold a compiler's whole output."""
    said = f"{error}\n{run.exit.output}"
    if parsed := overflow.parse(said):
        found, frames = parsed
        user_file = user_files.within(request.launch.functions)
        file, line = None, None
        for frame in frames:
            if own := user_file(*frame):
                file, line = own, frame.line
                break
        cure = next(iter(tiles.cures(request.launch, found)), None)
        return Reason(stage, file=file, line=line, overflow=replace(found, cure=cure))
    if _NO_OPERATORS in said:
        return Reason(stage, _INSTALL_OPERATORS)
    telling = re.search(r"(?<=\berror: ).+", error)
    stage = "compiling" if "CompilationError" in error else stage  # A driver does not say.
    return Reason(stage, (telling[0] if telling else " ".join(error.split()))[:400])
