"""Finds names that 3.2.0 has in `triton.language`, and later releases have only elsewhere.

They get a note and no error. A library may put them back when it is imported, which cannot be seen
under a Triton that has them.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from pytest_triton_sim.compiler.releases import Release
from pytest_triton_sim.launch import names
from pytest_triton_sim.launch.spec import Function, Launch
from pytest_triton_sim.model import Figures, Note

_MOVED = {f"{home}.{name}" for home, added in names.ADDED.items() for name in added}
_MOVED -= {f"{names.MATH}.tanh"}


def note_first(launch: Launch, release: Release) -> tuple[Note, ...]:
    """A note on the first such name that the launch's functions spell."""
    if not release.is_from("3.2.1"):
        return ()
    for function in launch.functions:
        for name, line in _spelt(function):
            figures: Figures = {"name": names.short(name), "release": release.name}
            return (Note("moved-name", figures, function.file, function.line + line - 1),)
    return ()


def _spelt(function: Function) -> Iterator[tuple[str, int]]:
    for node in ast.walk(ast.parse(function.source)):
        if isinstance(node, ast.Attribute):
            root, _, rest = ast.unparse(node).partition(".")
            match function.globals.get(root):
                case {"kind": "triton", "module": home, "text": ""} if f"{home}.{rest}" in _MOVED:
                    yield f"{home}.{rest}", node.lineno
