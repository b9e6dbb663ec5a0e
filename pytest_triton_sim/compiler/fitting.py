"""Compiles a launch, and tries other toolchains' lowerings where this one overflows UB.

Kernels that run on devices overflow under the pinned toolchain in two known ways. Each has an
equivalent that needs less of UB, and leaves a note. Where none fits, smaller tiles are tried, so
that the finding can name one that does.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pytest_triton_sim.compiler import bisheng, frontend
from pytest_triton_sim.compiler.bisheng import Compiled
from pytest_triton_sim.compiler.failures import Refusal
from pytest_triton_sim.compiler.frontend import Lowered
from pytest_triton_sim.compiler.releases import Release
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.launch.tiles import cures
from pytest_triton_sim.model import Note, Reason

_IGNORES_NAN = re.compile(r"arith\.(max|min)numf")
#: A view of global memory that is contiguous down its columns, and not along its rows.
_TRANSPOSED = re.compile(r"reinterpret_cast .* strides: \[1, (?!1\])\d")
#: The most compiles that are spent on finding a size that fits.
_MOST_TRIALS = 4


def compile_to_fit(
    launch: Launch, soc: str, release: Release, folder: Path
) -> tuple[Lowered, Compiled]:
    """Returns the first lowering that fits, and its IR. Else raises the first one's `Refusal`."""
    if release.linearizes:
        try:
            lowered = frontend.lower(_linearized(launch), soc, release)
            return lowered, bisheng.run(lowered, launch, soc, folder)
        except Refusal as refusal:
            # The option is an early form of the later releases' pass, and fails more often.
            if refusal.reason.kind != "tool-limit":
                raise
    lowered = frontend.lower(launch, soc, release)
    try:
        return lowered, bisheng.run(lowered, launch, soc, folder)
    except Refusal as refusal:
        if (overflow := refusal.reason.overflow) is None or overflow.buffer != "UB":
            raise
        for kind, other in _equivalents(lowered, launch, soc, release):
            (folder / kind).mkdir()
            try:
                compiled = bisheng.run(other, launch, soc, folder / kind)
            except Refusal:
                continue
            place = refusal.reason.file, refusal.reason.line
            note = Note(kind, {"needed": overflow.needed_bytes}, *place)
            return other, replace(compiled, notes=(note, *compiled.notes), lowering=kind)
        raise


def add_size_that_fits(
    reason: Reason, launch: Launch, soc: str, release: Release, folder: Path
) -> Reason:
    """Adds to the reason a constexpr that cures its overflow, if a few compiles find one."""
    if (overflow := reason.overflow) is None:
        return reason
    likely = cures(launch, overflow)
    trials = [replace(cure, then=size) for cure in likely for size in (cure.then, cure.then // 2)]
    for cure in [trial for trial in trials if trial.then][:_MOST_TRIALS]:
        own = folder / f"{cure.name}={cure.then}"
        own.mkdir()
        smaller = replace(launch, scalars={**launch.scalars, cure.name: cure.then})
        with contextlib.suppress(Refusal):
            compile_to_fit(smaller, soc, release, own)
            return replace(reason, overflow=replace(overflow, cure=replace(cure, compiles=True)))
    return reason


def _equivalents(
    lowered: Lowered, launch: Launch, soc: str, release: Release
) -> Iterator[tuple[str, Lowered]]:
    """Yields each lowering that may need less of UB, with the kind of note that it leaves."""
    if not release.guards_nan and _IGNORES_NAN.search(lowered.linalg):
        plain = _IGNORES_NAN.sub(r"arith.\1imumf", lowered.linalg)
        yield "fits-without-nan-guards", replace(lowered, linalg=plain)
    if not release.linearizes and (other := _lower_transposed(lowered, launch, soc, release)):
        yield "fits-transposed-in-ub", other


def _lower_transposed(
    lowered: Lowered, launch: Launch, soc: str, release: Release
) -> Lowered | None:
    """The lowering that moves transposed tiles as they lie, if there are any and it succeeds."""
    if not _TRANSPOSED.search(lowered.linalg):
        return None
    try:
        return frontend.lower(_linearized(launch), soc, release)
    except Refusal:
        return None


def _linearized(launch: Launch) -> Launch:
    return replace(launch, options={**launch.options, "enable_linearize": True})
