"""Describes a driver's code and parameters in text that is the same in every run."""

from __future__ import annotations

import ast
import hashlib
import re
import textwrap
from collections.abc import Mapping
from typing import Any

from pytest_triton_sim.gate.renames import code_of

_LONGEST = 80


def parameters(values: Mapping[str, Any]) -> dict[str, str]:
    """Each value as text. A long one is cut short, and ends in a hash of the whole."""
    texts = {name: _text(value) for name, value in values.items()}
    return {
        name: text if len(text) <= _LONGEST else f"{text[: _LONGEST - 15]}...{_hash(text)}"
        for name, text in texts.items()
    }


def digest(source: str, known: Mapping[str, Any]) -> str | None:
    """A hash of a test's code and of the constants that it reads among the `known` globals.

    It lets a baseline follow a renamed test, so its name, markers and comments are left out.
    """
    node = ast.parse(textwrap.dedent(source)).body[0]
    if not isinstance(node, ast.FunctionDef):
        return None
    read = {n.id for line in node.body for n in ast.walk(line) if isinstance(n, ast.Name)}
    constants = _literals({name: known[name] for name in sorted(read & known.keys())})
    return _hash(code_of(node) + constants)


def _literals(values: Mapping[Any, Any]) -> str:
    """The numbers and shapes among some values, as text. Other objects may differ between runs."""

    def is_literal(value: Any) -> bool:
        if isinstance(value, list | tuple):
            return all(map(is_literal, value))
        return isinstance(value, int | float)

    return ", ".join(f"{name}={value}" for name, value in values.items() if is_literal(value))


def _text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_text, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key}: {_text(item)}' for key, item in value.items())}}}"
    try:
        if getattr(value, "ndim", 0):
            return f"{value.dtype}{list(value.shape)}"
        if getattr(value, "__name__", None) == "<lambda>":
            constants = dict(enumerate(value.__code__.co_consts))
            return f"lambda({' '.join(value.__code__.co_names)}; {_literals(constants)})"
        if repr(value) == object.__repr__(value):
            return f"{type(value).__name__}({_literals(vars(value))})"
        return str(getattr(value, "__name__", None) or re.sub(r" at 0x\w+", "", repr(value)))
    except Exception:  # A parameter may be any object.
        return type(value).__name__


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]
