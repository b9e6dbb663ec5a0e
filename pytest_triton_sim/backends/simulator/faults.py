"""Faults that every launch would meet. They end the run with their fix, and are no kernel's row."""

from __future__ import annotations

import re

from pytest_triton_sim.backends.protocol import NoProfile
from pytest_triton_sim.backends.simulator.command import Simulation
from pytest_triton_sim.errors import UserError

_REINSTALL = "Install the full CANN toolkit, and source its set_env.sh."
_NO_COMPILER = "Put CANN's bisheng and bishengir-compile on PATH: source its set_env.sh."
_OTHER_FOLDER = "Set --triton-sim-dir to a folder of your own, on a file system that keeps modes."
#: What the tool or Triton prints, and the fix.
_FIXES = {
    "Cannot find msopprof": _REINSTALL,
    "get simulators from ascend path failed": _REINSTALL,
    "Failed to load simulator so": _REINSTALL,
    "'libruntime_camodel.so' from LD_PRELOAD cannot be preloaded": _REINSTALL,
    "'libmsopprof_injection.so' from LD_PRELOAD cannot be preloaded": _REINSTALL,
    "error while loading shared libraries": _REINSTALL,
    "0 active drivers": _NO_COMPILER,
    "Couldn't find executable bishengir-compile": _NO_COMPILER,
    "No such file or directory: 'npuc'": _NO_COMPILER,
    "--soc-version is invalid": "Set --triton-sim-soc to a chip that this CANN simulates.",
    "application to be profiled is not exist": "Check that Python has its owner's execute bit.",
    "soft link is not supported": _OTHER_FOLDER,
    "is writable by any other users or group users": _OTHER_FOLDER,
    "have inconsistent permission": _OTHER_FOLDER,
    "output dir is not writable": _OTHER_FOLDER,
    "--output parameter": _OTHER_FOLDER,
    "Mkdir [": _OTHER_FOLDER,
    "No space left on device": "Free some disk space, or choose another --triton-sim-dir.",
}
_IMPORTING_TORCH_NPU = re.compile(r'/torch_npu/__init__\.py(?:", line \d+,|:\d+:) in <module>')
_PYTHON_ERROR = re.compile(r"^(?:E +)?(\w+Error: .+)", re.MULTILINE)
_REFUSED = "Use msprof op --help"


def check(simulation: Simulation, failure: NoProfile, in_set_up: bool) -> None:
    """Raises `UserError` if the environment, and not the launch, explains a failure."""
    output = simulation.exit.output
    # The tool's LLVM helpers only look up source lines.
    lines = [line for line in output.splitlines() if "llvm-" not in line]
    faults = [
        (line, fix)
        for fragment, fix in _FIXES.items()
        if fragment in output
        for line in lines
        if fragment in line
    ]
    if not faults and _REFUSED in output:
        complaint = next((line for line in lines if "[ERROR]" in line), "it refused its arguments")
        faults = [(complaint, "This needs the msprof of CANN 9.0 (26.0) or later.")]
    if faults:
        line, fix = faults[0]
        raise UserError(f"msprof cannot run: {line.strip():.300}\n{fix} Log: {simulation.log}")
    if failure.reason.kind == "timeout":
        return
    if in_set_up or _IMPORTING_TORCH_NPU.search(output):
        *_, cause = (failure, *_PYTHON_ERROR.findall(output))
        raise UserError(
            f"no kernel can run under the simulator: {cause}\nCheck that torch, torch_npu, "
            f"triton-ascend and CANN match. Log: {simulation.log}"
        )
