"""Turns the compiler's errors into short reasons."""

from __future__ import annotations

import re
from collections.abc import Iterable

from pytest_triton_sim.compiler import toolchain
from pytest_triton_sim.compiler.ir import locations
from pytest_triton_sim.compiler.ir.locations import Place
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.model import Reason
from pytest_triton_sim.system.process import Exit

_LONGEST_DETAIL = 240
_SUMMARIES = ("Failed to run", "External hivmc")


class Refusal(Exception):
    """The compiler or the estimator cannot go on with this launch, for this `reason`."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason)
        self.reason = reason


def tool_limit(
    stage: str, detail: str, place: Place | None = None, compiler: str | None = None
) -> Refusal:
    """A refusal that is no fault of the kernel."""
    file, line = place or (None, None)
    return Refusal(Reason(stage, brief(detail), "tool-limit", file, line, compiler=compiler))


def brief(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _LONGEST_DETAIL else f"{line[: _LONGEST_DETAIL - 3]}..."


def in_user_code(frames: Iterable[Place], launch: Launch) -> Place | None:
    return next((f for f in frames if launch.function_at(*f)), None)


def rejected(program: str, code: int, output: str, launch: Launch) -> Refusal:
    """The refusal for a failed program: a tool limit, as Triton's front end accepted the kernel."""
    errors = [
        (where, message)
        for where, message in re.findall(r"^(.*?)error: (.+)$", output, re.MULTILINE)
        if not message.startswith(_SUMMARIES)
    ]
    compiler = toolchain.COMPILER if program.startswith("bishengir") else toolchain.FRONT_END
    if code < 0 or not errors:
        cause = re.search(r"(LLVM ERROR: |Assertion `|UNREACHABLE|std::bad_alloc).*", output)
        ended = Exit(code, False, "").describe()
        detail = cause[0] if cause else errors[0][1] if errors else ""
        return tool_limit(
            "compiling", f"{program} {ended}{f': {detail}' if detail else ''}", None, compiler
        )
    where, message = errors[0]
    frames = locations.frames(where)
    if plain := re.fullmatch(r"(.+):(\d+):\d+: ", where):
        frames.append(Place(plain[1], int(plain[2])))
    return tool_limit("compiling", f"{program}: {message}", in_user_code(frames, launch), compiler)
