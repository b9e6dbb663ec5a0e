"""Finds CANN, msprof and the Python packages, or says what to fix."""

from __future__ import annotations

import contextlib
import hashlib
import importlib.machinery
import importlib.metadata
import importlib.util
import os
import re
import shutil
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from pytest_triton_sim.backends import host
from pytest_triton_sim.errors import UserError

_WRAPPERS = ("bin/msprof", "tools/profiler/bin/msprof")
_TOOLS = ("tools/msopprof/bin/msopprof", "tools/msopt/bin/msopprof")
_TOOL_VERSION_FILE = "share/info/mindstudio-opprof/version.info"
_CANN_VERSION_FILES = (
    "ascend_toolkit_install.info",
    "*-linux/ascend_toolkit_install.info",
    "compiler/version.info",
    "toolkit/version.info",
    "version.info",
    "version.cfg",
)
_VERSION = re.compile(r"^(?:toolkit_running_)?version *=\[?(.+?)\]?\s*$", re.I | re.M)
#: The packages that msprof's application imports, and what to install for each.
PACKAGES = {
    "torch": "torch",
    "torch_npu": "torch_npu, in the release that matches torch and CANN",
    "triton": "triton-ascend",
}
#: The CANN that each triton-ascend was released for.
PAIRS = {"3.2.0": "8.5", "3.2.1": "9.0", "3.2.2": "9.1"}


@dataclass(frozen=True)
class Toolchain:
    """A working CANN installation."""

    home: Path
    #: The words that start `msprof op`.
    command: tuple[str, ...]
    #: The version of each tool, by its name.
    versions: dict[str, str]


def find() -> Toolchain:
    home = find_cann()
    command = find_msprof(home)
    for package in PACKAGES:
        check_package(package)
    return Toolchain(home, command, versions(home, command))


def find_cann() -> Path:
    for variable in ("ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME"):
        if value := os.environ.get(variable):
            home = Path(value).absolute()
            if not home.is_dir():
                raise UserError(
                    f"{variable} is {value}, which is not a folder. {_how_to_set_up_cann()}"
                )
            return home
    raise UserError(f"CANN is not set up: ASCEND_HOME_PATH is not set. {_how_to_set_up_cann()}")


def find_msprof(home: Path) -> tuple[str, ...]:
    if wrapper := shutil.which("msprof") or _find_program(home, _WRAPPERS):
        return (str(Path(wrapper).absolute()), "op")
    if tool := _find_program(home, _TOOLS):
        return (tool,)
    raise UserError(
        f"msprof is neither on PATH nor in {home}. It is part of the CANN toolkit, not of the "
        f"runtime packages. {_how_to_set_up_cann()}"
    )


def check_package(name: str) -> Path:
    """Where a package that the profiled application imports is installed."""
    # In `sys.modules` there may be a stand-in, put there for conftest files.
    spec = importlib.machinery.PathFinder.find_spec(name)
    if spec is None and name not in sys.modules:
        spec = importlib.util.find_spec(name)
    if spec is None or spec.origin is None:
        raise UserError(
            f"msprof runs kernels through {name}, which {sys.executable} cannot import. "
            f"Install {PACKAGES[name]}."
        )
    folder = Path(spec.origin).parent
    if name == "triton" and not (folder / "backends" / "ascend").is_dir():
        raise UserError(f"the Triton in {folder} has no Ascend back end. {how_to_restore_triton()}")
    return folder


def how_to_restore_triton() -> str:
    version = package_version("triton-ascend")
    if version == "unknown":
        return "Install the triton-ascend that was released for your CANN."
    return (
        "Upstream Triton has overwritten triton-ascend's files. From the index that it came from, "
        f"run: pip install --force-reinstall --no-deps triton-ascend=={version}"
    )


def why_mismatched(tools: Mapping[str, str]) -> str | None:
    """Why these versions of CANN and triton-ascend are not one of Huawei's pairs."""
    triton, cann = tools["triton-ascend"], tools["cann"]
    wanted = PAIRS.get(triton[:5])
    if wanted and cann.removeprefix("cann-").startswith(wanted):
        return None
    pairs = ", ".join(f"{each} with CANN {its}" for each, its in PAIRS.items())
    return f"triton-ascend {triton} with CANN {cann} is not one of Huawei's pairs: {pairs}"


def versions(home: Path, command: tuple[str, ...]) -> dict[str, str]:
    """The tools' versions, read from files since the 26.0 line has no --version."""
    tool = Path(_find_program(home, _TOOLS) or command[0])
    return {
        "cann": _read_version(home, _CANN_VERSION_FILES) or home.resolve().name,
        "msprof": _read_version(home, [_TOOL_VERSION_FILE]) or _digest(tool),
        "triton-ascend": package_version("triton-ascend"),
        "torch_npu": package_version("torch_npu"),
    }


def package_version(distribution: str) -> str:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return "unknown"


def _read_version(home: Path, patterns: Iterable[str]) -> str | None:
    for pattern in patterns:
        for path in sorted(home.glob(pattern)):
            with contextlib.suppress(OSError):
                if found := _VERSION.search(path.read_text("utf-8", "replace")):
                    return found[1].strip()
    return None


def _digest(program: Path) -> str:
    try:
        return f"sha256:{hashlib.sha256(program.read_bytes()).hexdigest()[:12]}"
    except OSError:
        return "unknown"


def _find_program(home: Path, places: Iterable[str]) -> str | None:
    for place in places:
        if program := shutil.which(str(home / place)):
            return program
    return None


def _how_to_set_up_cann() -> str:
    for folder in host.install_folders():
        for pattern in ("cann/set_env.sh", "ascend-toolkit/set_env.sh", "cann-*/set_env.sh"):
            if scripts := sorted(folder.glob(pattern)):
                return f"Run `source {scripts[-1]}` first."
    return "Install the CANN toolkit, and source its set_env.sh."
