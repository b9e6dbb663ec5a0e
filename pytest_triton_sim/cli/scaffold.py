"""`triton-sim scaffold`: prints a marked test for a kernel that has none."""

from __future__ import annotations

import argparse
from pathlib import Path

from pytest_triton_sim.cli.projects import checked, files_of, project_root
from pytest_triton_sim.discovery.imports import Project
from pytest_triton_sim.discovery.kernels import find_kernels
from pytest_triton_sim.discovery.marker import suggest
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.scaffold import choice, text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kernel", metavar="KERNEL_ID", help="FILE.py::NAME, as in a run's report")
    parser.add_argument("--direct", action="store_true", help="launch it without its wrapper")


def run(arguments: argparse.Namespace) -> int:
    path, _, name = arguments.kernel.rpartition("::")
    if not path or not name:
        raise UserError(
            f"{arguments.kernel!r} is no kernel id. Give FILE.py::NAME, as `triton-sim kernels .` "
            "lists them"
        )
    file = checked(_locate(Path(path)))
    if file.is_dir():
        raise UserError(f"{path} is a folder. Give FILE.py::NAME")
    project = Project(project_root(file, Path.cwd()), reach=False)
    files = files_of(project.root)
    found = find_kernels([file], project, files, base=Path.cwd())
    if found.errors:
        raise UserError("\n".join(found.errors))
    known = {kernel.id.rpartition("::")[2]: kernel for kernel in found.kernels}
    if name not in known:
        raise UserError(f"{path} has no kernel {name!r}{suggest(name, list(known))}")
    if known[name].inlined:
        raise UserError(f"{name} is a device function: give a kernel that calls it")
    if known[name].kind == "template":
        raise UserError(f"{name} writes a kernel at run time: test the operator that uses it")
    print(text.render(choice.scaffold(known[name], file, files, project, arguments.direct)), end="")
    return 0


def _locate(path: Path) -> Path:
    """Finds the file in an id. Ids start at pytest's rootdir, which may be above or below."""
    here = Path.cwd()
    above = (folder / path for folder in (here, *here.parents))
    if found := next(filter(Path.exists, above), None):
        return found
    below = [file for file in files_of(here) if file.parts[-len(path.parts) :] == path.parts]
    if len(below) > 1:
        some = " or ".join(str(file.relative_to(here)) for file in below[:3])
        raise UserError(f"{path} may be {some}. Give the path from here")
    return below[0] if below else path
