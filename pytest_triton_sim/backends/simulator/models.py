"""Finds CANN's model of a chip, and checks its settings."""

from __future__ import annotations

import contextlib
import os
import re
from pathlib import Path

from pytest_triton_sim import chips
from pytest_triton_sim.backends.msprof.toolchain import Toolchain
from pytest_triton_sim.errors import UserError

LIBRARY = "libruntime_camodel.so"
_OPERATORS = "built-in/op_impl/ai_core/tbe/kernel"
#: A chip of each family, by the family's folder of operators.
_FAMILIES = {
    "ascend910b": chips.DEFAULT_SOC,
    "ascend910_93": "Ascend910_9391",
    "ascend950": "Ascend950PR_9589",
}


def default_chip(home: Path) -> str:
    """A chip of a family whose operators are installed, as a driver's torch calls need them."""
    operators = Path(os.environ.get("ASCEND_OPP_PATH") or home / "opp", _OPERATORS)
    installed = (chip for family, chip in _FAMILIES.items() if (operators / family).is_dir())
    return next(installed, chips.DEFAULT_SOC)


def find(tools: Toolchain, soc: str) -> str:
    """The chip as msprof spells it, if its model is installed and can be used."""
    folder = tools.home / "tools" / "simulator"
    try:
        installed = {entry.name.lower(): entry for entry in sorted(folder.iterdir())}
    except OSError as error:
        raise UserError(
            f"this CANN has no simulators: {folder}: {error.strerror}. Install the full CANN "
            "toolkit, and source its set_env.sh."
        ) from None
    if model := installed.get(soc.lower()):
        soc = model.name
    elif soc.lower().startswith("ascend950"):
        model, soc = installed.get("dav_3510"), chips.canonical(soc)
    if model is None:
        names = [entry.name for entry in installed.values() if entry.name.startswith("Ascend")]
        raise UserError(
            f"{folder} has no simulator for the chip {soc}. Set --triton-sim-soc to one of: "
            f"{', '.join(names) or '(none is installed; install the full CANN toolkit)'}."
        )
    places = filter(None, [str(model / "lib"), *os.getenv("LD_LIBRARY_PATH", "").split(":")])
    if not any(os.path.isfile(Path(place, LIBRARY)) for place in places):  # noqa: PTH113
        raise UserError(
            f"the simulator library {LIBRARY} of {soc} is not in {model / 'lib'}. "
            "Install the CANN toolkit again, or choose another chip with --triton-sim-soc."
        )
    versions = tools.versions
    is_old = versions["msprof"].startswith("26.0") or versions["cann"].startswith(("8.", "9.0"))
    if chips.is_950(soc) and is_old:
        _check_it_flushes(model / "lib" / "config.json")
    return soc


def _check_it_flushes(settings: Path) -> None:
    """The tool copies a 950's dumps straight after the launch. From 26.1 it makes this edit."""
    with contextlib.suppress(OSError):
        if re.search(rb'"flush_level"\s*:\s*3\b', settings.read_bytes()):
            raise UserError(
                "this CANN's 950 model may not have written its data when msprof reads it. "
                f'In {settings}, change "flush_level": 3 to "flush_level": 2.'
            )
