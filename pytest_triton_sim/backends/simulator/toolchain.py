"""Finds CANN, msprof, the chip's simulator and the Python packages, or says what to fix."""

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
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pytest_triton_sim import chips
from pytest_triton_sim.backends import host
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.system import process

SIMULATOR_LIBRARY = "libruntime_camodel.so"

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
PACKAGES = {
    "torch": "torch",
    "torch_npu": "torch_npu, in the release that matches torch and CANN",
    "triton": "triton-ascend",
}
_ASK_DEVICE = "import torch, torch_npu; print('chip:', torch.npu.get_device_name(0))"
_ASK_DEVICE_SECONDS = 180


@dataclass(frozen=True)
class Toolchain:
    """A working CANN installation. `command` comes before the word `simulator`."""

    home: Path
    command: tuple[str, ...]
    soc: str
    versions: dict[str, str]


def find(soc: str | None) -> Toolchain:
    home = find_cann()
    command = find_msprof(home)
    for package in PACKAGES:
        check_package(package)
    chip = find_simulator(home, soc or default_chip())
    return Toolchain(home, command, chip, versions(home, command))


def find_cann() -> Path:
    for variable in ("ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME"):
        if value := os.environ.get(variable):
            if not (home := Path(value).absolute()).is_dir():
                raise UserError(f"{variable} is {value}, which is not a folder. {_set_up_cann()}")
            return home
    raise UserError(f"CANN is not set up: ASCEND_HOME_PATH is not set. {_set_up_cann()}")


def find_msprof(home: Path) -> tuple[str, ...]:
    if wrapper := shutil.which("msprof") or _executable(home, _WRAPPERS):
        return (str(Path(wrapper).absolute()), "op")
    if tool := _executable(home, _TOOLS):
        return (tool,)
    raise UserError(
        f"msprof is neither on PATH nor in {home}. It is part of the CANN toolkit, not of the "
        f"runtime packages. {_set_up_cann()}"
    )


def default_chip() -> str:
    """The device's chip, where there is one."""
    if not host.has_npu():
        return chips.DEFAULT_SOC
    asked = process.run([sys.executable, "-c", _ASK_DEVICE], timeout=_ASK_DEVICE_SECONDS)
    if found := re.search(r"^chip: (\S+)", asked.output, re.MULTILINE):
        return found[1]
    last_words = "".join(asked.output.strip().splitlines()[-1:]) or "no answer"
    raise UserError(
        f"this host has an NPU, but torch_npu could not name its chip ({last_words}). "
        f"Repair that, or set {host.NPU_VARIABLE}=0 to work without the device."
    )


def find_simulator(home: Path, soc: str) -> str:
    """The chip as msprof spells it, if its simulator library is installed."""
    folder = home / "tools" / "simulator"
    try:
        installed = {entry.name.lower(): entry for entry in sorted(folder.iterdir())}
    except OSError as error:
        raise UserError(
            f"this CANN has no simulators: {folder}: {error.strerror}. Install the full CANN "
            "toolkit, and source its set_env.sh."
        ) from None
    if simulator := installed.get(soc.lower()):
        soc = simulator.name
    elif soc.lower().startswith("ascend950"):
        simulator = installed.get("dav_3510")
    if simulator is None:
        names = [entry.name for entry in installed.values() if entry.name.startswith("Ascend")]
        raise UserError(
            f"{folder} has no simulator for the chip {soc}. Set --triton-sim-soc to one of: "
            f"{', '.join(names) or '(none is installed; install the full CANN toolkit)'}."
        )
    for place in filter(
        None, [str(simulator / "lib"), *os.getenv("LD_LIBRARY_PATH", "").split(":")]
    ):
        if os.path.isfile(Path(place, SIMULATOR_LIBRARY)):  # noqa: PTH113
            return soc
    raise UserError(
        f"the simulator library {SIMULATOR_LIBRARY} of {soc} is not in {simulator / 'lib'}. "
        "Install the CANN toolkit again, or choose another chip with --triton-sim-soc."
    )


def check_package(name: str) -> Path:
    """Where a package that the simulated application imports is installed."""
    # In `sys.modules` there may be a stand-in, put there for conftest files.
    spec = importlib.machinery.PathFinder.find_spec(name)
    if spec is None and name not in sys.modules:
        spec = importlib.util.find_spec(name)
    if spec is None or spec.origin is None:
        raise UserError(
            f"the simulator runs kernels through {name}, which {sys.executable} cannot import. "
            f"Install {PACKAGES[name]}."
        )
    folder = Path(spec.origin).parent
    if name == "triton" and not (folder / "backends" / "ascend").is_dir():
        raise UserError(
            f"the Triton in {folder} has no Ascend back end. Upstream Triton and triton-ascend "
            "overwrite each other: uninstall both, then install triton-ascend."
        )
    return folder


def versions(home: Path, command: tuple[str, ...]) -> dict[str, str]:
    """The tools' versions, read from files since the 26.0 line has no --version."""
    tool = Path(_executable(home, _TOOLS) or command[0])
    return {
        "cann": _version_in(home, _CANN_VERSION_FILES) or home.resolve().name,
        "msprof": _version_in(home, [_TOOL_VERSION_FILE]) or _digest(tool),
        "triton-ascend": package_version("triton-ascend"),
        "torch_npu": package_version("torch_npu"),
    }


def package_version(distribution: str) -> str:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return "unknown"


def _version_in(home: Path, patterns: Iterable[str]) -> str | None:
    for path in (path for pattern in patterns for path in sorted(home.glob(pattern))):
        with contextlib.suppress(OSError):
            text = path.read_text("utf-8", "replace")
            if found := re.search(
                r"^(?:toolkit_running_)?version *=\[?(.+?)\]?\s*$", text, re.I | re.M
            ):
                return found[1].strip()
    return None


def _digest(program: Path) -> str:
    try:
        return f"sha256:{hashlib.sha256(program.read_bytes()).hexdigest()[:12]}"
    except OSError:
        return "unknown"


def _executable(home: Path, places: Iterable[str]) -> str | None:
    return next(filter(None, (shutil.which(str(home / place)) for place in places)), None)


def _set_up_cann() -> str:
    for folder in host.install_folders():
        for pattern in ("cann/set_env.sh", "ascend-toolkit/set_env.sh", "cann-*/set_env.sh"):
            if scripts := sorted(folder.glob(pattern)):
                return f"Run `source {scripts[-1]}` first."
    return "Install the CANN toolkit, and source its set_env.sh."
