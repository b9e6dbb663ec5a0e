"""Chooses what runs under the simulator: the launch alone, or the driver that made it."""

from __future__ import annotations

from dataclasses import replace

from pytest_triton_sim.backends.msprof import replay
from pytest_triton_sim.backends.msprof.simulator import Application, Simulator, private_folder
from pytest_triton_sim.backends.msprof.toolchain import Toolchain
from pytest_triton_sim.backends.msprof.verdict import Account, judge
from pytest_triton_sim.backends.protocol import Mode, NoProfile, Request
from pytest_triton_sim.model import Profile

_UNRELIABLE = "its integer inputs may be owed to a launch that recording skipped"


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
            return self._fall_back(request, f"replaying: not possible, as {obstacle}")
        if launch.inputs == "unreliable":
            return self._profile_unreliable(request)
        try:
            return self._replay(request)
        except NoProfile as failure:
            # The driver would only be slower, and its tiles no smaller.
            if failure.timed_out or failure.overflow or request.rerun is None:
                raise
            return self._fall_back(request, str(failure))

    def _profile_unreliable(self, request: Request) -> Profile:
        """Under the simulator the driver computes the inputs. Failing that, replay is a hint."""
        try:
            return _noted(self._drive(request), f"profiled in driver mode, as {_UNRELIABLE}")
        except NoProfile as failure:
            if failure.timed_out or failure.overflow:
                raise
            note = f"{_UNRELIABLE}, and driver mode gave no profile ({failure})"
            return replace(_noted(self._replay(request), note), reliable=False)

    def _fall_back(self, request: Request, replay_failure: str) -> Profile:
        try:
            return _noted(self._drive(request), f"profiled in driver mode ({replay_failure})")
        except NoProfile as failure:
            failure.args = (f"{replay_failure}; then in driver mode, {failure}",)
            raise

    def _replay(self, request: Request) -> Profile:
        folder = private_folder(request.folder / "replay")
        variables = {
            replay.LAUNCH_VARIABLE: str(request.launch_path.absolute()),
            replay.FOLDER_VARIABLE: str(folder),
        }
        symbol = request.launch.symbol
        application = Application(
            ("-m", replay.__name__),
            variables,
            folder,
            symbol,
            folder / replay.RECEIPT,
            folder / replay.READY,
        )
        simulation = self._simulator.run(application, folder, request.timeout)
        progress = replay.read_progress(folder)
        account = Account(progress.stage, progress.error)
        return _noted(judge(simulation, account, request, symbol, self.soc), *progress.notes)

    def _drive(self, request: Request) -> Profile:
        if request.rerun is None:
            raise NoProfile("running the driver: this launch has none to run again")
        rerun, folder = request.rerun(), private_folder(request.folder / "driver")
        application = Application(
            rerun.python_arguments, rerun.environment, rerun.cwd, rerun.symbol, rerun.receipt
        )
        simulation = self._simulator.run(application, folder, request.timeout)
        account = Account("simulating the driver", None if simulation.returned else rerun.failure())
        return judge(simulation, account, request, rerun.symbol, self.soc)


def _noted(profile: Profile, *notes: str) -> Profile:
    return replace(profile, notes=(*profile.notes, *notes))
