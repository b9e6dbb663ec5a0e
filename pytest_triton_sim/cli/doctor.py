"""`triton-sim doctor`: checks each part of the toolchain, then profiles a few tiny kernels."""

from __future__ import annotations

import argparse
import functools
import os
import platform
import re
import resource
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from pytest_triton_sim import __version__, backends, chips
from pytest_triton_sim.backends import host
from pytest_triton_sim.backends.msprof import command, toolchain
from pytest_triton_sim.backends.offline.backend import OfflineBackend
from pytest_triton_sim.backends.protocol import NoProfile
from pytest_triton_sim.backends.simulator import deadlock
from pytest_triton_sim.cli import tiny_kernel, trials
from pytest_triton_sim.errors import UserError
from pytest_triton_sim.system import process

_DISTRIBUTIONS = (
    *("pytest", "pandas", "numpy", "torch", "torch_npu"),
    *("triton-ascend", "triton", "ascendnpu-ir"),
)
_IMPORT_BACK_END = "import triton.backends.ascend.compiler"
#: Triton prefers a compiler in its own package. 3.2.2 answers with a path and an environment.
_ASK_COMPILER = """\
from triton.backends.ascend.utils import _get_npucompiler_path
found = _get_npucompiler_path()
print("compiler:", found if isinstance(found, str) else found[0])
"""
_IMPORT_SECONDS = 180
#: The simulator of a 950 opens thousands of files.
_LEAST_OPEN_FILES = 65_535
_LOG_LINES = 25


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--backend", choices=backends.NAMES, default="auto")
    parser.add_argument("--soc", help="the chip; by default as in a pytest run")
    parser.add_argument("--timeout", type=float, default=600, metavar="SECONDS")


def run(arguments: argparse.Namespace) -> int:
    signs = host.signs_of_ascend()
    _describe_host(signs)
    name = arguments.backend
    if name == "auto":
        name = "msprof" if signs else "offline"
    print(f"\nThe {name} back end")
    healthy = name == "offline" or _check_msprof_parts()
    healthy = healthy and _check_whole(name, arguments.soc, arguments.timeout)
    print("\nReady." if healthy else "\nNot ready. In a bug report, include all of the above.")
    return 0 if healthy else 1


def _describe_host(signs: list[str]) -> None:
    versions = {name: toolchain.package_version(name) for name in _DISTRIBUTIONS}
    print(f"pytest-triton-sim {__version__}")
    print(f"Python {platform.python_version()} at {sys.executable}")
    print(f"Host: {platform.platform()}, {os.cpu_count()} CPUs")
    print("Packages:", ", ".join(f"{name} {v}" for name, v in versions.items() if v != "unknown"))
    print("Signs of Ascend:", "; ".join(signs) or "none")
    print("Drivers run on:", "the NPU" if host.has_npu() else "the CPU stand-in")


def _check_msprof_parts() -> bool:
    """Checks every part of CANN, so that one run lists all that is missing."""
    checks: dict[str, Callable[[], object]] = {
        name: functools.partial(toolchain.check_package, name) for name in toolchain.PACKAGES
    }
    checks["triton"] = _import_ascend_back_end
    if found_cann := _check("CANN", toolchain.find_cann):
        checks["msprof"] = lambda: " ".join(toolchain.find_msprof(toolchain.find_cann()))
    results = [found_cann, *(_check(name, check) for name, check in checks.items())]
    for program in ("bisheng", "llvm-objdump"):
        _say("info", program, shutil.which(program) or "not on PATH")
    _say("info", "bishengir-compile", _describe_compiler())
    _say("info" if deadlock.parser_threads() else "warn", "parser", deadlock.when_parser_hangs())
    before, now = resource.getrlimit(resource.RLIMIT_NOFILE)[0], command.allow_open_files()
    advice = f"; to simulate a 950, raise `ulimit -Hn` to {_LEAST_OPEN_FILES:,}"
    limits = f"{before:,}, and {now:,} under msprof"
    if now < _LEAST_OPEN_FILES:
        _say("warn", "open files", limits + advice)
    else:
        _say("info", "open files", limits)
    return all(results)


