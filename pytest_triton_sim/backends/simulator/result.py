"""Decides what a simulation gave: a Profile, no profile, or a fault of the environment.

A capture counts only if the launch returned, the kernel's name is right, and every table is whole.
The exit code and "All task success" prove nothing.
"""

from __future__ import annotations

import os
import re
from dataclasses import replace

from pytest_triton_sim.backends.protocol import NoProfile, Request
from pytest_triton_sim.backends.simulator import faults
from pytest_triton_sim.backends.simulator.command import Simulation, is_named
from pytest_triton_sim.backends.simulator.replay import SETTING_UP, ApplicationState
from pytest_triton_sim.captures import layout, log, user_files
from pytest_triton_sim.compiler import overflow
from pytest_triton_sim.launch import tiles
from pytest_triton_sim.model import Note, Profile, Reason


def profile_of(
    simulation: Simulation, state: ApplicationState, request: Request, symbol: str, soc: str
) -> Profile:
    """Reads the capture of a finished simulation, or raises `NoProfile` or `UserError`."""
    logged = log.parse(simulation.exit.output)
    try:
        _check_it_ended(simulation, logged, state, request)
        profile = _read(simulation, logged, request, symbol, soc)
    except NoProfile as failure:
        in_set_up = state.stage == SETTING_UP and state.error is not None
        faults.check(simulation, failure, in_set_up)
        failure.log = simulation.log
        raise
    notes = profile.notes
    if how := "hung" if simulation.exit.timed_out else logged.crash:
        notes += (Note("unclean-exit", {"how": how}),)
    return replace(profile, notes=notes, log=str(simulation.log))


def parser_threads() -> int:
    """The size of the tool's parser pool."""
    return int(0.6 * (os.cpu_count() or 0))


def when_parser_hangs() -> str:
    if not (threads := parser_threads()):
        return "It always hangs on a host with one CPU: use a larger host."
    return (
        f"It hangs when the cores of a launch number exactly {threads} (0.6 x this host's "
        f"{os.cpu_count()} CPUs): change the grid, or use a host with another CPU count."
    )


def _check_it_ended(
    simulation: Simulation, logged: log.Log, state: ApplicationState, request: Request
) -> None:
    timed_out, limit = simulation.exit.timed_out, f"{request.timeout:g} s"
    if logged.deadlocked:
        raise _timeout("parsing", f"msprof's parser deadlocked. {when_parser_hangs()}")
    if not simulation.returned:
        if timed_out:
            raise _timeout(state.stage, f"no result in {limit}")
        if logged.stopped:
            raise _timeout(state.stage, "msprof stopped the application, so its data is partial")
        if state.error:
            raise NoProfile(_of_error(state.stage, state.error, simulation, request))
        how = f"the application {logged.crash or 'ended'}"
        if not (logged.crash or logged.finished):
            # The wrapper exits 0 whatever became of the tool.
            how = f"msprof {simulation.exit.describe() if simulation.exit.code else 'ended early'}"
        raise _failed(state.stage, f"{how} before the launch returned")
    if timed_out and not logged.finished:
        # The line that names the deadlock is buffered, and dies with the tool.
        raise _timeout(
            "parsing",
            f"the launch returned, but msprof had not finished {limit} later, "
            f"which may be its parser's deadlock. {when_parser_hangs()}",
        )
    if logged.timed_out:
        raise _timeout("simulating", "msprof's own timeout left partial data")


def _read(
    simulation: Simulation, logged: log.Log, request: Request, symbol: str, soc: str
) -> Profile:
    from pytest_triton_sim.captures.profile import read_profile

    try:
        launches = layout.find_launches(simulation.output)
        names = {*logged.kernels, *(launch.kernel for launch in launches if launch.kernel)}
        if others := sorted(name for name in names if not is_named(name, symbol)):
            raise _failed("capturing", f"msprof captured {', '.join(others)} instead of {symbol}")
        if not launches:
            raise _failed("capturing", _why_empty(logged, symbol))
        if not names or len(launches) > 1:
            raise _failed("capturing", f"nothing shows which capture is this launch of {symbol}")
        (launch,) = launches
        if launch.tool_was_killed or (simulation.exit.code and not logged.finished):
            raise _failed("parsing", "msprof died before it had written the whole capture")
        if absent := sorted(logged.durations.keys() - {core.name for core in launch.cores}):
            raise _failed("parsing", f"{absent[0]} ran, but the capture has no table of it")
        user_file = user_files.within(request.launch.functions)
        return read_profile(launch, soc=soc, durations=logged.durations, user_file=user_file)
    except layout.CaptureError as error:
        raise _failed("reading the capture", str(error)) from None


def _why_empty(logged: log.Log, symbol: str) -> str:
    if logged.kernels:
        cause = "recorded no instructions" if logged.finished else "ended without writing tables"
        return f"msprof saw {symbol} start, but {cause}"
    seen = (
        f"; it saw only {', '.join(dict.fromkeys(logged.skipped[-5:]))}" if logged.skipped else ""
    )
    return f"the launch returned, but msprof captured no kernel named {symbol}{seen}"


def _of_error(stage: str, error: str, simulation: Simulation, request: Request) -> Reason:
    """The reason for an exception in the application, which may hold a compiler's whole output."""
    if parsed := overflow.parse(f"{error}\n{simulation.exit.output}"):
        found, frames = parsed
        user_file = user_files.within(request.launch.functions)
        own = ((file, frame.line) for frame in frames if (file := user_file(*frame)))
        file, line = next(own, (None, None))
        cure = next(iter(tiles.cures(request.launch, found)), None)
        return Reason(stage, file=file, line=line, overflow=replace(found, cure=cure))
    telling = re.search(r"(?<=\berror: ).+", error)
    return Reason(stage, (telling[0] if telling else " ".join(error.split()))[:400])


def _failed(stage: str, detail: str) -> NoProfile:
    return NoProfile(Reason(stage, detail))


def _timeout(stage: str, detail: str) -> NoProfile:
    return NoProfile(Reason(stage, detail, "timeout"))
