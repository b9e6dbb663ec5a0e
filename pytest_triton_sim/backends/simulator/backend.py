"""Chooses what runs under the simulator: the launch alone, or the driver that made it."""

from __future__ import annotations

from dataclasses import replace

from pytest_triton_sim.backends.protocol import Application, Mode, NoProfile, Request
from pytest_triton_sim.backends.simulator import replay
from pytest_triton_sim.backends.simulator.command import Simulator, private_folder
from pytest_triton_sim.backends.simulator.result import profile_of
from pytest_triton_sim.backends.simulator.toolchain import Toolchain
from pytest_triton_sim.diagnosis.notes import word_reason
from pytest_triton_sim.model import Note, Profile, Reason


class MsprofBackend:
    name = "msprof"

    def __init__(self, toolchain: Toolchain, mode: Mode, slots: int) -> None:
        self.soc = toolchain.soc
        self.toolchain = {**toolchain.versions, "mode": mode}
        # Driver mode reads no tensor data, but the data tells its cached profiles apart.
        self.needs_tensor_data = True
        self._mode = mode
        self._simulator = Simulator(toolchain, slots)

    def profile(self, request: Request) -> Profile:
        launch = request.launch
        if self._mode == "driver":
            return self._drive(request)
        if obstacle := launch.unbundled or launch.unreplayable:
            return self._fall_back(request, Reason("replaying", f"not possible, as {obstacle}"))
        if launch.inputs == "unreliable":
            return self._profile_unreliable(request)
        try:
            return self._replay(request)
        except NoProfile as failure:
            if _fails_in_any_mode(failure) or request.rerun is None:
                raise
            return self._fall_back(request, failure.reason)

    def _profile_unreliable(self, request: Request) -> Profile:
        """Runs the driver, which computes the inputs there. Failing that, replay is a hint."""
        try:
            return _noted(self._drive(request), Note("driver-mode-for-inputs"))
        except NoProfile as failure:
            if _fails_in_any_mode(failure):
                raise
            note = Note("replayed-unreliable-inputs", {"failure": str(failure)})
            return replace(_noted(self._replay(request), note), reliable=False)

    def _fall_back(self, request: Request, in_replay: Reason) -> Profile:
        note = Note("driver-mode-after-replay", {"failure": word_reason(in_replay)})
        try:
            return _noted(self._drive(request), note)
        except NoProfile as failure:
            raise NoProfile(replace(failure.reason, in_replay=in_replay), failure.log) from None

    def _replay(self, request: Request) -> Profile:
        folder = private_folder(request.folder / "replay")
        variables = {
            replay.LAUNCH_VARIABLE: str(request.launch_path.absolute()),
            replay.FOLDER_VARIABLE: str(folder),
        }
        command, symbol = ("-m", replay.__name__), request.launch.symbol
        application = Application(
            command, variables, folder, symbol, folder / replay.RECEIPT, ready=folder / replay.READY
        )
        simulation = self._simulator.run(application, folder, request.timeout)
        progress = replay.read_progress(folder)
        return _noted(profile_of(simulation, progress, request, symbol, self.soc), *progress.notes)

    def _drive(self, request: Request) -> Profile:
        if request.rerun is None:
            raise NoProfile(Reason("running the driver", "this launch has none to run again"))
        rerun, folder = request.rerun(), private_folder(request.folder / "driver")
        simulation = self._simulator.run(rerun, folder, request.timeout)
        error = None if simulation.returned else rerun.failure()
        state = replay.ApplicationState("simulating the driver", error)
        return profile_of(simulation, state, request, rerun.symbol, self.soc)


def _fails_in_any_mode(failure: NoProfile) -> bool:
    """Whether the other mode is no use: it would be no faster, and its tiles no smaller."""
    return failure.reason.kind == "timeout" or failure.reason.overflow is not None


def _noted(profile: Profile, *notes: Note) -> Profile:
    return replace(profile, notes=(*profile.notes, *notes))
