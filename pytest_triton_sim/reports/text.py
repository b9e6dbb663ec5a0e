"""Users' text made safe to show, and measured in terminal columns."""

from __future__ import annotations

import unicodedata

import wcwidth

# Controls, invisible and direction-changing characters, lone surrogates, line separators.
_HIDDEN = ("Cc", "Cf", "Cs", "Zl", "Zp")


def visible(text: str) -> str:
    """One line, in which no character can move the cursor or hide another."""
    if text.isprintable():
        return text
    return "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in _HIDDEN else char
        for char in text.replace("\t", "    ")
    )


def columns(text: str) -> int:
    return wcwidth.width(text)


def clip(text: str, width: int) -> str:
    return text if columns(text) <= width else wcwidth.clip(text, 0, width - 3) + "..."


def wrap(text: str, width: int, indent: str = "", hang: str = "  ") -> list[str]:
    """Wraps at spaces only, so that a path or an option can be copied."""
    if columns(line := indent + text.strip(" ")) <= width:
        return [line.rstrip()]
    return wcwidth.wrap(
        text, width, initial_indent=indent, subsequent_indent=indent + hang, break_on_hyphens=False
    )
