"""Reads what the tool's output says about a run.

Its lines are buffered, mixed with the application's and dated in some releases, so everything is
searched by fragment. Its success lines are not read at all: it prints them after failures too.
"""

from __future__ import annotations

import re
import signal
from dataclasses import dataclass
from pathlib import Path

from pytest_triton_sim.captures.limits import LIMITS
from pytest_triton_sim.system.text import decode

#: What a device's run prints if it may not profile, and the likely causes.
CHANNEL_REFUSED = "Profiling channel start failed"
WHY_CHANNEL_REFUSED = (
    "The NPU's driver refused to start profiling. A device allows one collection at a time, so end "
    "another profiler that uses it, or choose a free device with ASCEND_RT_VISIBLE_DEVICES. A "
    "container may also lack the right to profile."
)
WHY_NO_DURATION = (
    "the device did not report when the task started and ended, as happens after an AI Core "
    "timeout. Check that the kernel runs to its end without msprof"
)
#: What the tool prints as its parser hangs.
DEADLOCK = "thread pool thread number should greater than 0"

_KERNEL = re.compile(r"Start profiling on (?:device \d+, )?kernel: *([^\s\[]+)")
_SKIPPED = re.compile(r"Kernel (\S+) skipped: not selected")
_WHOLE_GRID = re.compile(r"AutoBlockify disabled for kernel '([^']+)'")
_SOC = re.compile(r"use simulator (Ascend[\w -]+?) by --soc-version|--soc-version=(Ascend[\w-]+)")
_RUN = re.compile(r"OPPROF_\d{14}_[A-Z]{16}")
_DURATION = re.compile(
    r"^(core\d+(?:\.[a-z]+core\d+)?) +(\d+(?:\.\d+)?(?:e\+\d\d)?) +[\d.e+]+\s*$", re.MULTILINE
)
_TABLE = "Core operator results run in simulator"
#: The model's errors have a tick or a source file after the level, and the tool's own have neither.
#: Triton's banner over a compile error only looks like one.
_MODEL_ERROR = re.compile(
    r"\[(?:ERROR|error)\] *(?:\[(?!Triton\])|\S+\.cc\b).*"
    r"|\[(?:ERROR|error)\].*(?i:set_flag|wait_flag|deadlock|invalid instr|pem_).*"
)
_DEVICE_FAULT = re.compile(
    r"Kernel run on device \d+ .*failed.*|Replay data restore failed.*|memoryContext failed.*"
    r"|Start profiling failed.*|Analyzing kernel data failed.*"
)
_CRASH = re.compile(
    r"(?<!\[ERROR\] )Child process (killed by signal|exited with return value|exited with status)"
    r" (\d+)\b(?!, The process is manually)"
)


@dataclass(frozen=True)
class Log:
    """The facts in one run's output."""

    #: The kernel of each launch that the tool captured, in order.
    kernels: tuple[str, ...] = ()
    #: The kernels that `--kernel-name` did not select.
    skipped: tuple[str, ...] = ()
    #: The simulated chip.
    soc: str | None = None
    #: The names of the OPPROF_* folders that are mentioned.
    runs: frozenset[str] = frozenset()
    #: Each core's microseconds, once for each captured launch. A table does not name its kernel.
    tables: tuple[dict[str, float], ...] = ()
    #: Whether an interrupt or the tool's own timeout stopped the application.
    stopped: bool = False
    #: Whether it was the timeout.
    timed_out: bool = False
    #: How the application failed, such as "was killed by SIGSEGV".
    crash: str | None = None
    #: Whether the tool's parser hung.
    deadlocked: bool = False
    #: Whether the tool ran to its end.
    finished: bool = False
    #: Whether the tool read raw dumps afterwards. If so, a launch that crashed left no tables.
    parsed_after_exit: bool = False
    #: The first error of the simulated chip.
    error: str | None = None
    #: The first line that tells of a launch that was lost on a device.
    device_fault: str | None = None
    #: Whether the device's driver refused to start profiling.
    channel_refused: bool = False
    #: Whether the device gave no start and end for a launch.
    no_duration: bool = False
    #: The kernels for which Triton says that it launches the whole grid, instead of a loop.
    whole_grids: tuple[str, ...] = ()

    @property
    def durations(self) -> dict[str, float]:
        """Each core's microseconds, if there is one table. Of several, none names its launch."""
        return self.tables[0] if len(self.tables) == 1 else {}


def parse(text: str) -> Log:
    soc = _SOC.search(text)
    tables = []
    for part in text.split(_TABLE):
        tables.append({core: float(us) for core, us in _DURATION.findall(part)})
    timed_out = "The timeout has reached" in text
    return Log(
        kernels=tuple(_KERNEL.findall(text)),
        skipped=tuple(_SKIPPED.findall(text)),
        soc=(soc[1] or soc[2]).replace(" ", "_") if soc else None,
        runs=frozenset(_RUN.findall(text)),
        tables=tuple(filter(None, tables)),
        stopped=timed_out or "The process is manually stopped" in text,
        timed_out=timed_out,
        crash=_find_crash(text),
        deadlocked=DEADLOCK in text,
        finished="Op profiling finish" in text,
        parsed_after_exit=0 <= text.find("Start parse dump file") < text.find(_TABLE),
        error=_find_first(_MODEL_ERROR, text),
        device_fault=_find_first(_DEVICE_FAULT, text),
        channel_refused=CHANNEL_REFUSED in text,
        no_duration="Get op basic info [Task Duration]" in text,
        whole_grids=tuple(_WHOLE_GRID.findall(text)),
    )


def read(path: Path) -> Log:
    return parse(text_of(path))


def text_of(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(LIMITS.log_end_bytes)
        file.seek(max(len(data), path.stat().st_size - LIMITS.log_end_bytes))
        data += file.read(LIMITS.log_end_bytes)
    return decode(data)


def _find_first(pattern: re.Pattern[str], text: str) -> str | None:
    found = pattern.search(text)
    return found[0].strip()[:200] if found else None


def _find_crash(text: str) -> str | None:
    # The same words at the ERROR level are about llvm-objdump, and the data is unaffected.
    found = _CRASH.search(text)
    if found is None:
        return "failed" if "Running task failed" in text else None
    how, number = found[1], int(found[2])
    if how.endswith("status"):  # The 26.0 line prints the raw wait status.
        how, number = ("signal", number & 0x7F) if number & 0x7F else ("value", number >> 8)
    if not how.endswith("signal"):
        return f"exited with status {number}"
    names = {known.value: known.name for known in signal.Signals}
    return f"was killed by {names.get(number, f'signal {number}')}"
