"""Maps the paths in a capture back to the user's files."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath

from pytest_triton_sim.launch.spec import Function

#: The user's file for a frame of the capture, or None if the frame is not in the user's code.
UserFile = Callable[[str, int], str | None]

_LIBRARY = re.compile(
    r"ascend-toolkit|/cann(-[\w.]+)?/|/(aarch64|x86_64)-linux/|/bishengir/"
    r"|/triton/(triton_patch/)?(language|runtime|backends)/|^(\?\?|<.*>|internal)?$"
)


def outside_libraries(file: str, line: int) -> str | None:
    """Accepts any file but CANN's and Triton's. It serves a capture whose launch is unknown."""
    return None if _LIBRARY.search(file) else file


def within(functions: Sequence[Function]) -> UserFile:
    """Makes a `UserFile` that accepts frames in these functions, by any path to their files."""

    def user_file(file: str, line: int) -> str | None:
        real = os.path.realpath(file) if file.isprintable() else file
        holders = {function.file for function in functions if function.holds(function.file, line)}
        if real in holders:
            return real
        if file.startswith("/") and os.path.isfile(file):  # noqa: PTH113
            return None  # Another file, whatever its name.
        ranked = sorted(((_shared_tail(file, own), own) for own in holders), reverse=True)
        ambiguous = len(ranked) > 1 and ranked[0][0] == ranked[1][0]
        return ranked[0][1] if ranked and ranked[0][0] and not ambiguous else None

    return user_file


def local_copy(file: str, root: Path) -> Path | None:
    """Finds the file, or else the one under `root` that shares the longest end of its path."""
    parts = [part for part in PurePosixPath(file).parts if part not in ("/", "..")]
    places = [root / file, *(root.joinpath(*parts[start:]) for start in range(len(parts)))]
    return next((place for place in places if os.path.isfile(place)), None)  # noqa: PTH113


def _shared_tail(one: str, other: str) -> int:
    pairs = zip(reversed(one.split("/")), reversed(other.split("/")), strict=False)
    return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))
