"""`triton-sim setup`: installs the offline compiler into a private environment."""

from __future__ import annotations

import argparse
import shutil
import tempfile
from pathlib import Path

from filelock import FileLock

from pytest_triton_sim import chips
from pytest_triton_sim.backends import offline
from pytest_triton_sim.backends.protocol import NoProfile
from pytest_triton_sim.cli import tiny_kernel
from pytest_triton_sim.compiler import private_env, toolchain
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.system import process, pythons
from pytest_triton_sim.workspace.folders import STAMP

#: triton-ascend 3.2.0 has wheels for these alone.
_VERSIONS = ("3.11", "3.10")
_INSTALL_SECONDS, _TRIAL_SECONDS = 3 * 3600, 600
_LOG_LINES = 12
#: These would send the packages elsewhere, or hold them to the versions of the user's project.
_PIP_SETTINGS = ("PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_PYTHON", "PIP_CONSTRAINT")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--python", metavar="PATH", help="a Python 3.10 or 3.11; by default the first that is found"
    )


def run(arguments: argparse.Namespace) -> int:
    toolchain.check_platform()
    folder, given = private_env.folder(), arguments.python
    if given and (why := pythons.why_unfit(given, _VERSIONS)):
        raise UserError(f"{given} {why}. Give the program of a Python 3.10 or 3.11.")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not private_env.is_ready(folder) or _find_fault(folder):
                _install(folder, given or _find_python())
    except OSError as error:
        raise UserError(
            f"cannot write to {folder}: {error.strerror or error}. It takes 1 GB: free some space, "
            f"or set {private_env.HOME_VARIABLE} to another folder, for pytest too."
        ) from None
    print(f"{toolchain.FRONT_END} and {toolchain.COMPILER} are ready in {folder}")
    try:
        toolchain.check_drivers()
    except UserError as error:
        print(f"One thing is left: {error}")
    return 0


def _find_python() -> str:
    for program in pythons.candidates(_VERSIONS):
        if pythons.why_unfit(program, _VERSIONS) is None:
            return program
    raise UserError(
        "Huawei's compiler needs a Python 3.10 or 3.11 with its venv module, and none was found. "
        "Get one, as with `uv python install 3.11` or `conda create -n py311 python=3.11`, and run "
        "this again, or name it with --python PATH. Your own environment can stay as it is."
    )


def _install(folder: Path, python: str) -> None:
    if folder.exists() and any(folder.iterdir()):
        if not (folder / STAMP).exists():
            raise UserError(f"{folder} is in the way, and the plugin did not make it. Move it.")
        shutil.rmtree(folder)
    folder.mkdir(exist_ok=True)
    (folder / STAMP).touch()
    print(f"Installing Huawei's compiler with {python}; it takes about 1 GB ...", flush=True)
    _run_step([python, "-I", "-m", "venv", str(folder)], folder, "Try another with --python PATH")
    pip = (str(private_env.python(folder)), "-I", "-m", "pip", "install")
    options = ("--no-user", "--no-compile", "--only-binary=:all:", "--disable-pip-version-check")
    fix = "pip uses your own settings: check its index and proxy, and run this again"
    _run_step([*pip, *options, *private_env.REQUIREMENTS], folder, fix)
    if fault := _find_fault(folder):
        raise UserError(f"the compiler was installed in {folder}, but does not work: {fault}")
    (folder / private_env.READY).touch()


def _run_step(command: list[str], folder: Path, fix: str) -> None:
    inherited, log = process.inherited_environment(), folder / "setup.log"
    kept = {name: value for name, value in inherited.items() if name not in _PIP_SETTINGS}
    ended = process.run(command, timeout=_INSTALL_SECONDS, env=kept, log=log)
    if ended.code:
        end = "".join(f"  {line}\n" for line in ended.output.strip().splitlines()[-_LOG_LINES:])
        raise UserError(f"{command[3]} {ended.describe()}:\n{end}{fix}. Its whole log is {log}")


def _find_fault(folder: Path) -> str | None:
    """Compiles a tiny kernel in the environment, and returns why that fails, if it does."""
    backend = offline.in_environment(folder, chips.DEFAULT_SOC, "3.2.0")
    with tempfile.TemporaryDirectory() as scratch:
        try:
            tiny_kernel.profile(backend, Path(scratch).resolve(), _TRIAL_SECONDS)
        except (UserError, NoProfile) as error:
            return str(error)
    return None
