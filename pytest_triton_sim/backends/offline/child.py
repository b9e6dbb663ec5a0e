"""`python -m ...child LAUNCH SOC` compiles and walks one launch, in the current folder."""

from __future__ import annotations

import gc
import json
import os
import sys
import traceback
from pathlib import Path

from pytest_triton_sim import chips, codec
from pytest_triton_sim.backends.offline import compiler, frontend, outcome
from pytest_triton_sim.backends.offline.estimate import estimate
from pytest_triton_sim.backends.offline.failures import Refusal, tool_limit
from pytest_triton_sim.backends.offline.ir.reader import read
from pytest_triton_sim.backends.offline.outcome import Outcome
from pytest_triton_sim.files import write_atomically
from pytest_triton_sim.launch import spec


def profile(launch_path: Path, soc: str) -> Outcome:
    stage = _enter("compiling")
    if problem := frontend.import_problem():
        return Outcome(reason=problem, broken_toolchain=True)
    try:
        launch = spec.load(launch_path)
        lowered = frontend.lower(launch, soc)
        compiled = compiler.run(lowered, launch, soc, Path())
        stage = _enter("estimating")
        module = read(compiled.ir)
        return Outcome(estimate(module, launch, launch_path, lowered, compiled, chips.CHIPS[soc]))
    except Refusal as refusal:
        traceback.print_exc()
        return Outcome(reason=str(refusal), overflow=refusal.overflow)
    except MemoryError:
        return Outcome(reason=f"{stage}: out of memory")
    except OSError as error:
        return Outcome(reason=f"{stage}: {error}")
    except Exception as error:
        traceback.print_exc()
        return Outcome(reason=str(tool_limit(stage, f"{type(error).__name__}: {error}")))


def _enter(stage: str) -> str:
    print(f"{outcome.STAGE}{stage}", flush=True)
    return stage


if __name__ == "__main__":
    gc.freeze()
    gc.set_threshold(100_000)  # A walk makes many small tuples and no cycles.
    result = profile(Path(sys.argv[1]), sys.argv[2])
    write_atomically(Path(outcome.FILE), json.dumps(codec.encode(result)))
    os._exit(0)  # Tearing down MLIR is slow, and can crash.
