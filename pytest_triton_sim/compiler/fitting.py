"""Compiles a launch as a release would. After an overflow, it looks for a launch that fits."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from pathlib import Path

from pytest_triton_sim.compiler import bisheng, divisions, frontend
from pytest_triton_sim.compiler.bisheng import Compiled
from pytest_triton_sim.compiler.failures import Refusal
from pytest_triton_sim.compiler.frontend import Lowered, Parsed
from pytest_triton_sim.compiler.patience import OutOfTime, Patience
from pytest_triton_sim.compiler.releases import Release
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.launch.tiles import cures
from pytest_triton_sim.model import Reason

#: The most compiles that are spent on finding a size that fits.
_MOST_TRIALS = 4


def compile_launch(
    launch: Launch, soc: str, release: Release, folder: Path, patience: Patience
) -> tuple[Lowered, Compiled]:
    """Returns the compiler's input and its final IR, or raises `Refusal`."""
    with patience.compiling():
        parsed = frontend.parse(launch, soc, release)
        patience.admit(parsed.ir.text)
        return compile_parsed(parsed, launch, soc, release, folder)


def add_cures(
    reason: Reason, launch: Launch, soc: str, release: Release, folder: Path, patience: Patience
) -> Reason:
    """Adds to the reason what cures its overflow, if a few compiles find that in the time left."""
    if (overflow := reason.overflow) is None:
        return reason

    def compiles(name: str, other: Launch) -> bool:
        (folder / name).mkdir()
        with contextlib.suppress(Refusal, OutOfTime), patience.limited():
            compile_parsed(frontend.parse(other, soc, release), other, soc, release, folder / name)
            return True
        return False

    if not release.retries_overflow and launch.options.get("multibuffer") is not False:
        single = replace(launch, options={**launch.options, "multibuffer": False})
        overflow = replace(overflow, fits_single_buffers=compiles("multibuffer=False", single))
    likely = cures(launch, overflow)
    trials = [replace(cure, then=size) for cure in likely for size in (cure.then, cure.then // 2)]
    for cure in [trial for trial in trials if trial.then][:_MOST_TRIALS]:
        smaller = replace(launch, scalars={**launch.scalars, cure.name: cure.then})
        if compiles(f"{cure.name}={cure.then}", smaller):
            overflow = replace(overflow, cure=replace(cure, compiles=True))
            break
    return replace(reason, overflow=overflow)


def compile_parsed(
    parsed: Parsed, launch: Launch, soc: str, release: Release, folder: Path
) -> tuple[Lowered, Compiled]:
    """Compiles a launch from its Triton IR on."""
    if release.linearizes:
        # The option is an early form of the later releases' pass. It fails more often, and tiles
        # some divisions that they leave alone.
        is_eager = False
        try:
            lowered = frontend.lower(parsed, launch, release, linearizes=True)
            is_eager = any(note.kind == divisions.NOTE for note in lowered.notes)
            return lowered, bisheng.run(lowered, launch, soc, release, folder)
        except Refusal as refusal:
            if refusal.reason.kind != "tool-limit" and not is_eager:
                raise
    is_asked = not release.linearizes and bool(parsed.given.get("enable_linearize"))
    lowered = frontend.lower(parsed, launch, release, linearizes=is_asked)
    return lowered, bisheng.run(lowered, launch, soc, release, folder)
