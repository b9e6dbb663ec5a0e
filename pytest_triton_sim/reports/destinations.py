"""Says where a report may be written, so that it replaces nothing but an earlier report."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pytest_triton_sim.errors import UserError
from pytest_triton_sim.system.text import decode


@dataclass(frozen=True)
class _Format:
    #: The usual endings of its files.
    suffixes: tuple[str, ...]
    #: A pattern that is found in each of our reports, even after a tool has sorted its keys.
    signature: str
    #: A pattern that is found in any document of this format, but not in a placeholder.
    document: str


_FORMATS = {
    "json": _Format(
        (".json",),
        r'(?s)\A\s*\{(?=.*"schema":)(?=.*"backend":)(?=.*"kernels":)',
        r"\A\s*[\[{]\s*[^\s\]}]",
    ),
    "markdown": _Format((".md",), r"\A## triton-sim gate ", r"(?m)^#|\n\s*\S"),
    "html": _Format((".html", ".htm"), r"(?s)\A\s*<!DOCTYPE.*<title>triton-sim gate ", r"<\w"),
    "brief": _Format(
        (".json",),
        r'(?s)\A\s*\{(?=.*"brief":)(?=.*"passed":)(?=.*"operators":)',
        r"\A\s*[\[{]\s*[^\s\]}]",
    ),
}
KINDS = tuple(_FORMATS)


def parse(text: str) -> tuple[str, Path]:
    """Reads `KIND:PATH`."""
    kind, _, path = text.partition(":")
    if kind not in KINDS or not path:
        raise UserError(f"{text!r} should be KIND:PATH, where KIND is one of {', '.join(KINDS)}")
    if path == "-":
        raise UserError(f"{text!r} needs the path of a file; `-` does not stand for the terminal")
    return kind, Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises for `~nobody`)


def check(destinations: Iterable[tuple[str, Path]], junit: Path | None = None) -> None:
    """Raises `UserError` if a report would replace another of them, or a file of the user's."""
    taken = {os.path.realpath(junit): "JUnit"} if junit else {}
    for kind, path in destinations:
        if is_stream(path):
            continue  # Each is added to what it has.
        real = os.path.realpath(path)
        if real in taken:
            raise UserError(
                f"the {taken[real]} report and the {kind} report would both be written to {path}; "
                "give each its own path"
            )
        taken[real] = kind
        if real.endswith((".py", ".pyi")):
            raise UserError(f"{path} is a source file; give the {kind} report another path")
        if _is_users_file(kind, Path(real)):
            raise UserError(
                f"the {kind} report would overwrite {path}, which is no earlier report; "
                "give it another path, or delete that file"
            )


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


def _is_users_file(kind: str, path: Path) -> bool:
    """Whether a file holds something other than a report, or a placeholder for one."""
    try:
        text = decode(path.read_bytes()) if path.stat().st_size else ""
    except FileNotFoundError:
        return False
    except OSError:
        return os.path.lexists(path)
    if not text.strip() or any(re.search(each.signature, text) for each in _FORMATS.values()):
        return False
    own = _FORMATS[kind]
    return path.suffix not in own.suffixes or bool(re.search(own.document, text))
