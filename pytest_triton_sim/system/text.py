"""Turns the bytes of a user's file into text."""

from __future__ import annotations

from bs4 import UnicodeDammit


def decode(data: bytes) -> str:
    """The text by its BOM, else in the first of UTF-8, GB18030 and Latin-1 that fits.

    Only paths hold letters outside ASCII, too few for a statistical guess, and most are Chinese.
    """
    return UnicodeDammit(data, user_encodings=["utf-8", "gb18030", "latin-1"]).unicode_markup or ""
