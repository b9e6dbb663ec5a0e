"""Times one launch several times on the device, in either mode."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pytest_triton_sim.backends.msprof import applications, endings, replay, slots
from pytest_triton_sim.backends.msprof.command import Msprof, ToolRun, is_named, private_folder
from pytest_triton_sim.backends.msprof.toolchain import Toolchain
from pytest_triton_sim.backends.protocol import Application, Request
from pytest_triton_sim.captures import log
from pytest_triton_sim.captures.device import opprof
from pytest_triton_sim.captures.device.samples import Sample, profile_of
from pytest_triton_sim.captures.errors import CaptureError
from pytest_triton_sim.model import Evidence, Note, Profile

#: A replay's launches: the first few are dropped, and the rest give the median.
DROPPED, TIMED = 2, 11
#: A driver makes its launch once, so it is started again for each time.
DRIVER_RUNS = 3
#: The tool's own launches before each one that it times, which raise the clock.
_WARM_UPS = 5


class Board:
    evidence: Evidence = "board"

    def __init__(self, tools: Toolchain, soc: str) -> None:
        self._msprof, self._soc = Msprof(tools), soc

    def replay(self, request: Request) -> Profile:
        folder, launches = private_folder(request.folder / "board"), DROPPED + TIMED
        application = applications.for_replay(request, folder, launches)
        run = self._run(application, folder, request, launches)
        state = replay.read_progress(folder)
        samples = _read_samples(run, state, request, application.symbol, launches)
        return self._make_profile(samples[DROPPED:], run, state.notes)

    def drive(self, request: Request) -> Profile:
        samples = []
        for number in range(DRIVER_RUNS):
            driver = applications.for_driver(request)
            run = self._run(driver, private_folder(request.folder / f"driver-{number}"), request, 1)
            state = applications.driver_state("running the driver on the device", driver, run)
            samples += _read_samples(run, state, request, driver.symbol, 1)
        return self._make_profile(samples, run, ())

    def _run(self, application: Application, folder: Path, request: Request, count: int) -> ToolRun:
        # The tool restores memory before each timed launch, but not between its warm-ups. There
        # a counter or an index that the kernel updates would run away.
        warm_ups = 0 if request.launch.updates_inputs else _WARM_UPS
        flags = (
            f"--launch-count={count}",
            f"--warm-up={warm_ups}",
            "--aic-metrics=PipeUtilization",
        )
        with slots.hold_device():
            return self._msprof.run(flags, application, folder, request.timeout)

    def _make_profile(
        self, samples: Sequence[Sample], run: ToolRun, notes: Sequence[Note]
    ) -> Profile:
        # The time of the whole task is used, and not one core's, so that any two grids compare.
        profile = profile_of([replace(each, cycles=None) for each in samples], self._soc)
        return replace(profile, notes=(*profile.notes, *notes), log=str(run.log))


def _read_samples(
    run: ToolRun, state: replay.ApplicationState, request: Request, symbol: str, count: int
) -> list[Sample]:
    """Reads a run's launches. The tool may lose some and carry on, so all `count` are required."""
    logged = log.parse(run.exit.output)
    with endings.judging(run, state, request):
        endings.check_it_returned(run, logged, state, request)
        if run.exit.timed_out and not logged.finished:
            late = f"the launch returned, but msprof had not finished {request.timeout:g} s later"
            raise endings.timeout("parsing", late)
        if logged.device_fault:
            raise endings.failed("capturing", f"msprof says: {logged.device_fault}")
        try:
            samples = [opprof.read(table, None, logged) for table in opprof.find(run.output)]
        except CaptureError as error:
            raise endings.failed("reading the capture", str(error)) from None
        others = sorted({each.kernel for each in samples if not is_named(each.kernel, symbol)})
        if others:
            instead = f"msprof captured {', '.join(others)} instead of {symbol}"
            raise endings.failed("capturing", instead)
        if not samples and not logged.kernels:
            raise endings.failed("capturing", endings.why_unseen(logged, symbol))
        if len(samples) != count:
            raise endings.failed("capturing", f"msprof wrote {len(samples)} of {count} launches")
    return samples
