"""The error for a capture that cannot be read."""

from __future__ import annotations

from pathlib import Path

from pytest_triton_sim.errors import UserError

FIX = "Use the file as msprof wrote it, or profile again."


class CaptureError(UserError):
    """A capture that cannot be read whole."""


def error_at(path: Path, line: int, problem: str) -> CaptureError:
    return CaptureError(f"{path}, line {line}: {problem}. {FIX}")


def no_rows(path: Path) -> CaptureError:
    return CaptureError(f"{path}, line 1: the table has a header but no rows. Profile again.")
