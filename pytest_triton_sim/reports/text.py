"""Users' text made safe to show, and measured in terminal columns."""

from __future__ import annotations

import re
import unicodedata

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
    return len(text) if text.isascii() else sum(map(_columns_of, text))


def _columns_of(char: str) -> int:
    return 2 if unicodedata.east_asian_width(char) in "WF" else 1


def pad(text: str, width: int) -> str:
    return text + " " * (width - columns(text))


def clip(text: str, width: int) -> str:
    return text if columns(text) <= width else _head(text, width - 3) + "..."


def wrap(text: str, width: int, indent: str = "", hang: str = "  ") -> list[str]:
    """Like `textwrap`, which takes a Chinese character for one column."""
    lines, line, margin = [], indent, indent
    for gap, word in re.findall(r"( *)([^ ]+)", text):
        if line != margin and columns(line + gap + word) > width:
            lines.append(line)
            line = margin = indent + hang
        elif line != margin:
            line += gap
        while len(head := _head(word, width - columns(line)) or word[0]) < len(word):
            lines.append(line + head)
            line = margin = indent + hang
            word = word[len(head) :]
        line += word
    return [*lines, line.rstrip()]


def _head(text: str, width: int) -> str:
    for index, char in enumerate(text):
        width -= _columns_of(char)
        if width < 0:
            return text[:index]
    return text
