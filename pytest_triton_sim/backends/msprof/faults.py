"""Finds faults of the environment. Every launch would meet them, so they end the whole run."""

from __future__ import annotations

import re
from collections.abc import Iterator

from pytest_triton_sim.backends.msprof import toolchain
from pytest_triton_sim.backends.msprof.command import ToolRun
from pytest_triton_sim.backends.protocol import NoProfile
from pytest_triton_sim.captures import log
from pytest_triton_sim.errors import UserError

_REINSTALL = "Install the full CANN toolkit, and source its set_env.sh."
_NO_COMPILER = (
    "Triton needs bisheng on PATH, and bishengir-compile there or in its own package. Source "
    "CANN's set_env.sh; `triton-sim doctor` shows which compiler Triton picks."
)
_OTHER_FOLDER = "Set --triton-sim-dir to a folder of your own, on a file system that keeps modes."
_NO_LAUNCHER = (
    "Triton builds its launcher with the host's C++ compiler, against the headers of Python, "
    "torch, torch_npu and CANN. Install g++ and those headers; `triton-sim doctor` checks again."
)
#: What the tool or Triton prints, and the fix.
_FIXES = {
    "Cannot find msopprof": _REINSTALL,
    "msopprof does not exist or permission denied": _REINSTALL,
    "msopprof is soft link": "msprof starts no linked tool: put the file itself in its place.",
    "msopprof is a directory": _REINSTALL,
    "msopprof has no executable permission": "Give that file its execute bit.",
    "Execute msopprof failed": _REINSTALL,
    "get simulators from ascend path failed": _REINSTALL,
    "Failed to load simulator so": _REINSTALL,
    "'libruntime_camodel.so' from LD_PRELOAD cannot be preloaded": _REINSTALL,
    "'libmsopprof_injection.so' from LD_PRELOAD cannot be preloaded": _REINSTALL,
    "error while loading shared libraries": _REINSTALL,
    "0 active drivers": _NO_COMPILER,
    "Couldn't find executable bishengir-compile": _NO_COMPILER,
    "No such file or directory: 'npuc'": _NO_COMPILER,
    "Failed to find C++ compiler": _NO_LAUNCHER,
    "Device profiling is not supported": (
        "This needs an NPU that msprof knows, and its driver's libascend_hal.so on LD_LIBRARY_PATH."
    ),
    log.CHANNEL_REFUSED: log.WHY_CHANNEL_REFUSED,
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
_LAUNCHER = re.compile(r"Failed to compile \S+\.(?:cxx|cpp|h)\b.*")
_OVERWRITTEN = re.compile(r"Error: .*(?:libtriton\.ascend|'ascend' from 'triton\._C).*")
_UNKNOWN_FLAG = "Unknown command line argument"
_REFUSED = "Use msprof op --help"


def check(run: ToolRun, failure: NoProfile, in_set_up: bool, has_options: bool = False) -> None:
    """Raises `UserError` if the environment, and not the launch, explains a failure.

    If the launch `has_options` for the compiler, an unknown flag may be its own fault.
    """
    output = f"{run.exit.output}\n{failure.reason.detail}"
    if fault := next(_find_faults(output, has_options), None):
        line, fix = fault
        raise UserError(f"msprof cannot run: {line.strip():.300}\n{fix} Log: {run.log}")
    if failure.reason.kind == "timeout":
        return
    if in_set_up or _IMPORTING_TORCH_NPU.search(output):
        errors = _PYTHON_ERROR.findall(output)
        last_error = errors[-1] if errors else failure
        raise UserError(
            f"no kernel can run under msprof: {last_error}\nCheck that torch, torch_npu, "
            f"triton-ascend and CANN match. Log: {run.log}"
        )


def _find_faults(output: str, has_options: bool) -> Iterator[tuple[str, str]]:
    """Yields the lines that tell of a fault, each with its fix."""
    # The tool's LLVM helpers only look up source lines.
    lines = [line for line in output.splitlines() if "llvm-" not in line]
    for fragment, fix in _FIXES.items():
        if fragment in output:
            yield from ((line, fix) for line in lines if fragment in line)
    if found := _LAUNCHER.search(output):
        yield found[0], _NO_LAUNCHER
    if found := _OVERWRITTEN.search(output):
        yield found[0], toolchain.how_to_restore_triton()
    for line in lines:
        if _UNKNOWN_FLAG in line and not has_options:
            yield line, "This triton-ascend and CANN do not match: run `triton-sim doctor`."
    if _REFUSED in output:
        complaint = next((line for line in lines if "[ERROR]" in line), "it refused its arguments")
        yield complaint, "The plugin does not know this refusal: please report it."
