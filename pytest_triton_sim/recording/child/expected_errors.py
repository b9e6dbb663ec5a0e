"""Knows when a test expects an error. A launch that it makes then is meant to be refused."""

from __future__ import annotations

import functools
import unittest
from typing import Any, Literal

import pytest
from _pytest.skipping import evaluate_xfail_marks

#: Which `raises` blocks may end without their error, as only a device might have raised it.
Forgiven = Literal["none", "launching", "all"]
#: For each open `raises` block, whether a launch was made in it.
_blocks: list[bool] = []


def install(forgiven: Forgiven) -> None:
    """Follows pytest's `raises`, and unittest's `assertRaises`, which numpy's is built on."""
    for context in (pytest.raises(Exception), unittest.TestCase().assertRaises(Exception)):
        _follow(type(context), forgiven)


def is_expected() -> bool:
    return bool(_blocks)


def note_launch() -> None:
    _blocks[:] = [True] * len(_blocks)


def is_expected_to_fail(item: pytest.Function) -> bool:
    """Whether a whole test is marked as one that fails."""
    try:
        is_marked = evaluate_xfail_marks(item) is not None
    except pytest.fail.Exception:  # Its condition is wrong, and running it will say so.
        return False
    return is_marked or getattr(item.function, "__unittest_expecting_failure__", False)


def _follow(context: Any, forgiven: Forgiven) -> None:
    real_enter, real_exit = context.__enter__, context.__exit__

    @functools.wraps(real_enter)
    def enter(self: Any) -> Any:
        _blocks.append(False)
        return real_enter(self)

    @functools.wraps(real_exit)
    def leave(self: Any, kind: Any, *error: Any) -> Any:
        has_launched = _blocks.pop()
        if kind is None and (forgiven == "all" or (forgiven == "launching" and has_launched)):
            return None
        return real_exit(self, kind, *error)

    context.__enter__, context.__exit__ = enter, leave
