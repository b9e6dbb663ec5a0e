"""A warm process, each of whose forks compares two schedules of a launch."""

from __future__ import annotations

import os
import traceback
from pathlib import Path

from pytest_triton_sim.backends.offline.checking import Accountant
from pytest_triton_sim.compiler import frontend
from pytest_triton_sim.system import codec, forks
from pytest_triton_sim.system.files import write_atomically
from pytest_triton_sim.tuner import same_job


def main() -> None:
    frontend.import_problem()  # Imports Triton once, for all forks.
    if forks.is_warm() and (order := forks.serve()):
        soc, store, before, after, result = order
        accountant = Accountant(soc, Path(store))
        try:
            accounts = (accountant.account(Path(x), for_tuning=True) for x in (before, after))
            write_atomically(Path(result), codec.dumps(same_job.compare(*accounts)))
        except Exception:
            traceback.print_exc()
    os._exit(0)


if __name__ == "__main__":
    main()
