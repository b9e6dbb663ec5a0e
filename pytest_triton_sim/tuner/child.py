"""A warm process that has interpreted a launch. Each of its forks compares another with that."""

from __future__ import annotations

import os
from pathlib import Path

from pytest_triton_sim.system import codec, forks
from pytest_triton_sim.system.files import write_atomically
from pytest_triton_sim.tuner import outputs
from pytest_triton_sim.tuner.same_job import LAUNCH_VARIABLE


def main() -> None:
    is_warm = forks.is_warm()
    reference = outputs.of_reference(Path(os.environ[LAUNCH_VARIABLE]))
    if is_warm and (order := forks.serve()):
        launch_path, result_path = map(Path, order)
        write_atomically(result_path, codec.dumps(outputs.compare(reference, launch_path)))
    os._exit(0)


if __name__ == "__main__":
    main()
