"""What this machine has of Ascend, found without importing or starting anything."""

from __future__ import annotations

import importlib.machinery
import os
import shutil
from pathlib import Path

CANN_VARIABLES = ("ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME", "ASCEND_OPP_PATH", "ASCEND_AICPU_PATH")
#: 0 keeps drivers off a device that is there; 1 uses one that has no node in /dev.
NPU_VARIABLE = "TRITON_SIM_NPU"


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
    if (setting := os.environ.get(NPU_VARIABLE)) in ("0", "1"):
        return setting == "1"
    usable = any(os.access(node, os.R_OK | os.W_OK) for node in device_nodes())
    return usable and importlib.machinery.PathFinder.find_spec("torch_npu") is not None
