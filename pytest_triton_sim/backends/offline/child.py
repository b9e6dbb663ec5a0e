"""A warm process, each of whose forks compiles and estimates one launch in its own folder."""

from __future__ import annotations

import functools
import gc
import os
import tempfile
import traceback
from dataclasses import replace
from pathlib import Path

from pytest_triton_sim import chips
from pytest_triton_sim.backends.offline import child_result
from pytest_triton_sim.backends.offline.child_result import ChildResult
from pytest_triton_sim.compiler import fitting, frontend, releases
from pytest_triton_sim.compiler.bisheng import Compiled
from pytest_triton_sim.compiler.failures import Refusal, tool_limit
from pytest_triton_sim.compiler.ir.reader import read
from pytest_triton_sim.estimator.costs import CostModel
from pytest_triton_sim.estimator.explain import explain
from pytest_triton_sim.estimator.walked import CompiledKernel, WalkedLaunch, walk_launch
from pytest_triton_sim.launch import spec
from pytest_triton_sim.model import Reason
from pytest_triton_sim.system import codec, forks
from pytest_triton_sim.system.files import write_atomically


def profile(
    launch_path: Path, soc: str, release: releases.Release, seeks_cures: bool = True
) -> ChildResult:
    """Compiles the launch, and estimates it from the IR."""
    stage = _enter("compiling")
    if problem := frontend.import_problem():
        return ChildResult(broken_toolchain=problem)
    try:
        launch = spec.load(launch_path)
        try:
            made = fitting.compile_to_fit(launch, soc, release, Path())
        except Refusal as refusal:
            if not seeks_cures:
                raise
            why = fitting.add_size_that_fits(refusal.reason, launch, soc, release, Path())
            raise Refusal(why) from refusal
        stage = _enter("estimating")
        chip = chips.CHIPS[soc]
        result, trace = explain(walk(*made, launch, launch_path, chip), CostModel(chip))
        if trace is None:
            return ChildResult(result)
        path = Path("timeline.json").absolute()
        write_atomically(path, codec.dumps(trace))
        return ChildResult(replace(result, timeline=str(path)))
    except Refusal as refusal:
        traceback.print_exc()
        return ChildResult(reason=refusal.reason)
    except MemoryError:
        return ChildResult(reason=Reason(stage, "out of memory"))
    except OSError as error:
        return ChildResult(reason=Reason(stage, str(error)))
    except Exception as error:
        traceback.print_exc()
        return ChildResult(reason=tool_limit(stage, f"{type(error).__name__}: {error}").reason)


def walk(
    lowered: frontend.Lowered,
    compiled: Compiled,
    launch: spec.Launch,
    launch_path: Path,
    chip: chips.Chip,
) -> WalkedLaunch:
    """Reads a launch's final IR, and lists its operations."""
    kernel = CompiledKernel(
        module=read(compiled.ir),
        arguments=lowered.arguments,
        loops_over_grid=releases.BLOCKS_IN_A_LOOP in lowered.flags,
        ub_bytes=compiled.ub_bytes,
        notes=compiled.notes,
        untrimmed=lowered.untrimmed,
        ub_live=compiled.ub_live,
        lowering=compiled.lowering,
    )
    contents = functools.partial(_read_storage, launch_path)
    return walk_launch(kernel, launch, chip, contents)


def _read_storage(launch_path: Path, storage: spec.Storage) -> bytes | None:
    blob = spec.blob_path(launch_path, storage)
    return blob.read_bytes() if blob else None


def _enter(stage: str) -> str:
    """Marks a stage in the log, so that the parent can name it if this process dies."""
    print(f"{child_result.STAGE}{stage}", flush=True)
    return stage


def main() -> None:
    gc.set_threshold(100_000)  # A walk makes many small tuples and no cycles.
    frontend.import_problem()  # Imports Triton once, for all forks.
    if forks.is_warm() and (order := forks.serve()):
        folder, launch_path, soc, release, seeks_cures = order
        os.chdir(folder)
        os.environ["TRITON_CACHE_DIR"] = os.environ["TMPDIR"] = tempfile.tempdir = folder
        result = profile(Path(launch_path), soc, releases.RELEASES[release], seeks_cures)
        write_atomically(Path(child_result.FILE), codec.dumps(result))
    os._exit(0)  # Tearing down MLIR is slow, and can crash.


if __name__ == "__main__":
    main()
