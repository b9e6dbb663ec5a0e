"""`triton-sim kernels`: list the Triton jit functions in files and folders."""

# Unlike Path's methods, those of os.path do not raise without permission or a home folder.
# ruff: noqa: PTH110, PTH111

from __future__ import annotations

import argparse
import gc
import json
import os
import tempfile
from pathlib import Path

from pytest_triton_sim.discovery.imports import Project
from pytest_triton_sim.discovery.kernels import find_kernels, gc_paused
from pytest_triton_sim.discovery.parallel import outline_in_parallel
from pytest_triton_sim.discovery.sources import ignored_by_default, python_files
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.model import Kernel

_PROJECT_MARKS = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini", ".git")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a .py file or folder")
    parser.add_argument("--json", action="store_true", help="print a JSON list")


def run(arguments: argparse.Namespace) -> int:
    with gc_paused():
        kernels = _find([_checked(path) for path in arguments.paths])
        gc.freeze()  # We are about to exit: collecting the outlines would add a tenth to the time.
    if arguments.json:
        print(json.dumps([vars(kernel) for kernel in kernels], indent=2))
        return 0
    for kernel in kernels:
        print(f"{kernel.id}  (line {kernel.line}{', inlined' if kernel.inlined else ''})")
    inlined = sum(kernel.inlined for kernel in kernels)
    print(f"{len(kernels)} jit function{'' if len(kernels) == 1 else 's'}, {inlined} inlined")
    return 0


def _checked(path: Path) -> Path:
    if not os.path.exists(path):
        raise UserError(f"{path}: no such file or folder")
    if not path.is_dir() and not (path.suffix == ".py" and path.is_file()):
        raise UserError(f"{path}: not a Python file; give a .py file or a folder")
    if not os.access(path, os.R_OK):
        raise UserError(f"{path}: cannot be read: permission denied")
    return Project(Path.cwd()).spell(path)


def _find(paths: list[Path]) -> list[Kernel]:
    here = Path.cwd()
    roots = sorted({_project_root(path, here) for path in paths})
    files = python_files(paths)
    kernels: list[Kernel] = []
    errors: list[str] = []
    for root in roots:  # An outer root comes first, and takes the files of those within it.
        inside = {file: file.is_relative_to(root) for file in files}
        own, files = [file for file in files if inside[file]], [f for f in files if not inside[f]]
        if not own:
            continue
        ignore = os.path.isdir if root in _shared_folders() else ignored_by_default
        context = [] if root in paths else python_files([root], ignore)  # Else `own` has it all.
        outline_in_parallel(project := Project(root, reach=False), own)
        found = find_kernels(own, project, context, base=here)
        kernels += found.kernels
        errors += found.errors
    if errors:
        raise UserError("\n".join(errors))
    return kernels


def _shared_folders() -> set[Path]:
    """Folders whose subfolders have nothing to do with each other."""
    return {Path(os.sep), Path(os.path.expanduser("~")), Path(tempfile.gettempdir())}


def _project_root(path: Path, here: Path) -> Path:
    """The folder whose other files may launch or call the jit functions in `path`."""
    folder = path if path.is_dir() else path.parent
    lineage = [each for each in (folder, *folder.parents) if each not in _shared_folders()]
    for each in lineage:
        if any(os.path.exists(each / mark) for mark in _PROJECT_MARKS):
            return each
    if here in lineage:
        folder = here
    while folder.parent in lineage and os.path.exists(folder.parent / "__init__.py"):
        folder = folder.parent
    return folder
