"""Turns the compiler's errors into short reasons."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterable

from pytest_triton_sim.compiler import toolchain
from pytest_triton_sim.compiler.ir import locations
from pytest_triton_sim.compiler.ir.locations import Place
from pytest_triton_sim.launch.spec import Launch
from pytest_triton_sim.model import Reason
from pytest_triton_sim.system.process import Exit

_LONGEST_DETAIL = 240
#: The largest IR file of Liger-Kernel and flash-linear-attention has 1.2 MB.
_ROOM_BYTES = 16 * 1024**2
#: Errors that start like this only say that an earlier step failed.
_SUMMARIES = ("Failed to run", "External hivmc")
_CRASH = re.compile(r"(LLVM ERROR: |Assertion `|UNREACHABLE|std::bad_alloc).*")
#: The chip has no instruction for a type. ascendnpu-ir 1.0.0, 1.1.0 and 1.2.0 agree on those.
_NO_SUCH_TYPE = re.compile(r"should have element type|don't support cast|unsupported datatype")
TYPES_FIX = "compute in float32, float16 or int32"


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


def kernel_error(what: str, fix: str, place: Place | None) -> Refusal:
    """A refusal that the chosen release would make too."""
    return Refusal(Reason("compiling", f"{brief(what)}; {fix}", "error", *(place or (None, None))))


def brief(text: str) -> str:
    """Shortens a message to one line."""
    line = " ".join(text.split())
    return line if len(line) <= _LONGEST_DETAIL else f"{line[: _LONGEST_DETAIL - 3]}..."


def in_user_code(frames: Iterable[Place], launch: Launch) -> Place | None:
    """The first of the places that lies in one of the launch's own functions."""
    return next((f for f in frames if launch.function_at(*f)), None)


def is_plain_line(place: Place | None, launch: Launch) -> bool:
    """Whether a place is in the user's code, and is neither a `def` nor the head of a loop."""
    if place is None:
        return False
    function = launch.function_at(*place)
    return function is not None and function.is_plain(place.line)


def rejected(program: str, code: int, output: str, launch: Launch) -> Refusal:
    """The refusal for a failed program.

    Unless the chip lacks a type, it is a tool limit: no release has both our adapter and our
    compiler, and another pair may do better.
    """
    detail, place = read_failure(program, code, output, launch)
    if _NO_SUCH_TYPE.search(detail):
        return kernel_error(detail, TYPES_FIX, place or Place(*launch.program_id_place))
    compiler = toolchain.COMPILER if program.startswith("bishengir") else toolchain.FRONT_END
    return tool_limit("compiling", detail, place, compiler)


def _check_room() -> None:
    """Raises `OSError` if the compiler's files may not fit. It can fail so without a word."""
    with tempfile.TemporaryFile() as file:
        file.write(bytes(_ROOM_BYTES))


def read_failure(program: str, code: int, output: str, launch: Launch) -> tuple[str, Place | None]:
    """What a failed program said, and the line of the user's code that it named.

    Raises `OSError` if the disk may be to blame.
    """
    _check_room()
    errors = [
        (where, message)
        for where, message in re.findall(r"^(.*?)error: (.+)$", output, re.MULTILINE)
        if not message.startswith(_SUMMARIES)
    ]
    if code < 0 or not errors:
        detail = f"{program} {Exit(code, False, '').describe()}"
        if crash := _CRASH.search(output):
            detail += f": {crash[0]}"
        elif errors:
            detail += f": {errors[0][1]}"
        return detail, None
    where, message = errors[0]
    frames = locations.frames(where)
    if plain := re.fullmatch(r"(.+):(\d+):\d+: ", where):
        frames.append(Place(plain[1], int(plain[2])))
    return f"{program}: {message}", in_user_code(frames, launch)
