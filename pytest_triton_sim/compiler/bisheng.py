"""Runs Huawei's compiler as far as it goes without CANN: to its last IR before machine code."""

from __future__ import annotations

import json
import os
import re
import shlex
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_triton_sim.compiler import overflow, toolchain
from pytest_triton_sim.compiler.failures import Refusal, rejected
from pytest_triton_sim.compiler.frontend import Lowered
from pytest_triton_sim.compiler.ir import locations, types
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.model import Note, Reason

_INPUT, _FINAL, _GENERIC = "kernel.ttadapter.mlir", "module.hivm.opt.mlir", "kernel.generic.mlir"
_ALWAYS = (
    "--enable-hfusion-compile=true",
    "--enable-hivm-compile=true",
    "--enable-triton-kernel-compile=true",
    "--enable-debug-info=true",
    "--enable-memory-display",
    "--save-temps=.",
    "--mlir-disable-threading",  # With threads, its passes race and it crashes now and then.
)


@dataclass(frozen=True)
class Compiled:
    """The final IR, in MLIR's generic form. `ub_bytes` is the end of the highest buffer in UB.

    The compiler spreads buffers out while there is room, so `ub_live` is the most in use at once.
    """

    ir: str
    ub_bytes: int | None
    ub_live: int
    notes: tuple[Note, ...]
    lowering: str | None = None


@dataclass(frozen=True)
class _Allocation:
    buffer: str
    size: int
    end: int
    location: str
    tile: types.MemRef | None
    offsets: list[int]
    life: tuple[int, int]


def run(lowered: Lowered, launch: Launch, soc: str, folder: Path) -> Compiled:
    """Compiles to the final IR, or raises `Refusal`.

    `folder` must be new: the compiler always exits with 1, and only its files show success.
    """
    (folder / _INPUT).write_text(lowered.linalg, encoding="utf-8")
    arguments = (_INPUT, f"--target={soc}", *lowered.flags, *_ALWAYS, "-o", "kernel")
    code, output = _call("bishengir-compile", arguments, folder)
    allocations = _allocations(folder)
    if not (folder / _FINAL).exists():
        raise _overflow(output, allocations, launch) or rejected(
            "bishengir-compile", code, output, launch
        )
    print("(The errors about hivmc are expected: that last stage needs CANN, and is not used.)")
    printing = ("--allow-unregistered-dialect", "--mlir-print-op-generic", "--mlir-print-debuginfo")
    code, complaints = _call("bishengir-opt", (_FINAL, *printing, "-o", _GENERIC), folder)
    if code:
        raise rejected("bishengir-opt", code, complaints, launch)
    in_ub = [each for each in allocations if each.buffer == "UB"]
    return Compiled(
        (folder / _GENERIC).read_text(encoding="utf-8", errors="replace"),
        max((each.end for each in in_ub), default=None),
        max((_live_bytes(in_ub, each.life[0]) for each in in_ub), default=0),
        tuple(_notes(lowered, output)),
    )


def _notes(lowered: Lowered, output: str) -> Iterator[Note]:
    if lowered.dropped_options:
        yield Note("options-dropped", {"options": ", ".join(lowered.dropped_options)})
    retries = re.findall(r"(\w+) overflow detected; automatically set ([\w-]+) to false", output)
    for space, flag in dict.fromkeys(retries):
        buffer, feature = overflow.buffer_name(space), flag.removeprefix("enable-")
        yield Note("feature-turned-off", {"buffer": buffer, "feature": feature})


def _call(name: str, arguments: tuple[str, ...], folder: Path) -> tuple[int, str]:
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
    print(done.stdout, end="")
    return done.returncode, done.stdout


def _allocations(folder: Path) -> list[_Allocation]:
    found = []
    for path in sorted(folder.glob("memory_info_*.json")):
        try:
            records = json.loads(path.read_bytes()).get("Record") or ()
        except ValueError:  # Cut short by a crash.
            continue
        for record in records:
            for entry in record.get("memory_info_array") or ():
                if space := re.search(r"address_space<(\w+)>", entry["buffer"]):
                    size = entry["extent"] // 8
                    end = max(entry["offset"], default=0) + size
                    buffer = overflow.buffer_name(space[1])
                    tile = types.memref(entry["buffer"].rpartition(" : ")[2])
                    found.append(
                        _Allocation(
                            buffer,
                            size,
                            end,
                            entry["source_location"],
                            tile,
                            entry["offset"],
                            tuple(entry["life_time_in_ir"]),
                        )
                    )
    return found


def _live_bytes(allocations: list[_Allocation], time: int) -> int:
    """The bytes in use at a time. A buffer with copies is always so, and buffers may be reused."""
    live = (a for a in allocations if a.offsets[1:] or a.life[0] <= time <= a.life[1])
    sizes = dict(sorted((offset, each.size) for each in live for offset in each.offsets))
    return sum(sizes.values())


def _overflow(output: str, allocations: list[_Allocation], launch: Launch) -> Refusal | None:
    if (parsed := overflow.parse(output)) is None:
        return None
    found, _ = parsed
    # The compiler names only the kernel. The largest tile is the one to shrink.
    tiles = sorted((a for a in allocations if a.buffer == found.buffer), key=lambda a: -a.size)
    frames = [frame for each in tiles for frame in locations.frames(each.location)]
    plain = (f for f in frames if (own := launch.function_at(*f)) and own.is_plain(f.line))
    file, line = next(plain, launch.program_id_place)
    if tiles and (tile := tiles[0].tile) and all(tile.shape):
        found = replace(found, tile=tuple(size or 0 for size in tile.shape), element=tile.element)
    return Refusal(
        Reason("compiling", file=file, line=line, overflow=found, compiler=toolchain.COMPILER)
    )
