"""Reads `--triton-sim-allow`, and says which items it covers."""

from __future__ import annotations

import fnmatch
import shlex
from collections.abc import Collection

from pytest_triton_sim.diagnosis.rules import HAZARDS
from pytest_triton_sim.discovery.marker import suggest
from pytest_triton_sim.errors import UserError

KINDS = (*HAZARDS, "uncompared")


def check(option: str, given: Collection[str]) -> None:
    """Refuse a value that is not `KIND` or `KIND:GLOB`, as it would allow nothing."""
    for text in given:
        kind, colon, glob = text.partition(":")
        if kind not in KINDS:
            takes = f"KIND[:GLOB] with one of {', '.join(KINDS)}"
            raise UserError(f"{option} takes {takes}, not {text!r}{suggest(kind, KINDS)}")
        if colon and not glob:
            raise UserError(f"{option}={text} has an empty glob; for all kernels, drop the colon")


def allows(given: Collection[str], kind: str, kernel_id: str) -> bool:
    """Whether a kernel's item is not to fail for this kind of reason."""
    return any(text.partition(":")[0] == kind and covers(text, kernel_id) for text in given)


def covers(text: str, kernel_id: str) -> bool:
    """Whether one value of the option is meant for a kernel."""
    glob = text.partition(":")[2]
    return not glob or kernel_id == glob or fnmatch.fnmatchcase(kernel_id, glob)


def advice(kernel_id: str) -> str:
    """How to accept that a kernel was not compared."""
    return f"to accept that, pass {shlex.quote(f'--triton-sim-allow=uncompared:{kernel_id}')}"
