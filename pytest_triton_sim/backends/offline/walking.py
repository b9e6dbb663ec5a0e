"""Hands what the compiler made of a stored launch to the estimator's walk."""

from __future__ import annotations

import functools
from pathlib import Path

from pytest_triton_sim import chips
from pytest_triton_sim.accesses.account import Account
from pytest_triton_sim.compiler import frontend, releases
from pytest_triton_sim.compiler.bisheng import Compiled
from pytest_triton_sim.compiler.ir.reader import read
from pytest_triton_sim.estimator.walked import CompiledKernel, WalkedLaunch, walk_launch
from pytest_triton_sim.launch import spec, values


def walk(
    lowered: frontend.Lowered,
    compiled: Compiled,
    launch: spec.Launch,
    launch_path: Path,
    chip: chips.Chip,
    account: Account | None,
) -> WalkedLaunch:
    """Reads a launch's final IR, and lists its operations."""
    arguments = (
        launch.tensors.get(name) or values.unpack(launch.scalars[name], lambda _: None)
        for name in lowered.source.parameters
    )
    kernel = CompiledKernel(
        module=read(compiled.ir),
        arguments=tuple(arguments),
        loops_over_grid=releases.BLOCKS_IN_A_LOOP in lowered.flags,
        ub_bytes=compiled.ub_bytes,
        notes=compiled.notes,
        ub_live=compiled.ub_live,
    )
    contents = functools.partial(_read_storage, launch_path)
    return walk_launch(kernel, launch, chip, contents, account=account)


def _read_storage(launch_path: Path, storage: spec.Storage) -> bytes | None:
    blob = spec.blob_path(launch_path, storage)
    return blob.read_bytes() if blob else None
