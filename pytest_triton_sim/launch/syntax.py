"""Reads pieces of a kernel's syntax tree."""

from __future__ import annotations

import ast


def called(call: ast.Call) -> str:
    """The last name of what is called, as `load` in `tl.load(x)`. Empty if it has none."""
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))
