"""The application that replays one Launch under msprof.

The simulator executes every kernel that its application starts, so tensors are made on the host
and copied. msprof discards the exit status, so the application records its own progress.
"""

from __future__ import annotations

import os
import traceback
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_triton_sim.backends.msprof import pipeline
from pytest_triton_sim.launch import rebuild, spec
from pytest_triton_sim.model import Note
from pytest_triton_sim.system import codec, forks
from pytest_triton_sim.system.files import write_atomically

# msprof cuts its application's arguments at every space, so paths travel in the environment.
LAUNCH_VARIABLE = "TRITON_SIM_REPLAY_LAUNCH"
FOLDER_VARIABLE = "TRITON_SIM_REPLAY_FOLDER"
#: How often to launch, where the launches are timed on a device.
REPEATS_VARIABLE = "TRITON_SIM_REPLAY_REPEATS"
#: Files that appear just before the launch, and once it has returned.
READY, RECEIPT = "ready", "returned"
#: The stage whose failure is the toolchain's, and no fault of the launch.
SETTING_UP = "starting torch_npu and Triton"
SIMULATING, TIMING = "simulating", "running on the device"
_PROGRESS = "progress.json"


@dataclass
class ApplicationState:
    """How far an application came by its own record, and what stopped it."""

    #: The last stage that it entered.
    stage: str = "starting the application"
    #: The exception that stopped it there.
    error: str | None = None
    #: Caveats on its launch.
    notes: list[Note] = field(default_factory=list)


def read_progress(folder: Path) -> ApplicationState:
    try:
        return codec.loads(ApplicationState, (folder / _PROGRESS).read_bytes())
    except FileNotFoundError:
        return ApplicationState()


def has_returned(folder: Path) -> bool:
    """Whether a replay ran in this folder, and its launch returned."""
    return (folder / RECEIPT).exists()


def main() -> int:
    folder, progress = Path(os.environ[FOLDER_VARIABLE]), ApplicationState()

    def enter(stage: str) -> None:
        progress.stage = stage
        write_atomically(folder / _PROGRESS, codec.dumps(progress))

    try:
        enter(SETTING_UP)
        pipeline.follow_simulated_chip()
        import torch
        import torch_npu  # noqa: F401
        from triton.compiler import make_backend
        from triton.runtime import driver

        torch.npu.set_device(0)
        compiler = make_backend(driver.active.get_current_target())

        enter("rebuilding the launch")
        path = Path(os.environ[LAUNCH_VARIABLE])
        launch = spec.load(path)
        rebuilt = rebuild.rebuild(launch)
        others = rebuilt.scalars | _known_options(compiler, rebuilt.options, progress.notes)

        mebibytes = sum(storage.size for storage in launch.storages) / 2**20
        enter(f"copying its {mebibytes:,.0f} MiB of tensors to the device")
        tensors = rebuild.rebuild_tensors(launch, path, "npu")

        enter("compiling")
        compiled = rebuilt.kernel.run(grid=launch.grid, warmup=True, **others, **tensors)
        enter("loading the kernel")
        compiled[launch.grid]  # Builds the launcher and loads the binary, without launching.

        repeats = int(os.environ.get(REPEATS_VARIABLE, 0))
        enter(TIMING if repeats else SIMULATING)
        (folder / READY).touch()
        for number in range(repeats or 1):
            if number and launch.updates_inputs:
                tensors.clear()
                tensors = rebuild.rebuild_tensors(launch, path, "npu")
            rebuilt.kernel[launch.grid](**others, **tensors)
            torch.npu.synchronize()
    except Exception as error:
        traceback.print_exc()
        progress.error = _explain(error)
        enter(progress.stage)
        return 1
    (folder / RECEIPT).touch()
    return 0


def _known_options(compiler: Any, options: dict[str, Any], notes: list[Note]) -> dict[str, Any]:
    """The launch options that this Triton knows. It refuses others; the stand-in takes any."""
    known = vars(compiler.parse_options({}))
    if unknown := sorted(options.keys() - known.keys()):
        notes.append(Note("options-unknown", {"options": ", ".join(unknown)}))
    return {name: value for name, value in options.items() if name in known}


def _explain(error: BaseException) -> str:
    """The message of the innermost error, since Triton wraps one once for each jit call."""
    while error.__cause__ is not None and type(error).__name__ == "CompilationError":
        error = error.__cause__
    return f"{type(error).__name__}: {getattr(error, 'error_message', None) or error}"


if __name__ == "__main__":
    status = main()
    forks.flush()
    os._exit(status)  # A 950 model can spin in its teardown, and msprof has all its data by now.
