"""Runs Huawei's compiler as far as it goes without CANN: to its last IR before machine code."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_triton_sim import chips
from pytest_triton_sim.compiler import overflow, patience, toolchain, unrolling
from pytest_triton_sim.compiler.allocations import Allocation, most_live_bytes, read_allocations
from pytest_triton_sim.compiler.failures import Refusal, is_plain_line, rejected
from pytest_triton_sim.compiler.frontend import Lowered
from pytest_triton_sim.compiler.ir import locations
from pytest_triton_sim.compiler.releases import Release
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.model import Note, Reason

_INPUT, _FINAL, _GENERIC = "kernel.ttadapter.mlir", "module.hivm.opt.mlir", "kernel.generic.mlir"
_FAILED = "failed.mlir"
_ALWAYS = (
    "--enable-hfusion-compile=true",
    "--enable-hivm-compile=true",
    "--enable-triton-kernel-compile=true",
    "--enable-debug-info=true",
    "--enable-memory-display",
    "--save-temps=.",
    "--mlir-disable-threading",  # With threads, its passes race and it crashes now and then.
)
#: Chooses between the compiler's two passes that synchronize a core's pipes.
_SOLVER = "--enable-hivm-graph-sync-solver"
#: The solver is the default. Past this many operations it can take a minute, and the older pass a
#: second.
_MOST_SOLVED_OPERATIONS = 600
_PRODUCT = re.compile(r"linalg\.(batch_)?matmul")
_RETRY = re.compile(r"(\w+) overflow detected; automatically set ([\w-]+) to false")
#: No flag keeps the compiler from retrying, and it drops the errors of earlier attempts. With
#: these, it prints the IR that each attempt failed on.
_PRINT_FAILURES = (
    "--mlir-print-ir-after-failure",
    "--mlir-print-ir-module-scope",
    "--mlir-print-debuginfo",
)
_FAILED_IR = re.compile(r"^// -+// IR Dump After .*\n((?:(?:[ #}]|module).*\n|\n)*)", re.MULTILINE)


@dataclass(frozen=True)
class Compiled:
    """What the compiler made of a kernel."""

    #: The final IR, in MLIR's generic form.
    ir: str
    #: The end of the highest tile in UB, or None if there is no tile.
    ub_bytes: int | None
    #: The most of UB in use at once. It can be less: the compiler spreads tiles out if it has room.
    ub_live: int
    #: Caveats, such as options that were dropped.
    notes: tuple[Note, ...]
    #: The tiles in UB.
    in_ub: tuple[Allocation, ...]


def run(lowered: Lowered, launch: Launch, soc: str, release: Release, folder: Path) -> Compiled:
    """Compiles to the final IR, or raises `Refusal`."""
    # The compiler always exits with 1, and only its files show success.
    for earlier in (folder / _FINAL, *folder.glob("memory_info_*.json")):
        earlier.unlink(missing_ok=True)
    (folder / _INPUT).write_text(lowered.linalg, encoding="utf-8")
    quick = [f"{_SOLVER}=False"] if _is_too_long_to_solve(lowered) else []
    flags = (
        *lowered.flags,
        *quick,
        *_ALWAYS,
        *(() if release.retries_overflow else _PRINT_FAILURES),
    )
    arguments = (_INPUT, f"--target={chips.compiler_target(soc)}", *flags, "-o", "kernel")
    code, output = _run_program("bishengir-compile", arguments, folder)
    if not release.retries_overflow and _RETRY.search(output):
        raise _first_overflow(output, launch, folder)
    allocations = read_allocations(folder)
    if not (folder / _FINAL).exists():
        overflowed = _explain_overflow(output, allocations, launch)
        raise overflowed or rejected("bishengir-compile", code, output, launch)
    print("(The errors about hivmc are expected: that last stage needs CANN, and is not used.)")
    printing = ("--allow-unregistered-dialect", "--mlir-print-op-generic", "--mlir-print-debuginfo")
    code, complaints = _run_program("bishengir-opt", (_FINAL, *printing, "-o", _GENERIC), folder)
    if code:
        raise rejected("bishengir-opt", code, complaints, launch)
    in_ub = [each for each in allocations if each.buffer == "UB"]
    return Compiled(
        (folder / _GENERIC).read_text(encoding="utf-8", errors="replace"),
        max((each.end for each in in_ub), default=None),
        most_live_bytes(in_ub),
        tuple(_read_notes(lowered, output)),
        tuple(in_ub),
    )


def _is_too_long_to_solve(lowered: Lowered) -> bool:
    """Whether a kernel gets the older pass. With a product, the two differ too much in cycles."""
    if _PRODUCT.search(lowered.linalg) or any(_SOLVER in flag for flag in lowered.flags):
        return False
    return unrolling.count_operations(lowered.linalg) > _MOST_SOLVED_OPERATIONS


def _read_notes(lowered: Lowered, output: str) -> Iterator[Note]:
    if _is_too_long_to_solve(lowered):
        yield Note("quick-sync")
    yield from lowered.notes
    for space, flag in dict.fromkeys(_RETRY.findall(output)):
        buffer, feature = overflow.buffer_name(space), flag.removeprefix("enable-")
        yield Note("feature-turned-off", {"buffer": buffer, "feature": feature})


def _run_program(name: str, arguments: tuple[str, ...], folder: Path) -> tuple[int, str]:
    print("$", shlex.join([name, *arguments]))
    done = subprocess.run(
        [toolchain.program(name), *arguments],
        cwd=folder,
        env={**os.environ, "PATH": os.devnull},  # A CANN on this host must not join in.
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    print(_FAILED_IR.sub("", done.stdout), end="")
    patience.check_exit(done.returncode)
    return done.returncode, done.stdout


def _first_overflow(output: str, launch: Launch, folder: Path) -> Refusal:
    """The refusal of a compiler that does not retry. It plans the first attempt's memory again."""
    own = Path(tempfile.mkdtemp(prefix="first-attempt-", dir=folder))
    (own / _FAILED).write_text(_FAILED_IR.findall(output)[0], encoding="utf-8")
    planning = ("--hivm-plan-memory=enable-memory-display=true", "--mlir-print-op-on-diagnostic=0")
    code, errors = _run_program("bishengir-opt", (_FAILED, *planning, "-o", os.devnull), own)
    overflowed = _explain_overflow(errors, read_allocations(own), launch)
    return overflowed or rejected("bishengir-opt", code, errors, launch)


def _explain_overflow(output: str, allocations: list[Allocation], launch: Launch) -> Refusal | None:
    """The refusal for tiles that do not fit a buffer, if that is why the compiler failed."""
    if (parsed := overflow.parse(output)) is None:
        return None
    found, _ = parsed
    # The compiler names only the kernel. The largest tile is the one to shrink.
    tiles = sorted((a for a in allocations if a.buffer == found.buffer), key=lambda a: -a.size)
    frames = [frame for each in tiles for frame in locations.frames(each.location)]
    plain = (frame for frame in frames if is_plain_line(frame, launch))
    file, line = next(plain, launch.program_id_place)
    largest = tiles[0].tile if tiles else None
    if largest and all(largest.shape):
        shape = tuple(size or 0 for size in largest.shape)
        found = replace(found, tile=shape, element=largest.element)
    return Refusal(
        Reason("compiling", file=file, line=line, overflow=found, compiler=toolchain.COMPILER)
    )
