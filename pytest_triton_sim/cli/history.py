"""`triton-sim history [KERNEL_ID]`: what was tried on a kernel, and its best verified version."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from pytest_triton_sim.discovery.marker import covers, suggest
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.history import store
from pytest_triton_sim.history.versions import Log
from pytest_triton_sim.reports import versions
from pytest_triton_sim.reports.store import spell_infinities

_DEFAULT = ".triton-sim"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kernel", nargs="?", metavar="KERNEL_ID", help="a kernel's id or its name")
    parser.add_argument("--json", action="store_true", help="print the versions as JSON")
    parser.add_argument(
        "--dir",
        type=Path,
        metavar="PATH",
        help=f"as --triton-sim-dir (default: the nearest {_DEFAULT} here or above)",
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.dir and not arguments.dir.is_dir():
        raise UserError(f"{arguments.dir} is no folder; give the one that --triton-sim-dir had")
    folder = (arguments.dir or _nearest_folder()) / store.FOLDER
    logs = store.kernel_logs(folder)
    if arguments.kernel:
        logs = _select(logs, arguments.kernel, folder)
    if arguments.json:
        print(json.dumps(spell_infinities(versions.data(logs)), indent=1))
    elif logs:
        print("\n".join(versions.render(logs, shows_edits=bool(arguments.kernel))))
    else:
        print(f"{folder} has no history. Run pytest --triton-sim, or give its folder with --dir.")
    return 0


def _nearest_folder() -> Path:
    folders = (each / _DEFAULT for each in (Path.cwd(), *Path.cwd().parents))
    return next(filter(Path.is_dir, folders), Path(_DEFAULT))


def _select(logs: list[Log], wanted: str, folder: Path) -> list[Log]:
    names = {log.id: log.id.rpartition("::")[2] for log in logs}
    if found := [log for log in logs if covers([wanted], log.id, names[log.id])]:
        return found
    known = names if "::" in wanted else names.values()
    raise UserError(f"{folder} has no history of {wanted!r}{suggest(wanted, known)}")
