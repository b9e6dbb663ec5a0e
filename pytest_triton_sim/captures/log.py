"""What the tool's output says about a run.

Its lines are buffered, mixed with the application's and dated in some releases, so everything is
searched by fragment. Its success lines are not read at all: it prints them after failures too.
"""

from __future__ import annotations

import re
import signal
from dataclasses import dataclass
from pathlib import Path

from pytest_triton_sim.system.text import decode

#: Of a longer log, only this much of each end is read.
MAX_END_BYTES = 16 * 1024**2

_KERNEL = re.compile(r"Start profiling on (?:device \d+, )?kernel: *([^\s\[]+)")
_SKIPPED = re.compile(r"Kernel (\S+) skipped: not selected")
_SOC = re.compile(r"use simulator (Ascend[\w -]+?) by --soc-version|--soc-version=(Ascend[\w-]+)")
_RUN = re.compile(r"OPPROF_\d{14}_[A-Z]{16}")
_DURATION = re.compile(
    r"^(core\d+(?:\.[a-z]+core\d+)?) +(\d+(?:\.\d+)?(?:e\+\d\d)?) +[\d.e+]+\s*$", re.MULTILINE
)
_TABLE = "Core operator results run in simulator"
#: The model's errors have a tick or a source file after the level, and the tool's own have neither.
_MODEL_ERROR = re.compile(
    r"\[(?:ERROR|error)\] *(?:\[|\S+\.cc\b).*"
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
    """The facts in one run's output.

    `tables` give each core's microseconds, once per captured launch and with no kernel name.

    `crash` says how the application failed. With `parsed_after_exit` the tool read raw dumps
    afterwards, and a launch that the application died in left no tables.

    `error` is the simulated chip's first, and `device_fault` the first launch lost on a device.
    """

    kernels: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    soc: str | None = None
    runs: frozenset[str] = frozenset()
    tables: tuple[dict[str, float], ...] = ()
    stopped: bool = False
    timed_out: bool = False
    crash: str | None = None
    deadlocked: bool = False
    finished: bool = False
    parsed_after_exit: bool = False
    error: str | None = None
    device_fault: str | None = None

    @property
    def durations(self) -> dict[str, float]:
        """Each core's microseconds, if there is one table. Of several, none names its launch."""
        return self.tables[0] if len(self.tables) == 1 else {}


def parse(text: str) -> Log:
    soc = _SOC.search(text)
    tables = (
        {core: float(us) for core, us in _DURATION.findall(part)} for part in text.split(_TABLE)
    )
    timed_out = "The timeout has reached" in text
    return Log(
        kernels=tuple(_KERNEL.findall(text)),
        skipped=tuple(_SKIPPED.findall(text)),
        soc=(soc[1] or soc[2]).replace(" ", "_") if soc else None,
        runs=frozenset(_RUN.findall(text)),
        tables=tuple(filter(None, tables)),
        stopped=timed_out or "The process is manually stopped" in text,
        timed_out=timed_out,
        crash=_crash(text),
        deadlocked="thread pool thread number should greater than 0" in text,
        finished="Op profiling finish" in text,
        parsed_after_exit=0 <= text.find("Start parse dump file") < text.find(_TABLE),
        error=_first(_MODEL_ERROR, text),
        device_fault=_first(_DEVICE_FAULT, text),
    )


def read(path: Path) -> Log:
    return parse(text_of(path))


def text_of(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(MAX_END_BYTES)
        file.seek(max(len(data), path.stat().st_size - MAX_END_BYTES))
        data += file.read(MAX_END_BYTES)
    return decode(data)


def _first(pattern: re.Pattern[str], text: str) -> str | None:
    return found[0].strip()[:200] if (found := pattern.search(text)) else None


def _crash(text: str) -> str | None:
    # The same words at the ERROR level are about llvm-objdump, and the data is unaffected.
    if (found := _CRASH.search(text)) is None:
        return "failed" if "Running task failed" in text else None
    how, number = found[1], int(found[2])
    if how.endswith("status"):  # The 26.0 line prints the raw wait status.
        how, number = ("signal", number & 0x7F) if number & 0x7F else ("value", number >> 8)
    if not how.endswith("signal"):
        return f"exited with status {number}"
    names = {known.value: known.name for known in signal.Signals}
    return f"was killed by {names.get(number, f'signal {number}')}"
