"""Reads the files and lines out of an MLIR location."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

STRING = r'"((?:[^"\\]|\\.)*)"'
_FRAME_OR_ALIAS = re.compile(rf"{STRING}(?::(\d+):\d+)?|(#loc\d*)")
_ESCAPES = {b"n": b"\n", b"t": b"\t"}


class Place(NamedTuple):
    file: str
    line: int


def frames(location: str, aliases: Mapping[str, str] | None = None) -> list[Place]:
    """The places in a location, innermost first, which is the order that a call site prints in."""
    found = []
    for file, line, alias in _FRAME_OR_ALIAS.findall(location):
        if line:
            found.append(Place(_unescape(file), int(line)))
        elif aliases and alias in aliases:
            found += frames(aliases[alias], aliases)
    return found


def _unescape(text: str) -> str:
    def byte(escape: re.Match[bytes]) -> bytes:
        code = escape[1]
        return bytes.fromhex(code.decode()) if len(code) == 2 else _ESCAPES.get(code, code)

    raw = re.sub(rb"\\([0-9A-Fa-f]{2}|.)", byte, text.encode())
    return raw.decode("utf-8", "surrogateescape")
