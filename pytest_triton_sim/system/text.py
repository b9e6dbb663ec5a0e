"""Turns the bytes of a user's file into text."""

from __future__ import annotations

import re


def decode(data: bytes) -> str:
    """Decodes by the BOM, or else with the first of UTF-8, GB18030 and Latin-1 that fits.

    Only paths hold letters outside ASCII, too few for a statistical guess, and most are Chinese.
    """
    from bs4 import UnicodeDammit  # It is slow to import, and most runs do without.

    if not data:
        return ""
    return UnicodeDammit(data, user_encodings=["utf-8", "gb18030", "latin-1"]).unicode_markup or ""


def with_unix_line_ends(text: str) -> str:
    return re.sub(r"\r(?:\r*\n)?", "\n", text) if "\r" in text else text
