"""Decides what a simulation gave: a Profile, no profile, or a fault of the environment.

A capture counts only if the launch returned, the kernel's name is right, and every table is whole.
The exit code and "All task success" prove nothing.
"""

from __future__ import annotations

import math
import re
from dataclasses import replace

from pytest_triton_sim import chips
from pytest_triton_sim.backends.msprof import endings
from pytest_triton_sim.backends.msprof.command import ToolRun, is_named
from pytest_triton_sim.backends.msprof.endings import failed, timeout
from pytest_triton_sim.backends.msprof.replay import ApplicationState
from pytest_triton_sim.backends.protocol import NoProfile, Request
from pytest_triton_sim.backends.simulator.deadlock import when_parser_hangs
from pytest_triton_sim.captures import layout, log, losses, user_files
from pytest_triton_sim.captures.errors import CaptureError
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.model import Note, Profile, Reason


class NoEvents(NoProfile):
    """The tool saw the launch and ran to its end, but wrote no table."""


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
            if not failure.reason.is_compile_error:
                failure.reason = replace(failure.reason, logged=logged.error)
            raise
    notes = profile.notes
    if logged.error:
        notes += (Note("simulator-error", {"line": logged.error}),)
    how = "hung" if simulation.exit.timed_out else logged.crash
    if how:
        notes += (Note("unclean-exit", {"how": how}),)
    return replace(profile, notes=notes, log=str(simulation.log))


def _check_it_ended(
    simulation: ToolRun, logged: log.Log, state: ApplicationState, request: Request
) -> None:
    timed_out, limit = simulation.exit.timed_out, f"{request.timeout:g} s"
    if logged.deadlocked:
        detail = f"msprof's parser deadlocked. {when_parser_hangs()}"
        raise NoProfile(Reason("parsing", detail, "timeout", deadlocked=True))
    endings.check_it_returned(simulation, logged, state, request)
    if timed_out and not logged.finished:
        # Without a terminal, the line that names the deadlock is buffered and dies with the tool.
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
            raise _explain_empty(logged, symbol)
        if not names or len(launches) > 1:
            raise failed("capturing", f"nothing shows which capture is this launch of {symbol}")
        (launch,) = launches
        if launch.tool_was_killed or (simulation.exit.code and not logged.finished):
            raise failed("parsing", "msprof died before it had written the whole capture")
        if absent := sorted(logged.durations.keys() - {core.name for core in launch.cores}):
            raise failed("parsing", f"{absent[0]} ran, but the capture has no table of it")
        user_file = user_files.within(request.launch.functions)
        expected = None
        if chips.streams_events(soc):
            is_mixed = any(name.endswith("_mix_aic") for name in names)
            expected = _expect(request.launch, soc, launch, is_mixed)
        return read_profile(
            launch, soc=soc, durations=logged.durations, user_file=user_file, expected=expected
        )
    except CaptureError as error:
        raise failed("reading the capture", str(error)) from None


def _expect(
    launch: Launch, soc: str, captured: layout.CapturedLaunch, is_mixed: bool
) -> losses.Expected:
    """A core for each program, as far as the chip has them, and an END in each core's table."""
    if (chip := chips.find(soc)) is None:
        return losses.Expected(has_ends=True)
    # Triton may be told to use fewer cores, as "CUBE,VECTOR".
    if limit := re.match(r"\s*([0-9]+)\s*,", launch.environment.get("NPU_DEVICE_LIMIT", "")):
        chip = replace(chip, cube_cores=min(chip.cube_cores, int(limit[1])))
    units = {core.name.rpartition(".")[2] for core in captured.cores}
    has_cube = is_mixed or "cubecore0" in units
    at_once = min(math.prod(launch.grid), chip.cores_for(has_cube))
    if not has_cube:
        return losses.Expected({"vector": at_once}, has_ends=True)
    # Each program also runs on none, one or both of its Cube core's Vector cores.
    halves = len(units & {"veccore0", "veccore1"})
    return losses.Expected({"cube": at_once, "vector": halves * at_once}, has_ends=True)


def _explain_empty(logged: log.Log, symbol: str) -> NoProfile:
    if not logged.kernels:
        return failed("capturing", endings.why_unseen(logged, symbol))
    started = f"msprof saw {symbol} start, but"
    if logged.finished:
        return NoEvents(Reason("capturing", f"{started} recorded no instructions"))
    return failed("capturing", f"{started} ended without writing tables")
