"""Checks the offline toolchain from package metadata and files, importing and starting nothing."""

from __future__ import annotations

import difflib
import importlib.util
import os
import sys
from importlib import metadata
from pathlib import Path

from pytest_triton_sim import chips
from pytest_triton_sim.errors import UserError

#: The front end is driven through private names and the IR is read by its call names, so no other
#: versions will do.
PINNED = {"triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0"}
FRONT_END, COMPILER = (f"{name} {version}" for name, version in PINNED.items())

_INSTALL = 'from a clone of pytest-triton-sim, run: pip install ".[offline]"'
_REINSTALL = f"Run: pip uninstall -y triton {' '.join(PINNED)}; then, {_INSTALL}"
_OR_CANN = "or use --triton-sim-backend=msprof on a host with CANN"


def check_chip(soc: str) -> None:
    supported = [name for name in chips.CHIPS if not name.startswith("Ascend950")]
    if soc in supported:
        return
    if chips.is_950(soc) or soc.lower().startswith("ascend310"):
        raise UserError(
            f"the offline back end cannot estimate for {soc}: it knows the IR and the costs of the "
            f"910B and 910_93 only. Pass --triton-sim-soc={chips.DEFAULT_SOC}, {_OR_CANN}."
        )
    close = difflib.get_close_matches(
        f"Ascend{soc.lower().removeprefix('ascend').upper()}", supported
    )
    hint = f" Did you mean {close[0]}?" if close else ""
    raise UserError(
        f"unknown chip {soc!r} (from --triton-sim-soc, the device or SOC_VERSION).{hint} "
        f"The offline back end knows {', '.join(supported)}."
    )


def check() -> dict[str, str]:
    """The versions of the packages that decide a profile."""
    _check_platform()
    found = {name: _version(name) for name in PINNED}
    # Later releases need upstream Triton beside them, so their version is the first thing to tell.
    for name, wanted in PINNED.items():
        if found[name] not in (wanted, None):
            raise UserError(
                f"the offline back end needs {name} {wanted}, and {found[name]} is installed. "
                f"Leave this environment as it is. In a new one, {_INSTALL}; {_OR_CANN}."
            )
    if upstream := _version("triton"):
        _check_upstream(upstream, beside_ascend=found["triton-ascend"] is not None)
    if missing := [name for name, version in found.items() if version is None]:
        raise UserError(
            f"the offline back end needs {' and '.join(missing)}. To install it, {_INSTALL}"
        )
    if importlib.util.find_spec("pybind11") is None:
        raise UserError("triton-ascend imports pybind11, which is missing: pip install pybind11")
    _check_files()
    return dict(PINNED)


def program(name: str) -> Path:
    """One of the compiler's programs."""
    return _file("ascendnpu-ir", f"ascendnpuir/bin/{name}")


def _check_platform() -> None:
    if sys.platform != "linux":
        raise UserError(
            f"the offline back end needs Linux, as Huawei's compiler has no {sys.platform} build. "
            "Run it in a Linux container with Python 3.11."
        )
    if sys.version_info >= (3, 12):
        raise UserError(
            "the offline back end needs Python 3.10 or 3.11, as triton-ascend has no wheel for "
            f"{sys.version_info[0]}.{sys.version_info[1]}. Make a Python 3.11 environment and, "
            f"{_INSTALL}"
        )


def _check_upstream(version: str, beside_ascend: bool) -> None:
    # Whichever came last overwrote the other's files, and the mixture works as neither.
    state = (
        "are both installed, and have overwritten each other's files"
        if beside_ascend
        else "cannot share an environment, and only the first is installed"
    )
    raise UserError(
        f"upstream Triton {version} and triton-ascend, which the offline back end needs, {state}. "
        "Run: pip uninstall -y triton triton-ascend; then: pip install "
        + " ".join(f"{name}=={pin}" for name, pin in PINNED.items())
        + " pybind11. (The CUDA build of torch brings upstream Triton with it; the CPU build does "
        "not.)"
    )


def _check_files() -> None:
    library = _file("triton-ascend", "triton/_C/libtriton.so")
    programs = (
        _file("triton-ascend", "triton/backends/ascend/triton-adapter-opt"),
        program("bishengir-compile"),
        program("bishengir-opt"),
    )
    for path in (library, *programs):
        if not path.is_file():
            raise UserError(
                f"{path} is missing; uninstalling upstream Triton can do that. {_REINSTALL}"
            )
    for path in programs:
        if not os.access(path, os.X_OK):
            raise UserError(f"{path} is not executable. Make it so with chmod +x, or reinstall.")
    found = importlib.util.find_spec("triton")
    home = library.parents[1]
    if found and found.origin and Path(found.origin).parent.resolve() != home.resolve():
        raise UserError(
            f"`import triton` finds {found.origin}, which hides triton-ascend in {home}. "
            "Rename it, or take its folder off PYTHONPATH."
        )


def _version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def _file(distribution: str, path: str) -> Path:
    return Path(str(metadata.distribution(distribution).locate_file(path)))
