"""Decides what a simulation gave: a Profile, no profile, or a fault of the environment.

A capture counts only if the launch returned, the kernel's name is right, and every table is whole.
The exit code and "All task success" prove nothing.
"""

from __future__ import annotations

import os
from dataclasses import replace

from pytest_triton_sim.backends.msprof import endings
from pytest_triton_sim.backends.msprof.command import ToolRun, is_named
from pytest_triton_sim.backends.msprof.endings import failed, timeout
from pytest_triton_sim.backends.msprof.replay import ApplicationState
from pytest_triton_sim.backends.protocol import NoProfile, Request
from pytest_triton_sim.captures import layout, log, user_files
from pytest_triton_sim.captures.errors import CaptureError
from pytest_triton_sim.model import Note, Profile


def read_result(
    simulation: ToolRun, state: ApplicationState, request: Request, symbol: str, soc: str
) -> Profile:
    """Reads the capture of a finished simulation, or raises `NoProfile` or `UserError`."""
    logged = log.parse(simulation.exit.output)
    with endings.judging(simulation, state, request):
        try:
            _check_it_ended(simulation, logged, state, request)
            profile = _read_capture(simulation, logged, request, symbol, soc)
        except NoProfile as failure:
            failure.reason = replace(failure.reason, logged=logged.error)
            raise
    notes = profile.notes
    if logged.error:
        notes += (Note("simulator-error", {"line": logged.error}),)
    how = "hung" if simulation.exit.timed_out else logged.crash
    if how:
        notes += (Note("unclean-exit", {"how": how}),)
    return replace(profile, notes=notes, log=str(simulation.log))


def parser_threads() -> int:
    """The size of the tool's parser pool."""
    return int(0.6 * (os.cpu_count() or 0))


def when_parser_hangs() -> str:
    threads = parser_threads()
    if not threads:
        return "It always hangs on a host with one CPU: use a larger host."
    return (
        f"It hangs when the cores of a launch number exactly {threads} (0.6 x this host's "
        f"{os.cpu_count()} CPUs): change the grid, or use a host with another CPU count."
    )


def _check_it_ended(
    simulation: ToolRun, logged: log.Log, state: ApplicationState, request: Request
) -> None:
    timed_out, limit = simulation.exit.timed_out, f"{request.timeout:g} s"
    if logged.deadlocked:
        raise timeout("parsing", f"msprof's parser deadlocked. {when_parser_hangs()}")
    endings.check_it_returned(simulation, logged, state, request)
    if timed_out and not logged.finished:
        # The line that names the deadlock is buffered, and dies with the tool.
        raise timeout(
            "parsing",
            f"the launch returned, but msprof had not finished {limit} later, "
            f"which may be its parser's deadlock. {when_parser_hangs()}",
        )
    if logged.timed_out:
        raise timeout("simulating", "msprof's own timeout left partial data")


def _read_capture(
    simulation: ToolRun, logged: log.Log, request: Request, symbol: str, soc: str
) -> Profile:
    from pytest_triton_sim.captures.profile import read_profile

    try:
        launches = layout.find_launches(simulation.output)
        names = {*logged.kernels, *(launch.kernel for launch in launches if launch.kernel)}
        if others := sorted(name for name in names if not is_named(name, symbol)):
            raise failed("capturing", f"msprof captured {', '.join(others)} instead of {symbol}")
        if not launches:
            raise failed("capturing", _why_empty(logged, symbol))
        if not names or len(launches) > 1:
            raise failed("capturing", f"nothing shows which capture is this launch of {symbol}")
        (launch,) = launches
        if launch.tool_was_killed or (simulation.exit.code and not logged.finished):
            raise failed("parsing", "msprof died before it had written the whole capture")
        if absent := sorted(logged.durations.keys() - {core.name for core in launch.cores}):
            raise failed("parsing", f"{absent[0]} ran, but the capture has no table of it")
        user_file = user_files.within(request.launch.functions)
        return read_profile(launch, soc=soc, durations=logged.durations, user_file=user_file)
    except CaptureError as error:
        raise failed("reading the capture", str(error)) from None


def _why_empty(logged: log.Log, symbol: str) -> str:
    if logged.kernels:
        outcome = "recorded no instructions" if logged.finished else "ended without writing tables"
        return f"msprof saw {symbol} start, but {outcome}"
    return endings.why_unseen(logged, symbol)
