"""`triton-sim kernels`: list the Triton jit functions in files and folders."""

from __future__ import annotations

import argparse
import gc
import json
from pathlib import Path

from pytest_triton_sim.cli.projects import checked, files_of, project_root
from pytest_triton_sim.discovery.imports import Project
from pytest_triton_sim.discovery.kernels import find_kernels, gc_paused
from pytest_triton_sim.discovery.parallel import outline_in_parallel
from pytest_triton_sim.discovery.sources import python_files
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.model import Kernel

_KEYS = ("id", "name", "file", "line", "inlined")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a .py file or folder")
    parser.add_argument("--json", action="store_true", help="print a JSON list")


def run(arguments: argparse.Namespace) -> int:
    with gc_paused():
        kernels = _find([checked(path) for path in arguments.paths])
        gc.freeze()  # We are about to exit: collecting the outlines would add a tenth to the time.
    if arguments.json:
        print(json.dumps([{key: getattr(k, key) for key in _KEYS} for k in kernels], indent=2))
        return 0
    for kernel in kernels:
        remark = ", inlined" if kernel.inlined else ""
        if kernel.kind == "template":
            remark = ", writes a kernel at run time"
        print(f"{kernel.id}  (line {kernel.line}{remark})")
    inlined = sum(kernel.inlined for kernel in kernels)
    print(f"{len(kernels)} jit function{'' if len(kernels) == 1 else 's'}, {inlined} inlined")
    return 0


def _find(paths: list[Path]) -> list[Kernel]:
    here = Path.cwd()
    roots = sorted({project_root(path, here) for path in paths})
    files = python_files(paths)
    kernels: list[Kernel] = []
    errors: list[str] = []
    for root in roots:  # An outer root comes first, and takes the files of those within it.
        own = [file for file in files if file.is_relative_to(root)]
        files = [file for file in files if not file.is_relative_to(root)]
        if not own:
            continue
        context = [] if root in paths else files_of(root)  # Else `own` has it all.
        project = Project(root, reach=False)
        outline_in_parallel(project, own)
        found = find_kernels(own, project, context, base=here)
        kernels += found.kernels
        errors += found.errors
    if errors:
        raise UserError("\n".join(errors))
    return kernels
