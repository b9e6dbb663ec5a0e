"""A Report as text for people and programs. These modules render, and decide nothing."""

from __future__ import annotations

import importlib
import os
from pathlib import Path

from pytest_triton_sim.errors import UserError
from pytest_triton_sim.gate.verdict import why_no_baseline
from pytest_triton_sim.history.versions import History
from pytest_triton_sim.model import Report
from pytest_triton_sim.reports.destinations import is_baseline, is_stream
from pytest_triton_sim.system.files import write_atomically

_RENDERERS = {
    "json": ("store", "to_json"),
    "brief": ("brief", "render"),
    "markdown": ("markdown", "render"),
    "html": ("html", "render"),
}


def write(
    kind: str,
    path: Path,
    report: Report,
    baseline: Path | None = None,
    history: History | None = None,
) -> str | None:
    """Writes a report, or returns a warning if the gate does not let it replace the baseline."""
    if is_baseline(kind, path, baseline) and (why := why_no_baseline(report)):
        return f"{path} is also the baseline, and was left as it is: {why}"
    module, function = _RENDERERS[kind]
    render = getattr(importlib.import_module(f"{__name__}.{module}"), function)
    text: str = render(report, history or History()) if kind == "brief" else render(report)
    try:
        if is_stream(path):
            with path.open("a", encoding="utf-8", errors="backslashreplace") as stream:
                stream.write(text)
        else:
            write_atomically(Path(os.path.realpath(path)), text)
    except OSError as error:
        raise UserError(
            f"cannot write the {kind} report to {path}: {error.strerror or error}; "
            "give a writable file on a disk with free space"
        ) from error
    return None
