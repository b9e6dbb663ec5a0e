"""Finds the offline toolchain from package metadata and files, importing none of it."""

from __future__ import annotations

import difflib
import importlib.util
import os
import sys
from importlib import metadata
from pathlib import Path

from pytest_triton_sim import chips
from pytest_triton_sim.compiler import private_env
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.system import process

FRONT_END, COMPILER = (f"{name} {version}" for name, version in private_env.PINNED.items())

_OR_CANN = "or use --triton-sim-backend=msprof on a host with CANN"
_LIBRARY = "triton/_C/libtriton.so"
_ADAPTER = "triton/backends/ascend/triton-adapter-opt"
_PROGRAMS = {
    _ADAPTER: "triton-ascend",
    "ascendnpuir/bin/bishengir-compile": "ascendnpu-ir",
    "ascendnpuir/bin/bishengir-opt": "ascendnpu-ir",
}
_IMPORT_SECONDS = 180


def check_chip(soc: str) -> None:
    """Raises `UserError` unless the estimator has a model of the chip."""
    supported = [name for name, chip in chips.CHIPS.items() if chip.architecture]
    if soc in supported:
        return
    if soc in chips.CHIPS or chips.is_950(soc) or soc.lower().startswith("ascend310"):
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


def find() -> Path | None:
    """The private environment that has the compiler, or None if this one has it."""
    check_platform()
    fault = _why_unusable_here()
    if fault is None:
        return None
    if private_env.is_ready(folder := private_env.folder()):
        return folder
    raise UserError(
        f"the offline back end needs Huawei's compiler{fault}. Run `triton-sim setup`, which "
        f"installs it outside this environment, {_OR_CANN}."
    )


def check_platform() -> None:
    if sys.platform != "linux":
        raise UserError(
            f"the offline back end needs Linux, as Huawei's compiler has no {sys.platform} build. "
            "Run it in a Linux container."
        )


def check_drivers() -> None:
    """Checks that this environment has a torch and a Triton for drivers to import."""
    found = {name: importlib.util.find_spec(name) for name in ("torch", "triton")}
    # An uninstalled package can leave its folder, which imports as an empty one.
    if missing := [name for name, spec in found.items() if not (spec and spec.origin)]:
        raise UserError(
            f"your drivers need {' and '.join(missing)} in this environment; any build will do. "
            f"Run: pip install {' '.join(missing)}"
        )
    if installed_triton_ascend() == private_env.PINNED["triton-ascend"] and _version("triton"):
        ended = process.run([sys.executable, "-c", "import triton"], timeout=_IMPORT_SECONDS)
        if ended.code:
            raise UserError(
                "upstream Triton and triton-ascend have overwritten each other's files, and "
                f"neither imports ({ended.last_line}). "
                "Run: pip uninstall -y triton triton-ascend && pip install triton"
            )


def installed_triton_ascend() -> str | None:
    return _version("triton-ascend")


def own_triton_ascend() -> str | None:
    """The version of the triton-ascend that the user runs kernels with, if there is one.

    The `offline` extra brings the pinned one with the compiler's wheel, and without `torch_npu`,
    which a launch on a device needs. Installers keep no reliable record of who asked for it.
    """
    is_pinned = all(_version(name) == wanted for name, wanted in private_env.PINNED.items())
    return None if is_pinned and not _version("torch_npu") else installed_triton_ascend()


def program(name: str) -> Path:
    """One of the compiler's programs."""
    return _file("ascendnpu-ir", f"ascendnpuir/bin/{name}")


def adapter() -> Path:
    """Triton-Ascend's program that reads Triton's IR."""
    return _file("triton-ascend", _ADAPTER)


def _why_unusable_here() -> str | None:
    """Why this environment cannot compile, as the end of a sentence. None if it can."""
    for name, wanted in private_env.PINNED.items():
        if (found := _version(name)) != wanted:
            return f": {name} {wanted}, not the {found} that is installed" if found else ""
    if upstream := _version("triton"):
        return f", and upstream Triton {upstream} has the same files as the one that is installed"
    if importlib.util.find_spec("pybind11") is None:
        return ", and the one that is installed lacks pybind11"
    if not (library := _file("triton-ascend", _LIBRARY)).is_file():
        return f", and {library} is missing"
    for path in (_file(owner, name) for name, owner in _PROGRAMS.items()):
        if not os.access(path, os.X_OK):
            return f", and {path} is {'not executable' if path.exists() else 'missing'}"
    spec = importlib.util.find_spec("triton")
    if spec and spec.origin and Path(spec.origin).parent.resolve() != library.parents[1].resolve():
        return f", and {spec.origin} hides the one that is installed"
    return None


def _version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def _file(distribution: str, path: str) -> Path:
    return Path(str(metadata.distribution(distribution).locate_file(path)))