def _import_ascend_back_end() -> Path:
    """Imports Triton's Ascend back end, whose folder is still there when its library is not."""
    folder = toolchain.check_package("triton")
    ended = process.run([sys.executable, "-c", _IMPORT_BACK_END], timeout=_IMPORT_SECONDS)
    if ended.code or ended.timed_out:
        said = ended.last_line or ended.describe()
        if "libtriton" in said or "triton." in said:
            said += f"\n{toolchain.how_to_restore_triton()}"
        raise UserError(said.strip())
    return folder


def _describe_compiler() -> str:
    """The compiler that Triton picks, and its version."""
    asked = process.run([sys.executable, "-c", _ASK_COMPILER], timeout=_IMPORT_SECONDS)
    found = re.search(r"^compiler: (.+)", asked.output, re.MULTILINE)
    if found is None:
        return f"Triton names none: {asked.last_line or asked.describe()}"
    try:
        said = process.run([found[1], "--version"], timeout=_IMPORT_SECONDS)
    except OSError as error:
        return f"Triton picks {found[1]}, which cannot be started: {error.strerror}"
    version = said.output.strip().partition("\n")[0].strip()
    return f"{found[1]} ({version or said.describe()})"


def _warn_of_deadlock(soc: str) -> None:
    chip = chips.find(soc)
    if kind := chip and deadlock.fatal_full_grid(chip):
        hang = f"every {kind} kernel whose grid fills the {soc} will hang msprof's parser"
        _say("warn", "full grid", f"{hang}: use another host or chip, or the board back end")


def _check_whole(name: str, soc: str | None, timeout: float) -> bool:
    try:
        chosen = backends.choose(name, soc)
    except UserError as error:
        _say("FAIL", "toolchain", error)
        return False
    backend, device = chosen.main, chosen.device_soc
    if device and device.lower() != backend.soc.lower():
        _say(
            "warn", "chip", f"{backend.soc}, but drivers size their launches for the {device} here"
        )
    else:
        _say("ok", "chip", backend.soc)
    if backend.evidence == "simulator":
        _warn_of_deadlock(backend.soc)
    _say("ok", "toolchain", ", ".join(f"{key} {it}" for key, it in backend.toolchain.items()))
    if isinstance(backend, OfflineBackend):
        _say("ok", "compiler", f"in {backend.environment or 'this environment'}")
    else:
        mismatch = toolchain.why_mismatched(backend.toolchain)
        _say("warn" if mismatch else "ok", "pair", mismatch or "triton-ascend is this CANN's")
    folder = Path(tempfile.mkdtemp(prefix="triton-sim-doctor-")).resolve()
    passed = _check("tiny kernel", lambda: tiny_kernel.profile(backend, folder, timeout))
    marks = set()
    if passed:
        for outcome in trials.run(chosen, folder, timeout):
            _say(*outcome)
            marks.add(outcome.mark)
    if passed and marks <= {"ok"}:
        shutil.rmtree(folder, ignore_errors=True)
    else:
        _show_logs(folder)
    return passed and "FAIL" not in marks


def _check(part: str, check: Callable[[], object]) -> bool:
    try:
        _say("ok", part, check())
    except (UserError, NoProfile) as error:
        _say("FAIL", part, error)
        return False
    return True


def _say(mark: str, part: str, detail: object) -> None:
    print(f"  {mark:<5}{part:<19}{detail}".replace("\n", "\n" + " " * 26), flush=True)


def _show_logs(folder: Path) -> None:
    print(f"\nIts files are kept in {folder}")
    logs = [] if (folder / trials.PROJECT).exists() else sorted(folder.glob("attempt/**/*.log"))
    for log in logs[:3]:
        print(f"\nThe end of {log.relative_to(folder)}:")
        for line in log.read_text("utf-8", "replace").splitlines()[-_LOG_LINES:]:
            print(f"  {line:.300}")
