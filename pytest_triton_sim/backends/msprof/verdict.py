"""Decides what a simulation gave: a Profile, no profile, or a fault of the environment.

A capture counts only if the launch returned, the kernel's name is right, and every table is whole.
The exit code and "All task success" prove nothing.
"""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, replace

from pytest_triton_sim.backends.msprof import faults
from pytest_triton_sim.backends.msprof.capture import layout, log, sources
from pytest_triton_sim.backends.msprof.replay import SETTING_UP
from pytest_triton_sim.backends.msprof.simulator import Simulation, is_named
from pytest_triton_sim.backends.protocol import NoProfile, Request
from pytest_triton_sim.model import Overflow, Profile

_OVERFLOW = re.compile(r"(\w+) overflow, requires (\d+) bits while (\d+) bits available")
_PLACE = re.compile(r'loc\((?:[\w"]+\()*"([^"]+)":(\d+):\d+')


@dataclass(frozen=True)
class Account:
    """The application's own word: how far it came, and what stopped it."""

    stage: str
    error: str | None


def judge(
    simulation: Simulation, account: Account, request: Request, symbol: str, soc: str
) -> Profile:
    said = log.parse(simulation.exit.output)
    try:
        _check_it_ended(simulation, said, account, request)
        profile = _read(simulation, said, request, symbol, soc)
    except NoProfile as failure:
        in_set_up = account.stage == SETTING_UP and account.error is not None
        faults.check(simulation, failure, in_set_up)
        failure.log = simulation.log
        raise
    notes = profile.notes
    if simulation.exit.timed_out:
        notes += ("the application hung after the launch had returned; the capture is complete",)
    elif said.crash:
        notes += (
            f"the application {said.crash} after the launch had returned; the capture is complete",
        )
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
    simulation: Simulation, said: log.Log, account: Account, request: Request
) -> None:
    timed_out, limit = simulation.exit.timed_out, f"{request.timeout:g} s"
    if said.deadlocked:
        raise NoProfile(
            f"parsing: msprof's parser deadlocked. {when_parser_hangs()}", timed_out=True
        )
    if not simulation.returned:
        if timed_out:
            raise NoProfile(f"{account.stage}: no result in {limit}", timed_out=True)
        if said.stopped:
            message = f"{account.stage}: msprof stopped the application, so its data is partial"
            raise NoProfile(message, timed_out=True)
        if account.error:
            overflow = _overflow(f"{account.error}\n{simulation.exit.output}", request)
            raise NoProfile(f"{account.stage}: {_gist(account.error)}", overflow=overflow)
        how = f"the application {said.crash or 'ended'}"
        if not (said.crash or said.finished):
            # The wrapper exits 0 whatever became of the tool.
            how = f"msprof {simulation.exit.describe() if simulation.exit.code else 'ended early'}"
        raise NoProfile(f"{account.stage}: {how} before the launch returned")
    if timed_out and not said.finished:
        # The line that names the deadlock is buffered, and dies with the tool.
        raise NoProfile(
            f"parsing: the launch returned, but msprof had not finished {limit} later, "
            f"which may be its parser's deadlock. {when_parser_hangs()}",
            timed_out=True,
        )
    if said.timed_out:
        raise NoProfile("simulating: msprof's own timeout left partial data", timed_out=True)


def _read(
    simulation: Simulation, said: log.Log, request: Request, symbol: str, soc: str
) -> Profile:
    from pytest_triton_sim.backends.msprof.capture.profile import read_profile

    try:
        launches = layout.find_launches(simulation.output)
        names = {*said.kernels, *(launch.kernel for launch in launches if launch.kernel)}
        if others := sorted(name for name in names if not is_named(name, symbol)):
            raise NoProfile(f"capturing: msprof captured {', '.join(others)} instead of {symbol}")
        if not launches:
            raise NoProfile(f"capturing: {_why_empty(said, symbol)}")
        if not names or len(launches) > 1:
            raise NoProfile(f"capturing: nothing shows which capture is this launch of {symbol}")
        (launch,) = launches
        if launch.tool_was_killed or (simulation.exit.code and not said.finished):
            raise NoProfile("parsing: msprof died before it had written the whole capture")
        if absent := sorted(said.durations.keys() - {core.name for core in launch.cores}):
            raise NoProfile(f"parsing: {absent[0]} ran, but the capture has no table of it")
        user_file = sources.within(request.launch.functions)
        return read_profile(launch, soc=soc, durations=said.durations, user_file=user_file)
    except layout.CaptureError as error:
        raise NoProfile(f"reading the capture: {error}") from None


def _why_empty(said: log.Log, symbol: str) -> str:
    if said.kernels:
        cause = "recorded no instructions" if said.finished else "ended without writing tables"
        return f"msprof saw {symbol} start, but {cause}"
    seen = f"; it saw only {', '.join(dict.fromkeys(said.skipped[-5:]))}" if said.skipped else ""
    return f"the launch returned, but msprof captured no kernel named {symbol}{seen}"


def _gist(error: str) -> str:
    """One line of an error that may hold a compiler's whole output."""
    telling = _OVERFLOW.search(error) or re.search(r"(?<=\berror: ).+", error)
    return (telling[0] if telling else " ".join(error.split()))[:400]


def _overflow(text: str, request: Request) -> Overflow | None:
    if (found := _OVERFLOW.search(text)) is None:
        return None
    overflow = Overflow(int(found[2]) // 8, int(found[3]) // 8, found[1].upper())
    user_file = sources.within(request.launch.functions)
    for file, line in _PLACE.findall(text[: found.start()].rpartition("\n")[2]):
        if own := user_file(file, int(line)):
            return replace(overflow, file=own, line=int(line))
    return overflow
