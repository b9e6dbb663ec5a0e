"""Finds out which Ascend software and devices this machine has, without importing any of it."""

from __future__ import annotations

import importlib.machinery
import os
import re
import shutil
import sys
from pathlib import Path

from pytest_triton_sim.errors import UserError
from pytest_triton_sim.system import process

CANN_VARIABLES = ("ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME", "ASCEND_OPP_PATH", "ASCEND_AICPU_PATH")
#: 0 keeps drivers off a device that is there; 1 uses one that has no node in /dev.
NPU_VARIABLE = "TRITON_SIM_NPU"
_ASK_DEVICE = "import torch, torch_npu; print('chip:', torch.npu.get_device_name(0))"
_ASK_DEVICE_SECONDS = 180


def install_folders() -> list[Path]:
    return [Path("/usr/local/Ascend"), Path(os.path.expanduser("~/Ascend"))]  # noqa: PTH111


def device_nodes() -> list[Path]:
    return sorted(Path("/dev").glob("davinci[0-9]*"))


def signs_of_ascend() -> list[str]:
    signs = [f"{name} is set" for name in CANN_VARIABLES if os.environ.get(name)]
    if msprof := shutil.which("msprof"):
        signs.append(f"{msprof} is on PATH")
    return signs + [
        f"{path} exists" for path in install_folders() + device_nodes() if path.exists()
    ]


def has_npu() -> bool:
    """Whether drivers can run on a real device."""
    setting = os.environ.get(NPU_VARIABLE)
    if setting in ("0", "1"):
        return setting == "1"
    usable = any(os.access(node, os.R_OK | os.W_OK) for node in device_nodes())
    return usable and importlib.machinery.PathFinder.find_spec("torch_npu") is not None


def device_chip() -> str | None:
    """Asks the NPU that drivers run on for its chip, in a child process. None if there is none."""
    if not has_npu():
        return None
    asked = process.run([sys.executable, "-c", _ASK_DEVICE], timeout=_ASK_DEVICE_SECONDS)
    if found := re.search(r"^chip: (\S+)", asked.output, re.MULTILINE):
        return found[1]
    last_words = asked.last_line or "no answer"
    raise UserError(
        f"this host has an NPU, but torch_npu could not name its chip ({last_words}). "
        f"Repair that, or set {NPU_VARIABLE}=0 to work without the device."
    )


def device_number() -> int:
    """The host's number of the device that torch_npu calls 0."""
    visible = re.match(r"\s*(\d+)", os.environ.get("ASCEND_RT_VISIBLE_DEVICES", ""))
    index = int(visible[1]) if visible else 0
    # A container numbers its devices from 0, but their nodes keep the host's numbers.
    nodes = sorted(int(re.sub(r"\D", "", node.name)) for node in device_nodes())
    return nodes[index] if index < len(nodes) else index
