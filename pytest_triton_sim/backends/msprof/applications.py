"""The two applications that msprof runs: the launch alone, and the driver that made it."""

from __future__ import annotations

from pathlib import Path

from pytest_triton_sim.backends.msprof import replay
from pytest_triton_sim.backends.msprof.command import ToolRun
from pytest_triton_sim.backends.protocol import Application, NoProfile, Request
from pytest_triton_sim.model import Reason


def for_replay(request: Request, folder: Path, repeats: int = 0) -> Application:
    """The application that makes the launch alone. On a device it `repeats` the launch."""
    variables = {
        replay.LAUNCH_VARIABLE: str(request.launch_path.absolute()),
        replay.FOLDER_VARIABLE: str(folder),
        replay.REPEATS_VARIABLE: str(repeats),
    }
    command, symbol = ("-m", replay.__name__), request.launch.symbol
    return Application(
        command, variables, folder, symbol, folder / replay.RECEIPT, ready=folder / replay.READY
    )


def for_driver(request: Request) -> Application:
    """The application that runs the launch's driver again."""
    if request.rerun is None:
        raise NoProfile(Reason("running the driver", "this launch has none to run again"))
    return request.rerun()


def driver_state(stage: str, driver: Application, run: ToolRun) -> replay.ApplicationState:
    return replay.ApplicationState(stage, None if run.returned else driver.failure())
