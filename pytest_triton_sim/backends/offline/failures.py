"""Short, true reasons from the compiler's output."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import PurePath

from pytest_triton_sim.backends.offline.ir import locations
from pytest_triton_sim.backends.offline.ir.locations import Place
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.model import Overflow
from pytest_triton_sim.process import Exit

_LONGEST_DETAIL = 240
_SUMMARIES = ("Failed to run", "External hivmc")


class Refusal(Exception):
    """This launch gives no profile. The message starts with the stage."""

    def __init__(self, message: str, overflow: Overflow | None = None) -> None:
        super().__init__(message)
        self.overflow = overflow


def tool_limit(stage: str, detail: str) -> Refusal:
    return Refusal(f"{stage}: tool limit: {brief(detail)}")


def brief(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _LONGEST_DETAIL else f"{line[: _LONGEST_DETAIL - 3]}..."


def spell(place: Place | None) -> str:
    """`file.py:12: `, to stand before a message."""
    return f"{PurePath(place.file).name}:{place.line}: " if place else ""


def in_user_code(frames: Iterable[Place], launch: Launch) -> Place | None:
    return next((f for f in frames if any(fn.holds(*f) for fn in launch.functions)), None)


def rejected(program: str, code: int, output: str, launch: Launch) -> Refusal:
    """Triton's front end accepted the kernel, so what fails after it is the tools' own limit."""
    errors = [
        (where, message)
        for where, message in re.findall(r"^(.*?)error: (.+)$", output, re.MULTILINE)
        if not message.startswith(_SUMMARIES)
    ]
    if code < 0 or not errors:
        cause = re.search(r"(LLVM ERROR: |Assertion `|UNREACHABLE|std::bad_alloc).*", output)
        ended = Exit(code, False, "").describe()
        detail = cause[0] if cause else errors[0][1] if errors else ""
        return tool_limit("compiling", f"{program} {ended}{f': {detail}' if detail else ''}")
    where, message = errors[0]
    frames = locations.frames(where)
    if plain := re.fullmatch(r"(.+):(\d+):\d+: ", where):
        frames.append(Place(plain[1], int(plain[2])))
    return tool_limit("compiling", f"{spell(in_user_code(frames, launch))}{program}: {message}")
