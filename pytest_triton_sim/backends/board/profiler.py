"""Times one launch several times on the device, in either mode."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pytest_triton_sim import chips
from pytest_triton_sim.backends.msprof import applications, endings, replay, slots
from pytest_triton_sim.backends.msprof.command import Msprof, ToolRun, is_named, private_folder
from pytest_triton_sim.backends.msprof.replay import ApplicationState
from pytest_triton_sim.backends.msprof.toolchain import Toolchain
from pytest_triton_sim.backends.protocol import Application, NoProfile, Request
from pytest_triton_sim.captures import log
from pytest_triton_sim.captures.device import names, opprof
from pytest_triton_sim.captures.device.samples import Sample, profile_of
from pytest_triton_sim.captures.errors import CaptureError
from pytest_triton_sim.model import Evidence, Note, Profile

#: A replay's launches: the first few are dropped, and the rest give the median.
DROPPED, TIMED = 2, 11
#: A driver makes its launch once, so it is started again for each time.
DRIVER_RUNS = 3
#: The tool's own launches before each one that it times, which raise the clock.
_WARM_UPS = 5
#: The metrics. For a time, the tool replays a launch once. For any counters, a 910B does 11 times.
_TIME, _PIPES = "BasicInfo", "PipeUtilization"


class Board:
    evidence: Evidence = "board"

    def __init__(self, tools: Toolchain, soc: str) -> None:
        self._msprof, self._soc = Msprof(tools), soc

    def replay(self, request: Request) -> Profile:
        samples, run, notes = self._replay(request, "board", DROPPED + TIMED, _TIME)
        try:
            (pipes,), _, _ = self._replay(request, "pipes", 1, _PIPES)
        except NoProfile as failure:
            profile = self._make_profile(samples[DROPPED:], None, run, notes)
            others = (note for note in profile.notes if note.kind != "no-counters")
            note = Note("counters-failed", {"failure": str(failure)})
            return replace(profile, notes=(*others, note))
        return self._make_profile(samples[DROPPED:], pipes, run, notes)

    def drive(self, request: Request) -> Profile:
        samples = []
        for number, metric in enumerate([_TIME] * (DRIVER_RUNS - 1) + [_PIPES]):
            driver = applications.for_driver(request)
            folder = private_folder(request.folder / f"driver-{number}")
            run = self._run(driver, folder, request, 1, metric)
            state = applications.driver_state("running the driver on the device", driver, run)
            samples += self._read_samples(run, state, request, driver.symbol, 1)
        return self._make_profile(samples, samples[-1], run, ())

    def _replay(
        self, request: Request, name: str, count: int, metric: str
    ) -> tuple[list[Sample], ToolRun, list[Note]]:
        folder = private_folder(request.folder / name)
        application = applications.for_replay(request, folder, count)
        run = self._run(application, folder, request, count, metric)
        state = replay.read_progress(folder)
        return self._read_samples(run, state, request, application.symbol, count), run, state.notes

    def _run(
        self, application: Application, folder: Path, request: Request, count: int, metric: str
    ) -> ToolRun:
        # The tool restores memory before each timed launch, but not between its warm-ups. There
        # a counter or an index that the kernel updates would run away.
        warm_ups = 0 if request.launch.updates_inputs else _WARM_UPS
        flags = (f"--launch-count={count}", f"--warm-up={warm_ups}", f"--aic-metrics={metric}")
        with slots.hold_device():
            run = self._msprof.run(flags, application, folder, request.timeout)
        if metric == _TIME:
            _remove_large_files(run.output)
        return run

    def _make_profile(
        self, samples: Sequence[Sample], pipes: Sample | None, run: ToolRun, notes: Sequence[Note]
    ) -> Profile:
        # The time of the whole task is used, and not one core's, so that any two grids compare.
        profile = profile_of([replace(each, cycles=None) for each in samples], self._soc, pipes)
        return replace(profile, notes=(*profile.notes, *notes), log=str(run.log))

    def _read_samples(
        self,
        run: ToolRun,
        state: ApplicationState,
        request: Request,
        symbol: str,
        count: int,
    ) -> list[Sample]:
        """Reads a run's launches. The tool may lose some and carry on, so all are required."""
        logged, chip = log.parse(run.exit.output), chips.find(self._soc)
        with endings.judging(run, state, request):
            _check_it_ended(run, logged, state, request)
            try:
                samples = [opprof.read(table, chip, logged) for table in opprof.find(run.output)]
            except CaptureError as error:
                raise endings.failed("reading the capture", str(error)) from None
            captured = {names.restore(each.kernel, logged.kernels) for each in samples}
            if others := sorted(name for name in captured if not is_named(name, symbol)):
                instead = f"msprof captured {', '.join(others)} instead of {symbol}"
                raise endings.failed("capturing", instead)
            if not samples and not logged.kernels:
                raise endings.failed("capturing", endings.why_unseen(logged, symbol))
            if len(samples) != count:
                wrote = f"msprof wrote {len(samples)} of {count} launches"
                raise endings.failed("capturing", wrote)
        return samples


def _check_it_ended(
    run: ToolRun, logged: log.Log, state: ApplicationState, request: Request
) -> None:
    endings.check_it_returned(run, logged, state, request)
    if run.exit.timed_out and not logged.finished:
        late = f"the launch returned, but msprof had not finished {request.timeout:g} s later"
        raise endings.timeout("parsing", late)
    if logged.no_duration:
        raise endings.failed("capturing", f"msprof has no duration: {log.WHY_NO_DURATION}")
    if logged.device_fault:
        raise endings.failed("capturing", f"msprof says: {logged.device_fault}")


def _remove_large_files(capture: Path) -> None:
    """Removes what only MindStudio Insight reads. It can be many MB for each launch."""
    for file in list(capture.rglob("visualize_data.bin")):
        file.unlink()
    # The folder of a kernel that is called `dump` holds only folders.
    for folder in {file.parent for file in capture.rglob("dump/*") if file.is_file()}:
        shutil.rmtree(folder, ignore_errors=True)
