"""Runs a script as a driver."""

from __future__ import annotations

import ast
import importlib
import re
import sys
import types
from pathlib import Path

from pytest_triton_sim.recording.child.observer import Observer
from pytest_triton_sim.recording.child.suppress_asserts import compile_driver
from pytest_triton_sim.recording.steps import Step


def run(file: Path, name: str, observer: Observer) -> None:
    def body() -> None:
        sys.argv = [str(file)]
        load(file, "__main__")

    observer.serve(lambda want: [observer.run(Step(name, "script"), body)])


def load(file: Path, name: str, rewriter: ast.NodeTransformer | None = None) -> types.ModuleType:
    """Runs a file of any name as a module, with both its relative and its sibling imports."""
    top = file.parent
    while (top / "__init__.py").is_file() and top != top.parent:
        top = top.parent
    # Relative imports may reach into packages that have no `__init__.py`.
    dots = re.findall(rb"(?m)^[ \t]*from +(\.+)", file.read_bytes())
    needed = file.parents[min(max(map(len, dots), default=0), len(file.parents) - 1)]
    top = min(top, needed, key=lambda folder: len(folder.parts))
    package = ".".join(file.parent.relative_to(top).parts)
    sys.path.insert(0, str(top))
    # Last inside a package, where a sibling such as `random.py` must not hide the library's.
    sys.path.insert(len(sys.path) if package else 0, str(file.parent))
    if package:
        importlib.import_module(package)
    module = types.ModuleType(name)
    module.__file__, module.__package__ = str(file), package or None
    sys.modules[name] = module
    exec(compile_driver(str(file), rewriter), vars(module))
    return module
