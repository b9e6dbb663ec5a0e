"""A Report as text for people and programs. These modules render, and decide nothing."""

from __future__ import annotations

import importlib
import os
from pathlib import Path

from pytest_triton_sim.errors import UserError
from pytest_triton_sim.gate.verdict import why_no_baseline
from pytest_triton_sim.model import Report
from pytest_triton_sim.system.files import write_atomically

_RENDERERS = {
    "json": ("store", "to_json"),
    "markdown": ("markdown", "render"),
    "html": ("html", "render"),
}
KINDS = tuple(_RENDERERS)


def destination(text: str) -> tuple[str, Path]:
    """Reads `KIND:PATH`."""
    kind, _, path = text.partition(":")
    if kind not in KINDS or not path:
        raise UserError(f"{text!r} should be KIND:PATH, where KIND is one of {', '.join(KINDS)}")
    if path == "-":
        raise UserError(f"{text!r} needs the path of a file; `-` does not stand for the terminal")
    return kind, Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises for `~nobody`)


def is_stream(path: Path) -> bool:
    """Whether a path must not be replaced: a pipe, or /dev/stdout, which may lead to a log."""
    return path.exists() and (not path.is_file() or str(path.parent) in ("/dev", "/dev/fd"))


def is_baseline(kind: str, path: Path, baseline: Path | None) -> bool:
    """Whether a report would replace the baseline, by whatever name. Only a JSON report may."""
    is_same = baseline is not None and os.path.realpath(path) == os.path.realpath(baseline)
    if is_same and kind != "json":
        raise UserError(
            f"the {kind} report would overwrite the baseline {path}; give it another path"
        )
    return is_same


def write(kind: str, path: Path, report: Report, baseline: Path | None = None) -> str | None:
    """Writes a report, or returns a warning if the gate does not let it replace the baseline."""
    if is_baseline(kind, path, baseline) and (why := why_no_baseline(report)):
        return f"{path} is also the baseline, and was left as it is: {why}"
    module, function = _RENDERERS[kind]
    text: str = getattr(importlib.import_module(f"{__name__}.{module}"), function)(report)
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
